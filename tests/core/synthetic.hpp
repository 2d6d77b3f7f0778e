#pragma once

#include <map>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "core/diagnose.hpp"
#include "core/planning/planner.hpp"

// Leaf-spine fabrics and noisy probes over them, with routing of their own.
namespace graylink::synthetic {

using Link = std::pair<std::string, std::string>;

struct Impairment {
  double delay_us = 0;
  double loss = 0;
  bool large_only = false;
};

class Fabric {
 public:
  Fabric(int leaves, int spines, int hosts_per_leaf, uint64_t seed = 1);

  static std::string nic(uint32_t index) { return "gpu" + std::to_string(index + 1) + "/nic0"; }
  Path path(uint32_t src, uint32_t dst, uint16_t port_slot) const;
  std::vector<Link> links_on(uint32_t src, uint32_t dst, uint16_t port_slot) const;
  std::vector<Link> switch_links() const;
  Suspect suspect(const Link& link) const;
  Suspect suspect(const char* node) const;

  // The planner's flows, after it has seen their paths and filled the gaps.
  std::vector<PlannedFlow> plan() const;

  // Runs the plan, and gives one observation for each flow and size.
  std::vector<Observation> probe();

  Verdict diagnose(const std::vector<Observation>& observations,
                   const std::vector<PortRecord>& ports = {}) const;
  Verdict check() { return diagnose(probe()); }

  Topology topology;
  std::vector<ProbeEndpoint> endpoints;
  std::map<Link, Impairment> faults;
  double link_us = 1;  // the one-way time of a healthy link
  double background_loss = 0;
  int probes = 40;  // for each flow and size
  bool tells_direction = true;

 private:
  std::optional<double> cross(const std::vector<Link>& links, bool large);
  void measure(Observation& o, const std::vector<Link>& out, const std::vector<Link>& back);

  std::vector<PlannedFlow> plan_;
  int spines_;
  int hosts_per_leaf_;
  uint64_t seed_;
  std::mt19937_64 random_;
};

// The finding and its alternatives, by label.
std::set<std::string> suspects_of(const Finding& finding);

inline std::string label(const Link& link) {
  return link.first + " → " + link.second;
}

}  // namespace graylink::synthetic
