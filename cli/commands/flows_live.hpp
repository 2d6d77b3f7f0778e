#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "xdp/live_flows.hpp"

namespace graylink::cli {

struct Watch {
  std::vector<std::string> interfaces;
  xdp::LiveFlows::Options table;
  std::chrono::milliseconds duration{0};  // 0 is until a signal
  std::string sysfs = "/sys";
  bool shows_screen = false;

  std::string name() const;
};

// Follows the interfaces' flows in XDP. The screen, if shown, is redrawn each second like top's.
xdp::Traffic watch_interfaces(const Watch& watch);

}  // namespace graylink::cli
