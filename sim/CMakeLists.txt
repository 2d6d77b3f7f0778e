add_library(graylink_sim STATIC)
graylink_folders(graylink_sim .)
target_link_libraries(graylink_sim PUBLIC graylink_core graylink_base)
