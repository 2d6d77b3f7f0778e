pkg_check_modules(prometheus REQUIRED IMPORTED_TARGET prometheus-cpp-core)

add_library(graylink_export STATIC
  ../tracer/metrics.cpp
  agent_metrics.cpp
  families.cpp
  hub_metrics.cpp
  link_ledger.cpp
  otlp.cpp
  otlp_channel.cpp
  otlp_http.cpp
  otlp_message.cpp
  otlp_payloads.cpp
  otlp_settings.cpp)
target_link_libraries(graylink_export PUBLIC graylink_base graylink_core graylink_counters PkgConfig::prometheus
                      PRIVATE graylink_http Threads::Threads)
set_source_files_properties(families.cpp PROPERTIES
  COMPILE_DEFINITIONS GRAYLINK_VERSION="${PROJECT_VERSION}")
