add_library(graylink_tracer STATIC)
graylink_folders(graylink_tracer .)
graylink_embed_bpf(graylink_tracer tracer)
target_link_libraries(graylink_tracer
  PUBLIC graylink_base graylink_core
  PRIVATE graylink_netlink PkgConfig::ibverbs Threads::Threads)
