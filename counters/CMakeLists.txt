add_library(graylink_counters STATIC)
graylink_folders(graylink_counters .)
target_link_libraries(graylink_counters
  PUBLIC graylink_base graylink_core Threads::Threads
  PRIVATE graylink_netlink graylink_snmp yaml-cpp)
