// Preloaded into graylink, it gives the process FAKE_NICS ConnectX NICs that reach each other, with
// addresses in 198.18.FAKE_SUBNET.0/24. No packet leaves the process.
#include <cstdio>
#include <string>

#include "base/environment.hpp"
#include "tests/support/fake_verbs.hpp"

namespace graylink::fake {
namespace {

std::vector<Device> devices() {
  const long count = std::strtol(environment("FAKE_NICS").c_str(), nullptr, 10);
  std::vector<Device> all;
  all.reserve(count);
  for (long i = 0; i < count; ++i) {
    all.push_back(connectx("mlx5_" + std::to_string(i),
                           "198.18." + environment("FAKE_SUBNET") + "." + std::to_string(i + 1)));
  }
  return all;
}

// This file is linked after fake_verbs.cpp, so that one's state is there by now.
const Hardware hardware(devices(), [](const Packet&) { return std::chrono::nanoseconds(2000); });

// For bench/agent_cost.py.
const struct Report {
  ~Report() {
    if (environment("FAKE_REPORT").empty()) return;
    std::fprintf(stderr, "fake NICs took %f s\n",
                 std::chrono::duration<double>(Hardware::sending_time()).count());
  }
} report;

}  // namespace
}  // namespace graylink::fake
