add_library(graylink_cli STATIC)
graylink_folders(graylink_cli options inputs render commands)
target_link_libraries(graylink_cli PUBLIC graylink_counters graylink_service graylink_sim graylink_xdp PRIVATE absl::time CLI11::CLI11 yaml-cpp)
target_compile_definitions(graylink_cli PRIVATE GRAYLINK_VERSION="${PROJECT_VERSION}")

add_executable(graylink main.cpp)
target_link_libraries(graylink PRIVATE graylink_cli OpenSSL::Crypto)
add_dependencies(graylink graylink-sampler nccl-profiler-graylink)
set_target_properties(graylink PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# The packages bring their libraries. An RPATH, unlike a RUNPATH, also serves those libraries' needs.
set_target_properties(graylink PROPERTIES
  INSTALL_RPATH "$ORIGIN/../lib/graylink/bundled" BUILD_WITH_INSTALL_RPATH ON)
target_link_options(graylink PRIVATE LINKER:--disable-new-dtags)
