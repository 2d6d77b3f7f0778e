add_library(graylink_cli STATIC
  check.cpp
  diagnose.cpp
  doctor.cpp
  fabric_picture.cpp
  inputs.cpp
  parser.cpp
  report.cpp
  terminal.cpp)
target_link_libraries(graylink_cli PUBLIC graylink_service PRIVATE absl::time CLI11::CLI11)
set_source_files_properties(parser.cpp PROPERTIES
  COMPILE_DEFINITIONS GRAYLINK_VERSION="${PROJECT_VERSION}")

add_executable(graylink main.cpp)
target_link_libraries(graylink PRIVATE graylink_cli)
set_target_properties(graylink PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
