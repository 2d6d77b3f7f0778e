#pragma once

#include <memory>
#include <string>

#include "xdp/traffic.hpp"

namespace graylink::xdp {

struct Table;

// Follows the flows in one capture's frames. Its memory grows with the flows, not the frames.
class FlowTracker {
 public:
  static constexpr size_t kDefaultMaxFlows = 1 << 20;

  // Packets of further flows are counted as untracked.
  explicit FlowTracker(size_t max_flows = kDefaultMaxFlows);
  ~FlowTracker();

  void add(const Frame& frame);

  Traffic traffic(std::string source) const;

 private:
  void track(const Packet& packet, int64_t now);
  void note_own_address(const Address& address);

  std::unique_ptr<Table> table_;
  FrameCounts frames_{};
  int64_t earliest_ns_ = INT64_MAX;
  int64_t latest_ns_ = INT64_MIN;
  std::vector<Address> own_addresses_;
};

}  // namespace graylink::xdp
