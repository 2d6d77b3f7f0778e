add_library(graylink_verbs STATIC)
graylink_folders(graylink_verbs .)
target_link_libraries(graylink_verbs PUBLIC
  graylink_base graylink_core PkgConfig::ibverbs Threads::Threads)

add_subdirectory(tracer)
