add_library(graylink_postmortem STATIC)
graylink_folders(graylink_postmortem readers causes)
target_link_libraries(graylink_postmortem PUBLIC graylink_core PRIVATE absl::time PkgConfig::re2)
