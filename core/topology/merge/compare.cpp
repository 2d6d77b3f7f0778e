// Merges a file's cables with those of earlier files, and describes the differences.
#include <algorithm>
#include <set>
#include <utility>

#include <fmt/core.h>

#include "core/topology/merge/topology_merge.hpp"

namespace graylink {
namespace {

using Index = TopologyMerge::Index;
using Kind = Difference::Kind;

// Scores for how well two files agree on a cable's end. A cable's score is the sum of both ends.
constexpr int kContradicts = -100;
constexpr int kIncomparable = -10;  // swp1 and Ethernet0 may be one port
constexpr int kUnstated = 0;
constexpr int kSame = 1;

class CableMerger {
 public:
  CableMerger(TopologyMerge& merged, Index file)
      : merged_(merged), index_(file), is_seen_(merged.files[file].basis == Cabling::Basis::seen) {}

  void add(std::span<const std::pair<NodeId, NodeId>> ends) {
    std::vector<TopologyMerge::Cable> unmatched;
    for (size_t i = 0; i < ends.size(); ++i) {
      const auto [a, b] = ends[i];
      if (a == kNoIndex || b == kNoIndex) continue;
      const Cabling::Cable& told = merged_.files[index_].cables[i];
      TopologyMerge::Cable cable{{a, told.a.port, told.a.address},
                                 {b, told.b.port, told.b.address},
                                 told.rate_gbps,
                                 told.possible_gbps,
                                 index_,
                                 index_,
                                 is_seen_};
      if (a == b && (cable.a.key == cable.b.key || merged_.is_nic(a))) continue;  // not a cable
      if (!confirm(cable, kUnstated)) unmatched.push_back(std::move(cable));
    }
    // Only now is it known which of the earlier cables this file leaves unconfirmed.
    for (TopologyMerge::Cable& cable : unmatched) {
      if (confirm(cable, kUnstated) || confirm(cable, 2 * kIncomparable)) continue;
      const bool at_odds = displace(cable);
      if (is_seen_ && !at_odds) note_if_undeclared(cable);
      merged_.add_cable(std::move(cable));
    }
  }

 private:
  int agreement(const TopologyMerge::End& known, const TopologyMerge::End& told) const {
    if (known.vertex != told.vertex) return kContradicts;
    if (!known.address.empty() && !told.address.empty() && known.address != told.address) {
      return kContradicts;
    }
    if (known.key.empty() || told.key.empty()) return kUnstated;
    if (known.key == told.key) return kSame;
    if (known.key.scheme == told.key.scheme) return kContradicts;
    return merged_.is_nic(known.vertex) ? kUnstated : kIncomparable;
  }

  // Merges the cable into the known one that matches it best, if that scores at least `least`.
  bool confirm(const TopologyMerge::Cable& told, int least) {
    TopologyMerge::Cable* best = nullptr;
    bool reversed = false;
    int best_score = least - 1;
    for (const Index index : merged_.cables_between(told.a.vertex, told.b.vertex)) {
      TopologyMerge::Cable& known = merged_.cables[index];
      if (known.is_removed || (least < kUnstated && known.last_file == index_)) continue;
      const int straight = agreement(known.a, told.a) + agreement(known.b, told.b);
      const int crossed = agreement(known.a, told.b) + agreement(known.b, told.a);
      if (std::max(straight, crossed) <= best_score) continue;
      best = &known;
      reversed = crossed > straight;
      best_score = std::max(straight, crossed);
    }
    if (best == nullptr) return false;
    if (best->a.key.empty() && best->b.key.empty() && best->file != index_) {
      uncounted_.insert(std::minmax(told.a.vertex, told.b.vertex));
    }
    fill_in(best->a, reversed ? told.b : told.a);
    fill_in(best->b, reversed ? told.a : told.b);
    merge_rates(*best, told);
    best->last_file = index_;
    best->is_seen = best->is_seen || is_seen_;
    return true;
  }

