add_library(graylink_core STATIC
  advice.cpp
  circuits/circuit_log.cpp
  circuits/circuit_record.cpp
  clocks.cpp
  counters/physical.cpp
  counters/ports.cpp
  counters/queues.cpp
  counters/rates.cpp
  counters/transport.cpp
  diagnose.cpp
  discovery.cpp
  drift/baseline.cpp
  drift/load.cpp
  drift/log.cpp
  drift/record.cpp
  drift/settings.cpp
  driver/driver_log.cpp
  driver/driver_record.cpp
  evidence.cpp
  fans.cpp
  follow_up.cpp
  headline.cpp
  inference/burden.cpp
  inference/cable_fit.cpp
  inference/cables.cpp
  inference/delay_model.cpp
  inference/fitter.cpp
  inference/hypothesis.cpp
  inference/incidence.cpp
  inference/loss_model.cpp
  inference/screen.cpp
  inference/search.cpp
  jobs/job_cases.cpp
  jobs/job_log.cpp
  jobs/job_map.cpp
  jobs/job_record.cpp
  jobs/job_summary.cpp
  jobs/nccl_log.cpp
  jobs/stragglers.cpp
  json_reader.cpp
  judge/cases.cpp
  judge/causes.cpp
  judge/confidence.cpp
  judge/hosts.cpp
  judge/inquiry.cpp
  judge/readings.cpp
  judge/round_trips.cpp
  judge/sift.cpp
  judge/sightings.cpp
  judge/tracker.cpp
  judge/witnesses.cpp
  line_reader.cpp
  markup.cpp
  monitor.cpp
  naming.cpp
  placement.cpp
  planner.cpp
  port_record.cpp
  probe_map.cpp
  record_reader.cpp
  record_writer.cpp
  routing.cpp
  strays.cpp
  tally.cpp
  text.cpp
  topology.cpp
  topology/cable_list.cpp
  topology/compare.cpp
  topology/containerlab.cpp
  topology/csv.cpp
  topology/devices.cpp
  topology/difference.cpp
  topology/document.cpp
  topology/dot.cpp
  topology/dot_extent.cpp
  topology/dot_writer.cpp
  topology/draft.cpp
  topology/excerpt.cpp
  topology/fabric.cpp
  topology/files.cpp
  topology/forwarding.cpp
  topology/ibdiagnet.cpp
  topology/iblinkinfo.cpp
  topology/ibnetdiscover.cpp
  topology/lldp.cpp
  topology/merge.cpp
  topology/names.cpp
  topology/outline.cpp
  topology/rails.cpp
  topology/rate.cpp
  topology/reconcile.cpp
  topology/slurm.cpp
  topology/subnet.cpp
  topology/trace_audit.cpp
  topology/yaml.cpp
  topology_json.cpp
  verdict.cpp
  window.cpp
  yaml_file.cpp)
target_link_libraries(graylink_core PUBLIC
  absl::flat_hash_map absl::flat_hash_set absl::inlined_vector absl::node_hash_map absl::strings
  fmt::fmt nlohmann_json::nlohmann_json simdjson::simdjson
  PRIVATE PkgConfig::cgraph Threads::Threads yaml-cpp)

# Unoptimised, the inner loops of inference make the tests take minutes.
set_source_files_properties(
  inference/burden.cpp inference/delay_model.cpp inference/fitter.cpp inference/loss_model.cpp
  PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Debug>:-O1>)

# GCC 12 takes the unused room of an empty Route for a value that is read.
set_source_files_properties(placement.cpp PROPERTIES COMPILE_OPTIONS -Wno-maybe-uninitialized)

# A square root that may set errno cannot be vectorised.
set_source_files_properties(tally.cpp PROPERTIES COMPILE_OPTIONS -fno-math-errno)
