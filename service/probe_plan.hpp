#pragma once

#include <array>
#include <map>
#include <set>
#include <string>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "core/planner.hpp"
#include "service/protocol.hpp"

namespace graylink::service {

// The hub's knowledge of the NICs, the flows between them and the paths that those take.
class ProbePlan {
 public:
  struct Nic {
    uint32_t rank = 0;
    uint32_t index = 0;  // among the NICs of its rank
    NodeId node = 0;
    verbs::Endpoint endpoint;
  };

  ProbePlan(Topology declared, verbs::ServiceClass service);

  // Finds a NIC's place in the topology, or gives it one. Returns nothing for a NIC that another
  // rank on its host has brought already.
  std::optional<NicRecord> add_nic(const std::string& host, Nic nic);
  size_t nic_count() const { return nics_.size(); }
  const Nic* find(const std::string& name_or_address) const;

  // The hosts of the declared topology that have brought no NIC.
  std::vector<std::string> hosts_not_seen() const;

  // Plans the flows that are still missing, given the paths learned so far. Each is for a rank.
  std::vector<std::pair<uint32_t, Assignment>> extend();

  // Takes in a traced path, and rewrites it with the fabric's names.
  void learn(Observation& traced);

  // Adds the paths of both directions to an observation of probes.
  void add_paths(Observation& probes) const;

 private:
  using PathKey = std::tuple<NodeId, NodeId, uint16_t>;

  // NICs that can address each other.
  struct Group {
    std::vector<uint32_t> members;
    std::vector<PlannedFlow> flows;
  };

  const Path* path(const Nic& src, const Nic& dst, std::optional<uint16_t> sport) const;
  Assignment assignment(const Nic& src, const Nic& dst, const PlannedFlow& flow) const;
  Hop named(const Hop& hop) const;

  Topology fabric_;
  verbs::ServiceClass service_;
  std::vector<Nic> nics_;
  std::unordered_map<std::string, uint32_t> by_name_;  // and by address
  std::set<std::array<std::string, 4>> identities_;
  std::map<verbs::Network, Group> groups_;
  std::map<PathKey, Path> paths_;
};

}  // namespace graylink::service
