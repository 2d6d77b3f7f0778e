#pragma once

#include <optional>
#include <vector>

#include "core/evidence/evidence.hpp"
#include "core/evidence/flow_table.hpp"
#include "core/findings/candidate.hpp"

namespace graylink {

// One port's counters, on the fabric.
struct PortView {
  const Evidence::Port* raw = nullptr;
  NodeId node = 0;
  std::optional<LinkId> inbound;
  Counts whole;   // all that the evidence holds
  Counts recent;  // the last few seconds of live evidence, and all of a recording

  const PortRecord& state() const { return raw->state; }
  bool is_nic() const { return state().kind == Node::Kind::nic; }

  // Frames or symbols that arrived damaged. Several counters may count one event.
  double damage() const;
  bool counts_damage() const;

  // Whether it was held up by pause frames, or held up its peer, for much of the time. A part of
  // that, as at the edge of a storm, is no sign of one by itself.
  bool is_paused(double part = 1) const;
  bool is_pausing(double part = 1) const;
  bool counts_pauses() const;
  double share_of_time(Count microseconds) const;
};

// A corrected block holds at least one wrong bit.
double fec_corrections(const Counts& counts);
std::optional<double> fec_ratio(const Counts& counts, const PortRecord& state);

class Ports {
 public:
  Ports(const Evidence& evidence, const FlowTable& table);

  const FlowTable& table() const { return table_; }
  const std::vector<PortView>& all() const { return views_; }

  // Null where there are no counters.
  const PortView* at_head(LinkId link) const { return into_.empty() ? nullptr : into_[link]; }
  const PortView* at_tail(LinkId link) const { return at_head(reverse(link)); }
  const PortView* of_nic(NodeId nic) const { return of_nic_.empty() ? nullptr : of_nic_[nic]; }

  // What a link carried in the busiest interval that a port of it counted.
  std::optional<double> busiest_gbps(LinkId link) const;

  // "gpu1/nic0", "leaf1 port swp3"
  std::string name_of(const PortView& port) const;

  // A candidate on the link into a port, the link out of it, or its cable. Where the topology does
  // not place the port, it is on the NIC or the switch. One that is not conclusive only makes its
  // suspect likelier to be the one that flows point to.
  enum class Side { inbound, outbound, cable, device };
  Candidate candidate(const PortView& port, Side side, Symptom symptom, Cause cause,
                      bool is_conclusive, Fact fact) const;

 private:
  const FlowTable& table_;
  std::vector<PortView> views_;
  std::vector<const PortView*> into_;    // by link
  std::vector<const PortView*> of_nic_;  // by node
};

}  // namespace graylink
