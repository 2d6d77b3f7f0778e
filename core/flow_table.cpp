#include "core/flow_table.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include <absl/container/flat_hash_set.h>

#include "core/discovery.hpp"
#include "core/error.hpp"
#include "core/text.hpp"

namespace graylink {
namespace {

using PathId = Evidence::PathId;
using FlowKey = Evidence::FlowKey;
constexpr PathId kNoPath = Evidence::kNoPath;
constexpr uint32_t kEmptyRoute = 0;

NicPair unordered(NodeId a, NodeId b) {
  return {std::min(a, b), std::max(a, b)};
}

bool has_counts(const Sums& tally) {
  return tally.sent > 0 || !tally.rtt.empty();
}

class Placer {
 public:
  Placer(const Evidence& evidence, const Topology& declared) : evidence_(evidence) {
    table_.fabric = declared.nodes().empty() ? evidence.recorded_topology() : declared;
    table_.routes.emplace_back();  // kEmptyRoute
    is_declared_ = table_.fabric.link_count() > 0;
  }

  FlowTable place() && {
    resolve_names();
    collect_paths();
    find_reachable_pairs();
    if (!is_declared_) discover_fabric();
    router_.emplace(table_.fabric);
    for (const Evidence::Flow& flow : evidence_.flows()) {
      if (has_counts(flow.tally)) place_flow(flow);
    }
    find_isolated_nics();
    write_notes();
    return std::move(table_);
  }

 private:
  void resolve_names() {
    Topology& fabric = table_.fabric;
    absl::flat_hash_map<std::string, NodeId> introduced;
    absl::flat_hash_set<NodeId> claimed;
    for (const auto& [name, nic] : evidence_.nics()) {
      if (introduced.contains(name_key(name))) continue;
      auto id = fabric.find(name);
      if (!id) {
        id = fabric.match(nic);
        if (id && claimed.contains(*id)) id.reset();  // a host with more NICs than are declared
      }
      if (!id) {
        id = fabric.add_node(
            {.name = name, .host = nic.host, .guid = nic.guid, .addresses = {nic.ip}});
      }
      claimed.insert(*id);
      introduced.try_emplace(name_key(name), *id);
      if (!nic.ip.empty()) introduced.try_emplace(name_key(nic.ip), *id);
    }
    for (const std::string& name : evidence_.names()) {
      const auto known = introduced.find(name_key(name));
      auto id = known != introduced.end() ? known->second : fabric.find(name);
      if (!id) id = fabric.match({.host = name});  // a host with one NIC
      if (!id) id = fabric.add_node({.name = name, .host = name.substr(0, name.find('/'))});
      if (!fabric.node(*id).is_nic()) {
        throw Error("{} is a switch, but a flow starts or ends there; give NICs as src and dst",
                    quote(name));
      }
      nodes_.push_back(*id);
    }
  }

  // Remembers the path of each 5-tuple: the last one told, unless an earlier one says more.
  void collect_paths() {
    const auto silent_hops = [&](PathId id) {
      return std::ranges::count_if(evidence_.paths()[id],
                                   [](const Hop& hop) { return hop.name.empty(); });
    };
    const auto tell = [&](NodeId src, NodeId dst, int32_t sport, PathId path) {
      if (path == kNoPath) return;
      traces_.push_back({src, &evidence_.paths()[path], dst});
      PathId& told = told_paths_.try_emplace({src, dst, sport}, path).first->second;
      if (silent_hops(path) <= silent_hops(told)) told = path;
    };
    for (const auto& [key, tally] : evidence_.flows()) {
      // A measurement without a port is one flow of many between its NICs, and speaks for no other.
      const bool measured = has_counts(tally);
      const auto port = [&](int32_t sport) {
        return measured && sport == Evidence::kAbsent ? kUnshared : sport;
      };
      tell(nodes_[key.src], nodes_[key.dst], port(key.sport), key.path);
      tell(nodes_[key.dst], nodes_[key.src], port(key.return_sport), key.return_path);
    }
  }

