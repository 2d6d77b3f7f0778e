#pragma once

#include <span>

#include "core/findings/candidate.hpp"
#include "core/topology/routing.hpp"

namespace graylink {

// What taking cables between switches out of service would leave.
struct DrainEffect {
  NodeId worst = 0;  // the switch that keeps the smallest share of its uplinks
  size_t kept = 0;
  size_t uplinks = 0;
  size_t hosts_cut_off = 0;  // from some other host that they now reach

  // "leaf3 keeps 7 of 8 uplinks"
  std::string text(const Topology& fabric) const;
};

// The fabric, less the cables that are out of service. Routes go up the tiers and then down.
class Redundancy {
 public:
  Redundancy(const Topology& fabric, const Router& router);

  void take_out(LinkId link) { is_out_[link / 2] = true; }

  // Unless `is_exact`, a switch that keeps most of its uplinks is taken to reach all that it did.
  DrainEffect without(std::span<const LinkId> cables, bool is_exact);

 private:
  bool goes_up(LinkId link) const;
  std::vector<NodeId> leaves_below(NodeId node) const;
  size_t leaves_reached_from(NodeId leaf) const;

  const Topology& fabric_;
  const Router& router_;
  std::vector<bool> is_out_;  // by cable
};

// Adds to each finding's steps whether to drain it, and what that would leave. The cables of
// `unmeasured` findings, those that are down and those of earlier advice are taken to be out.
void advise_drains(const Topology& fabric, const Router& router, std::span<Candidate> candidates,
                   std::span<const Finding> unmeasured);

}  // namespace graylink
