add_library(graylink_base STATIC bpf.cpp child.cpp command_output.cpp input_file.cpp log.cpp output_file.cpp process.cpp
  signals.cpp)
target_link_libraries(graylink_base PUBLIC fmt::fmt PkgConfig::bpf PRIVATE spdlog::spdlog ZLIB::ZLIB)

add_library(graylink_netlink STATIC netlink.cpp)
target_link_libraries(graylink_netlink PUBLIC fmt::fmt PRIVATE PkgConfig::mnl)

add_library(graylink_snmp STATIC snmp.cpp)
target_link_libraries(graylink_snmp PRIVATE fmt::fmt OpenSSL::Crypto PkgConfig::netsnmp)
