add_library(graylink_http STATIC
  access.cpp
  gzip.cpp
  http/client.cpp
  http/server.cpp
  http/stream.cpp
  http/text.cpp)
target_link_libraries(graylink_http
  PUBLIC graylink_base graylink_core
  PRIVATE absl::strings Boost::headers OpenSSL::SSL Threads::Threads ZLIB::ZLIB)

add_library(graylink_service STATIC
  agent/agent.cpp
  agent/backlog.cpp
  agent/desk.cpp
  agent/kernel_sensors.cpp
  agent/lldp_sensor.cpp
  agent/privileges.cpp
  agent/probers.cpp
  agent/sensors.cpp
  agent/serve.cpp
  agent/spool.cpp
  agent/uplink.cpp
  check.cpp
  check_hub.cpp
  check_load.cpp
  check_rank.cpp
  daemon.cpp
  hub/batch.cpp
  hub/body.cpp
  hub/dispatcher.cpp
  hub/documents.cpp
  hub/drains.cpp
  hub/engine.cpp
  hub/fleet.cpp
  hub/gate.cpp
  hub/history.cpp
  hub/hub.cpp
  hub/ledger.cpp
  hub/link_log.cpp
  hub/saved.cpp
  hub/serve.cpp
  hub/silences.cpp
  hub/webhook.cpp
  hub/writer.cpp
  jobs/drop_box.cpp
  jobs/host_ports.cpp
  jobs/job_collector.cpp
  jobs/job_document.cpp
  jobs/job_sensor.cpp
  jobs/job_tracer.cpp
  jobs/kernel_qps.cpp
  jobs/sample_file.cpp
  launcher.cpp
  plan_draft.cpp
  probe_plan.cpp
  prometheus_client.cpp
  protocol.cpp
  store/clickhouse.cpp
  store/clickhouse_store.cpp
  store/clickhouse_tables.cpp
  store/sqlite.cpp
  store/sqlite_room.cpp
  store/sqlite_store.cpp
  store/tables.cpp
  tracer/sensor.cpp)
target_link_libraries(graylink_service
  PUBLIC graylink_counters graylink_http graylink_tracer graylink_verbs
  PRIVATE absl::strings graylink_netlink graylink_xdp SQLite::SQLite3)
set_source_files_properties(agent/agent.cpp PROPERTIES
  COMPILE_DEFINITIONS GRAYLINK_VERSION="${PROJECT_VERSION}")

add_subdirectory(export)
add_subdirectory(page)
add_subdirectory(wan)
target_link_libraries(graylink_service PUBLIC graylink_export graylink_page)
