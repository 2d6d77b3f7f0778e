// Merges a file's cables with those of earlier files, and words the differences.
#include <algorithm>
#include <set>
#include <utility>

#include <fmt/core.h>

#include "core/topology/merge/draft.hpp"

namespace graylink {
namespace {

using Index = Draft::Index;
using Kind = Difference::Kind;

// How far two accounts of one end agree. A cable's two ends are added up.
constexpr int kContradicts = -100;
constexpr int kIncomparable = -10;  // swp1 and Ethernet0 may be one port
constexpr int kUnstated = 0;
constexpr int kSame = 1;

class CableMerger {
 public:
  CableMerger(Draft& draft, Index file)
      : draft_(draft), index_(file), is_seen_(draft.files[file].basis == Cabling::Basis::seen) {}

  void add(std::span<const std::pair<NodeId, NodeId>> ends) {
    std::vector<Draft::Cable> unmatched;
    for (size_t i = 0; i < ends.size(); ++i) {
      const auto [a, b] = ends[i];
      if (a == kNoIndex || b == kNoIndex) continue;
      const Cabling::Cable& told = draft_.files[index_].cables[i];
      Draft::Cable cable{{a, told.a.port, told.a.address},
                         {b, told.b.port, told.b.address},
                         told.rate_gbps,
                         told.possible_gbps,
                         index_,
                         index_,
                         is_seen_};
      if (a == b && (cable.a.key == cable.b.key || draft_.is_nic(a))) continue;  // not a cable
      if (!confirm(cable, kUnstated)) unmatched.push_back(std::move(cable));
    }
    // Only now is it known which of the earlier cables this file leaves unconfirmed.
    for (Draft::Cable& cable : unmatched) {
      if (confirm(cable, kUnstated) || confirm(cable, 2 * kIncomparable)) continue;
      const bool at_odds = displace(cable);
      if (is_seen_ && !at_odds) note_if_undeclared(cable);
      draft_.add_cable(std::move(cable));
    }
  }

 private:
  int agreement(const Draft::End& known, const Draft::End& told) const {
    if (known.vertex != told.vertex) return kContradicts;
    if (!known.address.empty() && !told.address.empty() && known.address != told.address) {
      return kContradicts;
    }
    if (known.key.empty() || told.key.empty()) return kUnstated;
    if (known.key == told.key) return kSame;
    if (known.key.scheme == told.key.scheme) return kContradicts;
    return draft_.is_nic(known.vertex) ? kUnstated : kIncomparable;
  }

