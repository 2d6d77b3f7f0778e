add_library(graylink_http STATIC
  access.cpp
  http/client.cpp
  http/server.cpp
  http/stream.cpp
  http/text.cpp)
target_link_libraries(graylink_http
  PUBLIC graylink_base graylink_core
  PRIVATE absl::strings Boost::headers OpenSSL::SSL Threads::Threads)

add_library(graylink_service STATIC
  agent.cpp
  check.cpp
  hub.cpp
  launcher.cpp
  probe_plan.cpp
  protocol.cpp)
target_link_libraries(graylink_service PUBLIC graylink_http graylink_verbs)

add_subdirectory(export)
add_subdirectory(page)
target_link_libraries(graylink_service PUBLIC graylink_export graylink_page)
