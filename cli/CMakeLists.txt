add_library(graylink_cli STATIC
  agent.cpp
  bundle.cpp
  capture_places.cpp
  check.cpp
  config_file.cpp
  counter_dumps.cpp
  counters.cpp
  counters_anomalies.cpp
  counters_json.cpp
  counters_report.cpp
  diagnose.cpp
  doctor.cpp
  drains.cpp
  drops.cpp
  fabric_picture.cpp
  flows.cpp
  flows_json.cpp
  flows_live.cpp
  flows_report.cpp
  html_file.cpp
  hub.cpp
  hub_list.cpp
  inputs.cpp
  parser.cpp
  rank_file.cpp
  repeats.cpp
  report.cpp
  sample.cpp
  service_options.cpp
  silence.cpp
  simulate.cpp
  spelling.cpp
  status.cpp
  terminal.cpp
  token.cpp
  topology.cpp
  trace.cpp
  trace_report.cpp
  wan.cpp
  wan_record.cpp
  wan_report.cpp)
target_link_libraries(graylink_cli PUBLIC graylink_counters graylink_service graylink_sim graylink_xdp PRIVATE absl::time CLI11::CLI11 yaml-cpp)
set_source_files_properties(bundle.cpp parser.cpp PROPERTIES
  COMPILE_DEFINITIONS GRAYLINK_VERSION="${PROJECT_VERSION}")

add_executable(graylink main.cpp)
target_link_libraries(graylink PRIVATE graylink_cli)
add_dependencies(graylink graylink-sampler nccl-profiler-graylink)
set_target_properties(graylink PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