  void find_reachable_pairs() {
    for (const auto& [key, tally] : evidence_.flows()) {
      if (tally.lost < tally.sent || !tally.rtt.empty()) {
        reachable_.insert(unordered(nodes_[key.src], nodes_[key.dst]));
      }
    }
  }

  void discover_fabric() {
    discover(traces_, table_.fabric);
    if (table_.fabric.link_count() > 0) return;
    if (join_untraced(reachable_, table_.fabric)) {
      table_.notes.push_back(fmt::format(
          "No switch answered a trace and there is no topology, so {} stands for everything "
          "between the NICs; give a topology to see inside it.",
          kUnmappedNetwork));
    }
  }

  // A record's own path wins, unless the told one only fills in its silent hops.
  PathId path_of(NodeId from, NodeId to, int32_t sport, PathId own) const {
    const auto told = told_paths_.find({from, to, sport});
    if (told == told_paths_.end() || told->second == own) return own;
    const auto fills_in = [](const Hop& mine, const Hop& other) {
      return mine.name.empty() || mine == other;
    };
    const std::vector<Path>& paths = evidence_.paths();
    return own == kNoPath || std::ranges::equal(paths[own], paths[told->second], fills_in)
               ? told->second
               : own;
  }

  std::optional<Route> find_route(NodeId from, NodeId to, PathId path_id) {
    if (path_id == kNoPath) return router_->route(from, to);
    const Path& path = evidence_.paths()[path_id];
    const std::vector<Waypoint> hops = waypoints(table_.fabric, path);
    for (size_t i = 0; i < hops.size(); ++i) {
      if (!hops[i].node && !path[i].name.empty()) unknown_hops_.insert(path[i].name);
    }
    if (auto traced = router_->route(from, hops, to)) return traced;
    // Without a topology, the gap is a link that no trace has shown. Guessing another way round
    // would charge its faults to healthy links.
    const bool names_a_hop =
        std::ranges::any_of(path, [](const Hop& h) { return !h.name.empty(); });
    if (!is_declared_ && names_a_hop) return std::nullopt;
    auto untraced = router_->route(from, to);
    // A path that names nothing is no conflict: bridges do not answer traces.
    if (untraced && names_a_hop) ++contradicted_paths_;
    return untraced;
  }

  std::optional<uint32_t> route_id(NodeId from, NodeId to, PathId path) {
    const auto [entry, is_new] = route_ids_.try_emplace({from, to, path});
    if (!is_new) return entry->second;
    if (auto route = find_route(from, to, path)) {
      entry->second = table_.routes.size();
      Crossings& crossings = table_.routes.emplace_back();
      for (uint8_t stage = 0; const FanId fan : *route) {
        for (const LinkId link : router_->fans().links(fan)) {
          crossings.push_back({link, router_->fans().share(fan), stage});
        }
        ++stage;
      }
    }
    return entry->second;
  }

  void place_flow(const Evidence::Flow& raw) {
    FlowKey key = raw.key;
    const NodeId src = key.src = nodes_[key.src];
    const NodeId dst = key.dst = nodes_[key.dst];
    key.path = path_of(src, dst, key.sport, key.path);
    key.return_path = path_of(dst, src, key.return_sport, key.return_path);
    const bool round_trip = key.kind == Observation::Kind::probe || !raw.tally.rtt.empty();
    const auto forward = route_id(src, dst, key.path);
    const auto back = round_trip ? route_id(dst, src, key.return_path) : kEmptyRoute;

    // Silence is loss only where a topology or a trace says that there is a way.
    const bool has_a_way = forward && back && (is_declared_ || key.path != kNoPath);
    if (!has_a_way && !reachable_.contains(unordered(src, dst))) {
      unreachable_.insert(unordered(src, dst));
      return;
    }
    if (!forward || !back) {
      unplaced_.insert({src, dst});
      return;
    }

    const auto [entry, is_new] = flow_ids_.try_emplace(key, table_.flows.size());
    if (is_new) {
      crossings_ += table_.routes[*forward].size() + table_.routes[*back].size();
      if (crossings_ > FlowTable::kMaxCrossings) {
        throw Error(
            "the flows may cross more than {} links in all; trace their paths, or diagnose "
            "fewer hosts at once",
            format_count(FlowTable::kMaxCrossings));
      }
      // Flows without a port differ only by their paths.
      const bool has_port = key.sport != Evidence::kAbsent;
      const auto tuple = tuples_.try_emplace(
          {src, dst, has_port ? key.sport : key.flow_label, has_port ? kNoPath : key.path},
          tuples_.size());
      table_.flows.push_back({.kind = key.kind,
                              .src = src,
                              .dst = dst,
                              .tuple = tuple.first->second,
                              .size = key.size,
                              .tclass = key.tclass,
                              .forward = *forward,
                              .back = *back});
    }
    Flow& flow = table_.flows[entry->second];
    if (round_trip) flow.back = *back;
    flow.tally.add(raw.tally);
  }

