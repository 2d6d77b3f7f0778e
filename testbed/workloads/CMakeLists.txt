add_executable(graylink-workload node.cpp main.cpp)
target_link_libraries(graylink-workload PRIVATE fmt::fmt PkgConfig::ibverbs)
set_target_properties(graylink-workload PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
