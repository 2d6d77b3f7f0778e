// Gives the core some flows with their paths, and prints what it finds.
#include <iostream>

#include "core/diagnose.hpp"
#include "core/headline.hpp"

int main() {
  graylink::Evidence evidence;
  for (uint16_t flow = 0; flow < 256; ++flow) {
    const std::string from = std::to_string(flow % 4);
    const std::string to = std::to_string(flow / 4 % 4);
    const std::string spine = std::to_string(flow / 16 % 2);
    if (from == to) continue;
    graylink::Observation seen;
    seen.src = "gpu" + from + "/nic0";
    seen.dst = "gpu" + to + "/nic0";
    seen.sport = flow;
    seen.path = {{"leaf" + from}, {"spine" + spine}, {"leaf" + to}};
    seen.sent = 1000;
    seen.lost = from == "2" && spine == "1" ? 20 : 0;
    evidence.add(seen);
  }
  for (const graylink::Finding& finding : diagnose(evidence, graylink::Topology()).findings) {
    std::cout << headline_of(finding) << '\n';
  }
}
