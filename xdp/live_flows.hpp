#pragma once

#include <chrono>
#include <memory>
#include <string>

#include "xdp/traffic.hpp"

namespace graylink::xdp {

// The kernel's tick, which is the XDP program's unit for a flow's idle time.
std::chrono::nanoseconds jiffy();

// The XDP program and its maps. It sees packets once an Attachment puts it on an interface.
class LiveFlows {
 public:
  static constexpr uint32_t kDefaultMaxFlows = 1 << 15;
  static constexpr uint32_t kMaxFlows = 1 << 20;

  // Call poll() about this often. A flow keeps only its latest times.
  static constexpr std::chrono::milliseconds kPollInterval{100};

  struct Options {
    uint32_t max_flows = kDefaultMaxFlows;
    bool drops_packets = false;
    // Once the table is half full, flows that have been idle this long are evicted.
    std::chrono::milliseconds idle_time = std::chrono::seconds(30);
  };

  explicit LiveFlows(const Options& options);
  ~LiveFlows();

  int program_fd() const;

  // Collects the flows' times, and makes room for new flows.
  void poll();

  // Everything since the start, including evicted flows.
  Traffic traffic(std::string source);

  // The flows that have sent since the last call, with only what they have done since then. Use
  // this or traffic(), not both.
  Traffic take(std::string source);

 private:
  class Maps;
  std::unique_ptr<Maps> maps_;
};

}  // namespace graylink::xdp