  // A rail that joins no other is normal. A NIC that reaches none of several hosts, which all
  // reach others, is not.
  void find_isolated_nics() {
    const Topology& fabric = table_.fabric;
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
    for (const auto& [nic, hosts] : hosts_tried) {
      if (hosts.size() >= 2 && !is_declared_) table_.isolated.push_back(nic);
    }
  }

  std::vector<std::string> labels(const std::set<NicPair>& pairs, std::string_view arrow) const {
    std::vector<std::string> out;
    out.reserve(pairs.size());
    for (const auto& [a, b] : pairs) {
      out.push_back(
          fmt::format("{} {} {}", table_.fabric.node(a).name, arrow, table_.fabric.node(b).name));
    }
    return out;
  }

  void write_notes() {
    std::vector<std::string>& notes = table_.notes;
    if (!unreachable_.empty()) {
      notes.push_back(fmt::format(
          "{} never reached each other ({}). That is normal between separate rails or networks, "
          "so it is not counted as loss; a topology that joins them would make it loss.",
          count_of(unreachable_.size(), "NIC pair"), list_some(labels(unreachable_, "↔"), 2)));
    }
    if (!unplaced_.empty()) {
      notes.push_back(fmt::format(
          "Flows of {} were left out because no known cables join them ({}); {}.",
          count_of(unplaced_.size(), "NIC pair"), list_some(labels(unplaced_, "→"), 2),
          is_declared_ ? "add the NICs and their links to the topology" : "give a topology"));
    }
    if (is_declared_ && !unknown_hops_.empty()) {
      notes.push_back(fmt::format(
          "Paths pass through {}, which the topology does not list, so those hops count as "
          "unknown; add each to its switch's name or \"addresses\".",
          list_some({unknown_hops_.begin(), unknown_hops_.end()}, 3)));
    }
    if (contradicted_paths_ > 0) {
      notes.push_back(fmt::format(
          "The topology has no cables for {}, treated as unknown; check that it is up to date.",
          count_of(contradicted_paths_, "traced path")));
    }
  }

  static constexpr int32_t kUnshared = -2;

  const Evidence& evidence_;
  FlowTable table_;
  std::optional<Router> router_;
  bool is_declared_ = false;
  std::vector<NodeId> nodes_;  // by the evidence's name
  std::vector<Trace> traces_;
  absl::flat_hash_map<std::tuple<NodeId, NodeId, int32_t>, PathId> told_paths_;
  absl::flat_hash_map<std::tuple<NodeId, NodeId, PathId>, std::optional<uint32_t>> route_ids_;
  absl::flat_hash_map<std::tuple<NodeId, NodeId, int32_t, PathId>, uint32_t> tuples_;
  absl::flat_hash_map<FlowKey, uint32_t> flow_ids_;
  std::set<NicPair> reachable_;
  std::set<NicPair> unreachable_;
  std::set<NicPair> unplaced_;
  std::set<std::string> unknown_hops_;
  size_t contradicted_paths_ = 0;
  size_t crossings_ = 0;
};

}  // namespace

uint32_t FlowTable::largest_size() const {
  return flows.empty() ? 0 : std::ranges::max_element(flows, {}, &Flow::size)->size;
}

FlowTable place_flows(const Evidence& evidence, const Topology& declared) {
  return Placer(evidence, declared).place();
}

}  // namespace graylink
