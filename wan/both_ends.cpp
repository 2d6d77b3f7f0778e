#include "wan/both_ends.hpp"

#include <algorithm>

namespace graylink::wan {
namespace {

using Slots = std::map<int64_t, int64_t>;  // and the bytes in each

// Cancels the bytes of each slot against those that are this many seconds away.
void cancel(Slots& these, Slots& those, int64_t offset_s) {
  for (auto& [t, bytes] : these) {
    const auto other = those.find(t + offset_s);
    if (other == those.end()) continue;
    const int64_t both = std::min(bytes, other->second);
    bytes -= both;
    other->second -= both;
  }
}

}  // namespace

// Buffers and clocks put a byte in neighbouring slots at the two ends.
std::map<std::pair<Endpoint, int64_t>, double> repeated_shares(const EndpointCounts& counts,
                                                               int64_t slot_s) {
  std::map<std::pair<Endpoint, int64_t>, double> shares;
  for (const auto& [endpoint, slots] : counts) {
    Slots opened;
    Slots claimed;
    Slots unclaimed;
    for (const auto& [t, it] : slots) {
      opened[t] = it.opened;
      claimed[t] = std::max<int64_t>(it.accepted - it.unclaimed, 0);
      unclaimed[t] = it.unclaimed;
    }
    for (Slots* accepted : {&claimed, &unclaimed}) {
      for (const int64_t offset_s : {int64_t{0}, -slot_s, slot_s})
        cancel(opened, *accepted, offset_s);
    }
    for (const auto& [t, it] : slots) {
      if (unclaimed[t] == it.unclaimed) continue;
      shares[{endpoint, t}] =
          1 - static_cast<double>(unclaimed[t]) / static_cast<double>(it.unclaimed);
    }
  }
  return shares;
}

}  // namespace graylink::wan
