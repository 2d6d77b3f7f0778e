#pragma once

#include "base/snmp.hpp"
#include "counters/prometheus.hpp"

namespace graylink::counters {

struct SwitchEntry {
  std::string name;  // as the topology has it
  snmp::Target target;
  std::string port_names = "ifName";  // or ifDescr or ifAlias
  PrometheusSource prometheus;        // is asked in place of the switch, if it has a URL
};

// Reads the YAML file that docs/counters.md describes. No message shows a secret.
std::vector<SwitchEntry> read_switch_list(const std::string& path);

}  // namespace graylink::counters
