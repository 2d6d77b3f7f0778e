# NCCL finds it by this name when NCCL_PROFILER_PLUGIN is "graylink".
graylink_guest_library(nccl-profiler-graylink plugin.cpp)