  // Counters and traceroutes use the switch's own name for a port.
  void fill_in(TopologyMerge::End& known, const TopologyMerge::End& told) const {
    const bool is_opaque = told.key.scheme.empty() || told.key.scheme == "mac";
    const bool is_better = is_seen_ && !is_opaque && !merged_.is_nic(told.vertex);
    if (known.port.empty() || is_better) {
      known.port = told.port;
      known.key = told.key;
    }
    if (known.address.empty()) known.address = told.address;
  }

  // A declared rate is one that the cable should be able to run at.
  void merge_rates(TopologyMerge::Cable& known, const TopologyMerge::Cable& told) const {
    if (told.rate_gbps == 0 || (known.rate_gbps > 0 && !is_seen_)) return;
    if (!known.is_seen && known.rate_gbps > told.rate_gbps) {
      known.possible_gbps = std::max(known.possible_gbps, known.rate_gbps);
    }
    known.possible_gbps = std::max(known.possible_gbps, told.possible_gbps);
    if (!known.is_seen || known.rate_gbps == 0 || told.rate_gbps < known.rate_gbps) {
      known.rate_gbps = told.rate_gbps;
    }
  }

  // The other cables that are listed on this end's port, each with which of its ends is there.
  std::vector<std::pair<Index, bool>> rivals(const TopologyMerge::End& end) const {
    const std::vector<Index>& cables = merged_.vertices[end.vertex].cables;
    const auto is_earlier = [&](Index index) { return merged_.cables[index].file != index_; };
    const bool has_one_port =
        merged_.is_nic(end.vertex) && std::ranges::count_if(cables, is_earlier) == 1;
    std::vector<std::pair<Index, bool>> found;
    if (cables.size() > kMaxPorts) return found;
    for (const Index index : cables) {
      const TopologyMerge::Cable& known = merged_.cables[index];
      // LLDP may show several neighbours on one port.
      if (is_seen_ && known.last_file == index_) continue;
      for (const TopologyMerge::End* own : {&known.a, &known.b}) {
        if (own->vertex != end.vertex) continue;
        const bool same_port = !end.key.empty() && own->key == end.key;
        if (same_port ||
            (has_one_port && is_earlier(index) && agreement(*own, end) != kContradicts)) {
          found.emplace_back(index, own == &known.a);
        }
      }
    }
    return found;
  }

  // An observed cable replaces a declared one. If both are declared or both observed, both stay.
  bool displace(const TopologyMerge::Cable& told) {
    const bool a_first = !merged_.is_nic(told.a.vertex);
    bool reported = false;
    for (const bool at_a : {a_first, !a_first}) {
      const TopologyMerge::End& end = at_a ? told.a : told.b;
      for (const auto& [index, known_at_a] : rivals(end)) {
        TopologyMerge::Cable& known = merged_.cables[index];
        const bool replaces = is_seen_ && !known.is_seen;
        known.is_removed = known.is_removed || replaces;
        if (std::exchange(reported, true)) continue;
        Difference difference{replaces ? Kind::miscabled : Kind::conflicting, merged_.label(end),
                              merged_.label(known_at_a ? known.b : known.a),
                              merged_.label(at_a ? told.b : told.a)};
        const std::string& other = merged_.files[known.is_seen ? known.last_file : known.file].file;
        difference.text = fmt::format(
            fmt::runtime(replaces ? "Miscabled: {} leads to {} ({}), not to {} as {} declares."
                                  : "Conflicting: {} leads to {} in {} and to {} in {}."),
            difference.at, difference.seen, merged_.files[index_].file, difference.declared, other);
        merged_.differences.push_back(std::move(difference));
      }
    }
    return reported;
  }

