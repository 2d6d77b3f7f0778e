add_library(graylink_base STATIC input_file.cpp log.cpp output_file.cpp signals.cpp)
target_link_libraries(graylink_base PUBLIC fmt::fmt PRIVATE spdlog::spdlog ZLIB::ZLIB)
