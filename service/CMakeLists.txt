add_library(graylink_service STATIC
  agent.cpp
  check.cpp
  http.cpp
  hub.cpp
  launcher.cpp
  probe_plan.cpp
  protocol.cpp)
target_link_libraries(graylink_service PUBLIC graylink_verbs PRIVATE Boost::headers)
