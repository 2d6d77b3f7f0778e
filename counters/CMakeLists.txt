add_library(graylink_counters STATIC
  collector.cpp
  ethtool.cpp
  increments.cpp
  inventory.cpp
  layout.cpp
  meanings.cpp
  module.cpp
  rdma_netlink.cpp
  sysfs.cpp
  totals.cpp
  words.cpp
  workers.cpp)
target_link_libraries(graylink_counters
  PUBLIC graylink_base graylink_core Threads::Threads PRIVATE graylink_netlink)
