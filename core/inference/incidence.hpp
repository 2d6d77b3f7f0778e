#pragma once

#include <span>
#include <vector>

#include "core/inference/model.hpp"

namespace graylink::inference {

// The fabric's links by their ids, then its nodes, then each host's agent, then each host. A node's
// or a host's fault is felt by every packet that arrives at it, and an agent's by the probes that
// it should answer.
using SuspectId = uint32_t;

enum class SuspectKind { link, network_switch, nic, agent, host };

// One chance for a trial to meet a suspect. Those of one stage exclude each other.
struct Touch {
  uint32_t trial = 0;
  float share = 1;
  uint16_t stage = 0;

  // A traced path falls short of certain only because traces go stale.
  bool is_sure() const { return share > 0.9F; }
};

// Which flows may meet which suspects. Flows are listed by the gates that they pass: the groups of
// their routes, and the ways into a NIC. A suspect is then a few gates.
class Incidence {
 public:
  using GateId = uint32_t;

  // A suspect's part of the flows through a gate.
  struct Opening {
    GateId gate = 0;
    float share = 1;

    auto operator<=>(const Opening&) const = default;
  };

  // One direction of a flow at one gate.
  struct Passage {
    uint32_t flow : 23;
    uint32_t back : 1;
    uint32_t stage : 8;
  };

  explicit Incidence(const FlowTable& table);

  const FlowTable& table() const { return table_; }
  size_t suspect_count() const { return first_host_ + table_.hosts.size(); }
  size_t group_count() const { return first_entry_; }  // the first gates
  size_t gate_count() const { return starts_.size() - 1; }

  SuspectKind kind_of(SuspectId suspect) const;
  uint32_t index_of(SuspectId suspect) const;  // the link, the node or the host
  SuspectId of_node(NodeId node) const { return first_node_ + node; }
  double log_prior(SuspectId suspect) const;
  bool has_nic_as_rival(LinkId link) const;  // it ends at a NIC that is a suspect of its own

  // In order of flow.
  std::span<const Passage> passages(GateId gate) const {
    return std::span(passages_).subspan(starts_[gate], starts_[gate + 1] - starts_[gate]);
  }

  // The share of a gate's flows that take any one of its links.
  float share_of(GateId gate) const { return gate < first_entry_ ? groups_.share(gate) : 1; }

  // Only those that some flow passes. The vector is the caller's, so that it can be reused.
  void find_openings(SuspectId suspect, std::vector<Opening>& openings) const;

  // In order of trial.
  std::vector<Touch> touches(SuspectId suspect, const Model& model) const;

  // Calls visit(gate, stage) along one direction of a flow.
  template <class Visit>
  void for_each_gate(const Flow& flow, bool back, Visit visit) const {
    uint32_t stage = 0;
    for (const GroupId group : back ? flow.back : flow.forward) visit(group, stage++);
    const bool asks = flow.is_probe() && !back && flow.src != flow.dst;
    visit(entry(back ? flow.src : flow.dst, asks), stage);
  }

 private:
  GateId entry(NodeId nic, bool asks) const { return first_entry_ + 2 * nic + (asks ? 1 : 0); }
  void list_passages();
  void list_switch_groups();

  const FlowTable& table_;
  const EcmpGroups& groups_;
  GateId first_entry_;
  SuspectId first_node_;
  SuspectId first_agent_;
  SuspectId first_host_;
  std::vector<uint32_t> starts_;  // by gate
  std::vector<Passage> passages_;
  std::vector<std::vector<Opening>> wide_into_;  // by switch: the groups of several links into it
  std::vector<bool> probes_itself_;              // by NIC
};

}  // namespace graylink::inference