  // Adds to the known cable that agrees best with this one, if any agrees at least so well.
  bool confirm(const Draft::Cable& told, int least) {
    Draft::Cable* best = nullptr;
    bool reversed = false;
    int best_score = least - 1;
    for (const Index index : draft_.cables_between(told.a.vertex, told.b.vertex)) {
      Draft::Cable& known = draft_.cables[index];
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

  // Counters and traces use the name that the switch itself gives a port.
  void fill_in(Draft::End& known, const Draft::End& told) const {
    const bool is_opaque = told.key.scheme.empty() || told.key.scheme == "mac";
    const bool is_better = is_seen_ && !is_opaque && !draft_.is_nic(told.vertex);
    if (known.port.empty() || is_better) {
      known.port = told.port;
      known.key = told.key;
    }
    if (known.address.empty()) known.address = told.address;
  }

  // A declared rate is one that the cable should be able to run at.
  void merge_rates(Draft::Cable& known, const Draft::Cable& told) const {
    if (told.rate_gbps == 0 || (known.rate_gbps > 0 && !is_seen_)) return;
    if (!known.is_seen && known.rate_gbps > told.rate_gbps) {
      known.possible_gbps = std::max(known.possible_gbps, known.rate_gbps);
    }
    known.possible_gbps = std::max(known.possible_gbps, told.possible_gbps);
    if (!known.is_seen || known.rate_gbps == 0 || told.rate_gbps < known.rate_gbps) {
      known.rate_gbps = told.rate_gbps;
    }
  }

  // The other cables that are said to be in this end's socket, with that end of each first.
  std::vector<std::pair<Index, bool>> rivals(const Draft::End& end) const {
    const std::vector<Index>& cables = draft_.vertices[end.vertex].cables;
    const auto is_earlier = [&](Index index) { return draft_.cables[index].file != index_; };
    const bool has_one_socket =
        draft_.is_nic(end.vertex) && std::ranges::count_if(cables, is_earlier) == 1;
    std::vector<std::pair<Index, bool>> found;
    if (cables.size() > kMaxPorts) return found;
    for (const Index index : cables) {
      const Draft::Cable& known = draft_.cables[index];
      // LLDP may show several neighbours on one port.
      if (is_seen_ && known.last_file == index_) continue;
      for (const Draft::End* own : {&known.a, &known.b}) {
        if (own->vertex != end.vertex) continue;
        const bool same_port = !end.key.empty() && own->key == end.key;
        if (same_port ||
            (has_one_socket && is_earlier(index) && agreement(*own, end) != kContradicts)) {
          found.emplace_back(index, own == &known.a);
        }
      }
    }
    return found;
  }

  // What was seen replaces what was declared. Of two declarations or two sightings, both stay.
  bool displace(const Draft::Cable& told) {
    const bool a_first = !draft_.is_nic(told.a.vertex);
    bool reported = false;
    for (const bool at_a : {a_first, !a_first}) {
      const Draft::End& end = at_a ? told.a : told.b;
      for (const auto& [index, known_at_a] : rivals(end)) {
        Draft::Cable& known = draft_.cables[index];
        const bool replaces = is_seen_ && !known.is_seen;
        known.is_removed = known.is_removed || replaces;
        if (std::exchange(reported, true)) continue;
        Difference difference{replaces ? Kind::miscabled : Kind::conflicting, draft_.label(end),
                              draft_.label(known_at_a ? known.b : known.a),
                              draft_.label(at_a ? told.b : told.a)};
        const std::string& other = draft_.files[known.is_seen ? known.last_file : known.file].file;
        difference.text = fmt::format(
            fmt::runtime(replaces ? "Miscabled: {} leads to {} ({}), not to {} as {} declares."
                                  : "Conflicting: {} leads to {} in {} and to {} in {}."),
            difference.at, difference.seen, draft_.files[index_].file, difference.declared, other);
        draft_.differences.push_back(std::move(difference));
      }
    }
    return reported;
  }

  // A cable between two undeclared devices, or a host's to another network, contradicts nothing.
  void note_if_undeclared(const Draft::Cable& cable) {
    if (uncounted_.contains(std::minmax(cable.a.vertex, cable.b.vertex))) return;
    for (const auto& [near, far] : {std::pair{&cable.a, &cable.b}, {&cable.b, &cable.a}}) {
      if (draft_.is_nic(near->vertex) || !has_declared_cable(near->vertex)) continue;
      if (draft_.is_nic(far->vertex) &&
          draft_.hosts_without_nics.contains(draft_.vertices[far->vertex].device)) {
        continue;
      }
      Difference difference{Kind::undeclared, draft_.label(*near), "", draft_.label(*far)};
      difference.text = fmt::format("Undeclared: {} leads to {} ({}), which no file declares.",
                                    difference.at, difference.seen, draft_.files[index_].file);
      draft_.differences.push_back(std::move(difference));
      return;
    }
  }

  bool has_declared_cable(NodeId vertex) const {
    const std::vector<Index>& cables = draft_.vertices[vertex].cables;
    return !cables.empty() &&
           draft_.files[draft_.cables[cables.front()].file].basis < Cabling::Basis::seen;
  }

  Draft& draft_;
  Index index_;
  bool is_seen_;
  std::set<std::pair<NodeId, NodeId>> uncounted_;  // declared as joined, by any number of cables
};

void note_missing(Draft& draft, Index index, NodeId vertex, const std::string& why) {
  Draft::Cable& cable = draft.cables[index];
  if (cable.is_seen || cable.is_removed || std::exchange(cable.is_missed, true)) return;
  Difference difference{Kind::missing, draft.label(cable.at(vertex)),
                        draft.label(cable.beyond(vertex))};
  difference.text = fmt::format("Missing: {} should lead to {} ({}), but {}.", difference.at,
                                difference.declared, draft.files[cable.file].file, why);
  draft.differences.push_back(std::move(difference));
}

// LLDP shows only neighbours that speak it, which a host may not, and only on Ethernet ports.
void find_unseen(Draft& draft, Index file, Index device, Cabling::Survey survey) {
  std::set<std::string> schemes{""};
  for (const NodeId vertex : draft.vertices_of[device]) {
    for (const Index index : draft.vertices[vertex].cables) {
      const Draft::Cable& cable = draft.cables[index];
      if (cable.is_seen) schemes.insert(cable.at(vertex).key.scheme);
    }
  }
  for (const NodeId vertex : draft.vertices_of[device]) {
    for (const Index index : draft.vertices[vertex].cables) {
      const Draft::Cable& cable = draft.cables[index];
      const std::string& scheme = cable.at(vertex).key.scheme;
      const bool would_show =
          schemes.contains(scheme) && (!scheme.empty() || !draft.is_nic(vertex)) &&
          (survey == Cabling::Survey::complete || !draft.is_nic(cable.beyond(vertex).vertex));
      if (would_show) {
        note_missing(draft, index, vertex, draft.files[file].file + " shows no such cable");
      }
    }
  }
}

}  // namespace

void add_cables(Draft& draft, Index file, std::span<const std::pair<NodeId, NodeId>> ends) {
  CableMerger(draft, file).add(ends);
}

void find_missing(Draft& draft, Index file) {
  const Cabling& seen = draft.files[file];
  const std::vector<Index>& ids = draft.devices.of[file];
  for (const Cabling::End& down : seen.down_ports) {
    const NodeId vertex = draft.switch_of(ids[down.device], file);
    const PortKey key(down.port);
    for (const Index index : draft.vertices[vertex].cables) {
      if (draft.cables[index].at(vertex).key != key) continue;
      note_missing(draft, index, vertex, "that port is down in " + seen.file);
    }
  }
  for (Index i = 0; i < ids.size(); ++i) {
    const Cabling::Survey survey = seen.devices[i].survey;
    if (survey != Cabling::Survey::partial) find_unseen(draft, file, ids[i], survey);
  }
}

}  // namespace graylink
