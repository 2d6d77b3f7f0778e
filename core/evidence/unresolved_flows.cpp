#include "core/evidence/unresolved_flows.hpp"

#include <map>

#include <fmt/core.h>

#include "core/util/text.hpp"

namespace graylink {
namespace {

std::string some_pairs(const Topology& fabric, const std::set<NicPair>& pairs,
                       std::string_view arrow) {
  std::vector<std::string> labels(pairs.size());
  auto pair = pairs.begin();
  for (size_t i = 0; i < std::min<size_t>(pairs.size(), 3); ++i, ++pair) {
    labels[i] = fmt::format("{} {} {}", fabric.node(pair->first).name, arrow,
                            fabric.node(pair->second).name);
  }
  return list_some(labels, 2);
}

}  // namespace

bool UnresolvedFlows::reached(NodeId a, NodeId b) {
  if (!reachable_.insert(std::minmax(a, b)).second) return false;
  unreachable_.erase(std::minmax(a, b));
  return true;
}

std::vector<NodeId> UnresolvedFlows::isolated_nics(const Topology& fabric) const {
  if (unreachable_.empty()) return {};
  absl::flat_hash_set<NodeId> connected;
  for (const auto& [a, b] : reachable_) {
    if (a != b) connected.insert({a, b});
  }
  std::map<NodeId, std::set<std::string>> hosts_tried;
  for (const auto& [a, b] : unreachable_) {
    for (const auto& [nic, peer] : {NicPair{a, b}, NicPair{b, a}}) {
      const std::string& host = fabric.node(peer).host;
      if (!connected.contains(nic) && connected.contains(peer) && host != fabric.node(nic).host) {
        hosts_tried[nic].insert(host);
      }
    }
  }
  std::vector<NodeId> isolated;
  for (const auto& [nic, hosts] : hosts_tried) {
    if (hosts.size() >= 2) isolated.push_back(nic);
  }
  return isolated;
}

void UnresolvedFlows::write_notes(const Topology& fabric, bool is_declared,
                                  std::vector<std::string>& notes) const {
  if (!unreachable_.empty()) {
    notes.push_back(fmt::format(
        "{} never reached each other ({}). That is normal between separate rails or networks, "
        "so it is not counted as loss.",
        count_of(unreachable_.size(), "NIC pair"), some_pairs(fabric, unreachable_, "↔")));
  }
  if (!unplaced_.empty()) {
    notes.push_back(fmt::format(
        "Flows of {} were left out because no known cables join them ({}); {}.",
        count_of(unplaced_.size(), "NIC pair"), some_pairs(fabric, unplaced_, "→"),
        is_declared ? "add the NICs and their links to the topology" : "give a topology"));
  }
  if (!unrouted_.empty()) {
    notes.push_back(fmt::format(
        "The forwarding tables give no path for {} ({}), treated as unknown; save the topology and "
        "the tables of every switch again.",
        count_of(unrouted_.size(), "NIC pair"), some_pairs(fabric, unrouted_, "→")));
  }
  if (is_declared && !unknown_hops_.empty()) {
    notes.push_back(fmt::format(
        "Paths pass through {}, which the topology does not list, so those hops count as "
        "unknown; add each to its switch's name or \"addresses\".",
        list_some({unknown_hops_.begin(), unknown_hops_.end()}, 3)));
  }
  if (!contradicted_.empty()) {
    notes.push_back(fmt::format(
        "The topology has no cables for {}, treated as unknown; check that it is up to date.",
        count_of(contradicted_.size(), "traced path")));
  }
}

}  // namespace graylink
