add_library(graylink_xdp STATIC
  attachment.cpp
  capture_file.cpp
  drop_counter.cpp
  flow_tracker.cpp
  frame.cpp
  live_flows.cpp
  observations.cpp
  pcapng.cpp
  read_capture.cpp
  readiness.cpp
  request_timer.cpp
  timing.cpp
  traffic.cpp
  vantage.cpp)
graylink_embed_bpf(graylink_xdp drops)
graylink_embed_bpf(graylink_xdp flows)
target_link_libraries(graylink_xdp PUBLIC graylink_base graylink_core PRIVATE PkgConfig::pcap)
