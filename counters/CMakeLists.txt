add_library(graylink_counters STATIC
  collector.cpp
  dump_reader.cpp
  dump_sections.cpp
  dumped_ports.cpp
  ethtool.cpp
  ib_dumps.cpp
  increments.cpp
  inventory.cpp
  layout.cpp
  meanings.cpp
  module.cpp
  module_text.cpp
  paste.cpp
  pods.cpp
  prometheus.cpp
  rdma_netlink.cpp
  readiness.cpp
  settings.cpp
  switch_list.cpp
  switch_poller.cpp
  sysfs.cpp
  totals.cpp
  words.cpp
  workers.cpp)
target_link_libraries(graylink_counters
  PUBLIC graylink_base graylink_core Threads::Threads
  PRIVATE graylink_netlink graylink_snmp yaml-cpp)
