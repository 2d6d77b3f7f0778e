add_library(graylink_http STATIC)
graylink_folders(graylink_http http)
target_link_libraries(graylink_http
  PUBLIC graylink_base graylink_core
  PRIVATE absl::strings Boost::headers CURL::libcurl OpenSSL::SSL Threads::Threads ZLIB::ZLIB)

graylink_schema(graylink_messages protocol/agent.proto protocol/stored.proto)

add_library(graylink_service STATIC)
graylink_folders(graylink_service protocol store jobs wan repair agent/sensors agent hub check)
target_link_libraries(graylink_service
  PUBLIC graylink_counters graylink_http graylink_postmortem graylink_tracer graylink_verbs graylink_wan
  PRIVATE absl::strings graylink_messages graylink_netlink graylink_xdp SQLite::SQLite3)
target_compile_definitions(graylink_service PRIVATE GRAYLINK_VERSION="${PROJECT_VERSION}")

add_subdirectory(export)
add_subdirectory(page)
target_link_libraries(graylink_service PUBLIC graylink_export graylink_page)
