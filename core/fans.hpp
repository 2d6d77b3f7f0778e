#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include <absl/container/inlined_vector.h>
#include <absl/container/node_hash_map.h>

#include "core/topology.hpp"

namespace graylink {

// The links that a flow may take at one stage of its way, each as likely as the next. A fan of one
// link has that link's id, so a traced route is simply its links.
using FanId = uint32_t;

// One direction of a flow.
using Route = absl::InlinedVector<FanId, 6>;

// Keeps each fan once. All the untraced flows from a leaf share the fan of its uplinks, so a route
// stays a few numbers however many paths it stands for.
class Fans {
 public:
  // Limits the memory that flows with unknown paths can take.
  static constexpr size_t kMaxLinks = 50'000'000;

  explicit Fans(LinkId link_count);

  FanId intern(std::vector<LinkId> links);

  size_t size() const { return singles_.size() + wide_.size(); }
  bool is_link(FanId fan) const { return fan < singles_.size(); }

  // In order of id.
  std::span<const LinkId> links(FanId fan) const {
    return is_link(fan) ? std::span(&singles_[fan], 1) : std::span(*wide_[fan - singles_.size()]);
  }

  // The probability that a flow in this fan takes any given one of its links.
  float share(FanId fan) const { return 1 / static_cast<float>(links(fan).size()); }

  // The fans of several links that hold this one, in order of id.
  std::span<const FanId> holding(LinkId link) const { return holding_[link]; }

 private:
  std::vector<LinkId> singles_;
  std::vector<const std::vector<LinkId>*> wide_;  // keys of ids_
  absl::node_hash_map<std::vector<LinkId>, FanId> ids_;
  std::vector<std::vector<FanId>> holding_;
  size_t held_ = 0;
};

}  // namespace graylink
