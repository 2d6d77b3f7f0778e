add_library(graylink_tracer STATIC
  auditor.cpp
  comparison.cpp
  failures.cpp
  hangs.cpp
  hook_plan.cpp
  hooks.cpp
  kernel_view.cpp
  names.cpp
  people.cpp
  qp_causes.cpp
  qp_facts.cpp
  recording.cpp
  refusals.cpp
  strangers.cpp
  support.cpp
  sweep.cpp
  tables.cpp
  tracer.cpp)
graylink_embed_bpf(graylink_tracer tracer)
target_link_libraries(graylink_tracer
  PUBLIC graylink_base graylink_core
  PRIVATE graylink_netlink PkgConfig::ibverbs Threads::Threads)
