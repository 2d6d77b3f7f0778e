#pragma once

#include "service/repair/port_history.hpp"

// Early warning: the ports that are close to a limit, or are heading for one while their siblings
// are not. Siblings are the ports with the same model of module.
namespace graylink::service {

// One measure of a port over time, in the unit that people use.
struct Chart {
  std::string_view measure;                   // "error_ratio", "rx_dbm"
  std::vector<std::array<double, 2>> points;  // Unix seconds and values
  double limit = 0;
};

struct Risk {
  CableEnd port;
  std::string reason;
  double margin = 0;                // to the limit, where 1 is a narrow one
  std::optional<double> days_left;  // if it is heading there
  Chart chart;
};

struct Risks {
  std::vector<Risk> risks;  // the most pressing first
  size_t ports = 0;         // that have had gauges lately
};

Risks rank_risks(const PortHistory& history, double now, size_t most);

// Those of the measures that this port has.
std::vector<Chart> charts_of(const PortPast& port);

}  // namespace graylink::service
