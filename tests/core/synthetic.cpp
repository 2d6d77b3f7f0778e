#include "tests/core/synthetic.hpp"

#include <utility>

#include "core/util/random.hpp"

namespace graylink::synthetic {

Fabric::Fabric(int leaves, int spines, int hosts_per_leaf, uint64_t seed)
    : spines_(spines), hosts_per_leaf_(hosts_per_leaf), seed_(seed), random_(seed) {
  const auto add_switch = [&](const std::string& tier, int index) {
    return topology.add_node(
        {.kind = Node::Kind::network_switch, .name = tier + std::to_string(index + 1)});
  };
  for (int leaf = 0; leaf < leaves; ++leaf) {
    for (int host = leaf * hosts_per_leaf; host < (leaf + 1) * hosts_per_leaf; ++host) {
      const NodeId node =
          topology.add_node({.name = nic(host), .host = "gpu" + std::to_string(host + 1)});
      endpoints.push_back({node, 32});
      topology.add_cable({node}, {add_switch("leaf", leaf)});
    }
    for (int spine = 0; spine < spines; ++spine) {
      topology.add_cable({add_switch("leaf", leaf)}, {add_switch("spine", spine)});
    }
  }
}

Path Fabric::path(uint32_t src, uint32_t dst, uint16_t port_slot) const {
  const auto leaf = [&](uint32_t host) {
    return Hop{"leaf" + std::to_string(host / hosts_per_leaf_ + 1)};
  };
  if (src == dst) return {};
  if (leaf(src) == leaf(dst)) return {leaf(src)};
  const uint64_t hash = mix(mix(seed_) ^ (uint64_t{src} << 40 | uint64_t{dst} << 16 | port_slot));
  return {leaf(src), {"spine" + std::to_string(hash % spines_ + 1)}, leaf(dst)};
}

std::vector<Link> Fabric::links_on(uint32_t src, uint32_t dst, uint16_t port_slot) const {
  std::vector<Link> links;
  std::string previous = nic(src);
  for (const Hop& hop : path(src, dst, port_slot))
    links.emplace_back(std::exchange(previous, hop.name), hop.name);
  links.emplace_back(previous, nic(dst));
  return links;
}

std::vector<Link> Fabric::switch_links() const {
  std::vector<Link> links;
  for (LinkId link = 0; link < topology.link_count(); ++link) {
    const Node& from = topology.node(topology.from(link).node);
    const Node& to = topology.node(topology.to(link).node);
    if (!from.is_nic() && !to.is_nic()) links.emplace_back(from.name, to.name);
  }
  return links;
}

Suspect Fabric::suspect(const Link& link) const {
  for (const LinkId id : topology.links_from(topology.find(link.first).value())) {
    if (topology.to(id).node == topology.find(link.second)) return Suspect::of_link(topology, id);
  }
  throw std::invalid_argument("no link " + label(link));
}

Suspect Fabric::suspect(const char* node) const {
  return Suspect::of_node(topology, topology.find(node).value());
}

std::vector<PlannedFlow> Fabric::plan() const {
  std::vector<PlannedFlow> flows;
  std::map<std::tuple<uint32_t, uint32_t, uint16_t>, Path> traced;
  const auto lookup = [&](uint32_t src, uint32_t dst, uint16_t port_slot) -> const Path* {
    const auto known = traced.find({src, dst, port_slot});
    return known == traced.end() ? nullptr : &known->second;
  };
  for (int round = 0; round < 3; ++round) {
    for (const PlannedFlow& flow : plan_probes(topology, endpoints, flows, lookup)) {
      flows.push_back(flow);
      traced[{flow.src, flow.dst, flow.port_slot}] = path(flow.src, flow.dst, flow.port_slot);
      traced[{flow.dst, flow.src, flow.return_slot}] = path(flow.dst, flow.src, flow.return_slot);
    }
  }
  return flows;
}

std::optional<double> Fabric::cross(const std::vector<Link>& links, bool large) {
  std::uniform_real_distribution<double> uniform;
  double us = 0;
  for (const Link& link : links) {
    // Cables differ a little, and a queue now and then adds a great deal.
    const double length = static_cast<double>(std::hash<std::string>()(label(link)) % 100) / 1000;
    us +=
        link_us * ((large ? 1.2 : 1) + length + 0.05 * (std::pow(1 - uniform(random_), -0.8) - 1));
    const auto fault = faults.find(link);
    const bool applies = fault != faults.end() && (large || !fault->second.large_only);
    if (applies) us += fault->second.delay_us;
    if (uniform(random_) < background_loss + (applies ? fault->second.loss : 0))
      return std::nullopt;
  }
  return us;
}

void Fabric::measure(Observation& o, const std::vector<Link>& out, const std::vector<Link>& back) {
  uint64_t lost_forward = 0;
  for (int i = 0; i < probes; ++i) {
    const auto there = cross(out, o.size > 64U);
    const auto home = there ? cross(back, o.size > 64U) : std::nullopt;
    if (home && o.rtt_us.size() < 40) o.rtt_us.push_back(*there + *home);
    o.lost += home ? 0 : 1;
    lost_forward += there ? 0 : 1;
  }
  if (tells_direction) {  // but only a reply can tell it
    o.lost_forward = o.lost < o.sent ? lost_forward : 0;
    o.lost_return = o.lost < o.sent ? o.lost - lost_forward : 0;
  }
}

std::vector<Observation> Fabric::probe() {
  if (plan_.empty()) plan_ = plan();
  std::vector<Observation> observations;
  for (const PlannedFlow& flow : plan_) {
    const std::vector<Link> out = links_on(flow.src, flow.dst, flow.port_slot);
    const std::vector<Link> back = links_on(flow.dst, flow.src, flow.return_slot);
    for (const uint32_t size : {64, 4096}) {
      Observation o{.kind = Observation::Kind::probe,
                    .src = nic(flow.src),
                    .dst = nic(flow.dst),
                    .sport = 0xC000 + flow.port_slot,
                    .return_sport = 0xC000 + flow.return_slot,
                    .size = size,
                    .sent = static_cast<uint64_t>(probes),
                    .path = path(flow.src, flow.dst, flow.port_slot),
                    .return_path = path(flow.dst, flow.src, flow.return_slot)};
      measure(o, out, back);
      observations.push_back(std::move(o));
    }
  }
  return observations;
}

Verdict Fabric::diagnose(const std::vector<Observation>& observations,
                         const std::vector<PortRecord>& ports) const {
  Evidence evidence;
  for (const Observation& observation : observations) evidence.add(observation);
  for (const PortRecord& port : ports) evidence.add(port);
  return graylink::diagnose(evidence, topology);
}

std::set<std::string> suspects_of(const Finding& finding) {
  std::set<std::string> labels{finding.suspect.label()};
  for (const Suspect& other : finding.alternatives) labels.insert(other.label());
  return labels;
}

}  // namespace graylink::synthetic
