add_library(graylink_wan STATIC)
graylink_folders(graylink_wan .)
graylink_embed_bpf(graylink_wan nfs)
graylink_embed_bpf(graylink_wan sockets)
target_link_libraries(graylink_wan
  PUBLIC graylink_base graylink_core
  PRIVATE absl::strings graylink_snmp yaml-cpp)

# The testbed's source of traffic.
pkg_check_modules(uring REQUIRED IMPORTED_TARGET liburing)
add_executable(wan_mover ../testbed/wan_mover.cpp)
target_link_libraries(wan_mover PRIVATE PkgConfig::uring Threads::Threads)
set_target_properties(wan_mover PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
