add_library(graylink_core STATIC
  advice.cpp
  diagnose.cpp
  discovery.cpp
  evidence.cpp
  fans.cpp
  findings.cpp
  flow_table.cpp
  follow_up.cpp
  headline.cpp
  inference/delay_model.cpp
  inference/hypothesis.cpp
  inference/incidence.cpp
  inference/loss_model.cpp
  inference/search.cpp
  json_reader.cpp
  line_reader.cpp
  monitor.cpp
  planner.cpp
  port_record.cpp
  probe_map.cpp
  record_reader.cpp
  record_writer.cpp
  routing.cpp
  tally.cpp
  text.cpp
  topology.cpp
  topology/cable_list.cpp
  topology/compare.cpp
  topology/containerlab.cpp
  topology/devices.cpp
  topology/difference.cpp
  topology/document.cpp
  topology/dot.cpp
  topology/draft.cpp
  topology/fabric.cpp
  topology/files.cpp
  topology/iblinkinfo.cpp
  topology/ibnetdiscover.cpp
  topology/lldp.cpp
  topology/merge.cpp
  topology/names.cpp
  topology/outline.cpp
  topology/reconcile.cpp
  topology/slurm.cpp
  topology/subnet.cpp
  topology/yaml.cpp
  topology_json.cpp
  verdict.cpp)
target_link_libraries(graylink_core PUBLIC
  absl::flat_hash_map absl::flat_hash_set absl::inlined_vector absl::node_hash_map absl::strings
  fmt::fmt nlohmann_json::nlohmann_json simdjson::simdjson
  PRIVATE PkgConfig::cgraph yaml-cpp)

# Unoptimised, the inner loops of inference make the tests take minutes.
set_source_files_properties(
  inference/delay_model.cpp inference/hypothesis.cpp inference/loss_model.cpp
  PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Debug>:-O1>)