  // A cable between two undeclared devices, or a host's to another network, contradicts nothing.
  void note_if_undeclared(const TopologyMerge::Cable& cable) {
    if (uncounted_.contains(std::minmax(cable.a.vertex, cable.b.vertex))) return;
    for (const auto& [near, far] : {std::pair{&cable.a, &cable.b}, {&cable.b, &cable.a}}) {
      if (merged_.is_nic(near->vertex) || !has_declared_cable(near->vertex)) continue;
      if (merged_.is_nic(far->vertex) &&
          merged_.hosts_without_nics.contains(merged_.vertices[far->vertex].device)) {
        continue;
      }
      Difference difference{Kind::undeclared, merged_.label(*near), "", merged_.label(*far)};
      difference.text = fmt::format("Undeclared: {} leads to {} ({}), which no file declares.",
                                    difference.at, difference.seen, merged_.files[index_].file);
      merged_.differences.push_back(std::move(difference));
      return;
    }
  }

  bool has_declared_cable(NodeId vertex) const {
    const std::vector<Index>& cables = merged_.vertices[vertex].cables;
    return !cables.empty() &&
           merged_.files[merged_.cables[cables.front()].file].basis < Cabling::Basis::seen;
  }

  TopologyMerge& merged_;
  Index index_;
  bool is_seen_;
  std::set<std::pair<NodeId, NodeId>> uncounted_;  // declared as joined, by any number of cables
};

void note_missing(TopologyMerge& merged, Index index, NodeId vertex, const std::string& why) {
  TopologyMerge::Cable& cable = merged.cables[index];
  if (cable.is_seen || cable.is_removed || std::exchange(cable.is_missed, true)) return;
  Difference difference{Kind::missing, merged.label(cable.at(vertex)),
                        merged.label(cable.beyond(vertex))};
  difference.text = fmt::format("Missing: {} should lead to {} ({}), but {}.", difference.at,
                                difference.declared, merged.files[cable.file].file, why);
  merged.differences.push_back(std::move(difference));
}

// LLDP shows only neighbours that run it, which a host may not, and only on Ethernet ports.
void find_unseen(TopologyMerge& merged, Index file, Index device, Cabling::Survey survey) {
  std::set<std::string> schemes{""};
  for (const NodeId vertex : merged.vertices_of[device]) {
    for (const Index index : merged.vertices[vertex].cables) {
      const TopologyMerge::Cable& cable = merged.cables[index];
      if (cable.is_seen) schemes.insert(cable.at(vertex).key.scheme);
    }
  }
  for (const NodeId vertex : merged.vertices_of[device]) {
    for (const Index index : merged.vertices[vertex].cables) {
      const TopologyMerge::Cable& cable = merged.cables[index];
      const std::string& scheme = cable.at(vertex).key.scheme;
      const bool would_show =
          schemes.contains(scheme) && (!scheme.empty() || !merged.is_nic(vertex)) &&
          (survey == Cabling::Survey::complete || !merged.is_nic(cable.beyond(vertex).vertex));
      if (would_show) {
        note_missing(merged, index, vertex, merged.files[file].file + " shows no such cable");
      }
    }
  }
}

}  // namespace

void add_cables(TopologyMerge& merged, Index file,
                std::span<const std::pair<NodeId, NodeId>> ends) {
  CableMerger(merged, file).add(ends);
}

void find_missing(TopologyMerge& merged, Index file) {
  const Cabling& seen = merged.files[file];
  const std::vector<Index>& ids = merged.devices.of[file];
  for (const Cabling::End& down : seen.down_ports) {
    const NodeId vertex = merged.switch_of(ids[down.device], file);
    const PortKey key(down.port);
    for (const Index index : merged.vertices[vertex].cables) {
      if (merged.cables[index].at(vertex).key != key) continue;
      note_missing(merged, index, vertex, "that port is down in " + seen.file);
    }
  }
  for (Index i = 0; i < ids.size(); ++i) {
    const Cabling::Survey survey = seen.devices[i].survey;
    if (survey != Cabling::Survey::partial) find_unseen(merged, file, ids[i], survey);
  }
}

}  // namespace graylink
