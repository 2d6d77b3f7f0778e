#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include <absl/container/inlined_vector.h>
#include <absl/container/node_hash_map.h>

#include "core/topology/topology.hpp"

namespace graylink {

// The links that a flow may take at one stage of its way, each as likely as the next. A group of
// one link has that link's id, so a traced route is simply its links.
using GroupId = uint32_t;

// One direction of a flow.
using Route = absl::InlinedVector<GroupId, 6>;

// Keeps each group once. All the untraced flows from a leaf share the group of its uplinks, so a
// route stays a few numbers however many paths it stands for.
class EcmpGroups {
 public:
  // Limits the memory that flows with unknown paths can take.
  static constexpr size_t kMaxLinks = 50'000'000;

  explicit EcmpGroups(LinkId link_count);

  GroupId intern(std::vector<LinkId> links);

  size_t size() const { return singles_.size() + wide_.size(); }
  bool is_link(GroupId group) const { return group < singles_.size(); }

  // In order of id.
  std::span<const LinkId> links(GroupId group) const {
    return is_link(group) ? std::span(&singles_[group], 1)
                          : std::span(*wide_[group - singles_.size()]);
  }

  // The probability that a flow in this group takes any given one of its links.
  float share(GroupId group) const { return 1 / static_cast<float>(links(group).size()); }

  // The groups of several links that hold this one, in order of id.
  std::span<const GroupId> holding(LinkId link) const { return holding_[link]; }

 private:
  std::vector<LinkId> singles_;
  std::vector<const std::vector<LinkId>*> wide_;  // keys of ids_
  absl::node_hash_map<std::vector<LinkId>, GroupId> ids_;
  std::vector<std::vector<GroupId>> holding_;
  size_t held_ = 0;
};

}  // namespace graylink
