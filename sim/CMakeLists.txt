add_library(graylink_sim STATIC
  baselines.cpp
  dice.cpp
  fabric.cpp
  fault.cpp
  files.cpp
  forwarding.cpp
  placement.cpp
  port_counters.cpp
  score.cpp
  simulation.cpp
  traffic.cpp
  wire.cpp)
target_link_libraries(graylink_sim PUBLIC graylink_core graylink_base)
