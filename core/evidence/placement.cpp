#include "core/evidence/placement.hpp"

#include <algorithm>
#include <set>
#include <tuple>

#include "core/evidence/forwarding.hpp"
#include "core/evidence/job_log.hpp"
#include "core/evidence/logs.hpp"
#include "core/evidence/naming.hpp"
#include "core/evidence/unresolved_flows.hpp"
#include "core/topology/discovery.hpp"
#include "core/topology/merge/reconcile.hpp"
#include "core/topology/ports.hpp"
#include "core/topology/rails.hpp"
#include "core/util/error.hpp"
#include "core/util/text.hpp"

namespace graylink {
namespace {

using PathId = Evidence::PathId;
using FlowKey = Evidence::FlowKey;
constexpr PathId kNoPath = Evidence::kNoPath;

Flow::Kind kind_of(const Evidence::FlowKey& key) {
  if (key.work_class == JobLog::kTimeoutOnly) return Flow::Kind::timeout;
  if (key.qpn != Evidence::kAbsent) return Flow::Kind::job;
  return key.kind == Observation::Kind::probe ? Flow::Kind::probe : Flow::Kind::passive;
}

// Paths are looked up by source port. Acknowledgements take the path of the peer's QP, whose port
// only the peer knows, so a QP's path is also kept under its number, apart from the ports.
int32_t by_qpn(int32_t qpn) {
  return Evidence::kAbsent - 1 - qpn;
}

// The NICs that introduced themselves or are only named, unless the topology has them all.
std::vector<NicRecord> named_nics(const Evidence& evidence, const Topology& declared) {
  std::vector<NicRecord> nics = evidence.nics();
  absl::flat_hash_set<std::string> introduced;
  for (const NicRecord& nic : nics)
    introduced.insert({name_key(nic.name), name_key(nic.identity.ip)});
  for (const std::string& name : evidence.names()) {
    const std::string key = name_key(name);
    if (!introduced.contains(key) && !evidence.logs().drift.aliases().contains(key))
      nics.push_back({name});
  }
  const bool lacks_one =
      std::ranges::any_of(nics, [&](const NicRecord& nic) { return !declared.find(nic.name); });
  return lacks_one ? nics : std::vector<NicRecord>{};
}

bool lists_bare_hosts(const Topology& declared) {
  for (NodeId node = 0; node < declared.nodes().size(); ++node) {
    if (stands_for_host(declared, node)) return true;
  }
  return false;
}

}  // namespace

class Placement::Impl {
 public:
  Impl(const Evidence& evidence, const Topology& given, Traces traces, bool reconciles)
      : evidence_(evidence),
        traces_(traces),
        tables_revision_(evidence.logs().drift.tables_revision()) {
    const Topology& declared = given.nodes().empty() ? evidence.recorded_topology() : given;
    auto fabric = std::make_shared<Topology>(with_nics(declared, named_nics(evidence, declared)));
    is_declared_ = fabric->link_count() > 0;
    // A file that lists hosts and not their NICs joins rails that may be apart.
    silence_is_loss_ = is_declared_ && !lists_bare_hosts(declared);
    naming_.catch_up(evidence, *fabric, fabric.get());
    for (const Evidence::Flow& flow : evidence.flows()) note_reach(flow);
    if (!is_declared_ || reconciles) add_what_traces_show(*fabric);
    table.router = std::make_unique<Router>(*fabric);
    table.fabric = std::move(fabric);
    forwarding_ = std::make_unique<Forwarding>(evidence.logs().drift, *table.fabric);
    if (traces == Traces::mislead) {
      fabric_notes_.emplace_back(
          "The known paths do not explain the measurements, as under adaptive routing or packet "
          "spraying, so every path is treated as unknown.");
    }
    list_hosts();
    place_news();
    first_misfits_ = unresolved_.misfits();
  }

  bool catch_up() {
    outgrown_ = outgrown_ || tables_revision_ != evidence_.logs().drift.tables_revision() ||
                !naming_.catch_up(evidence_, *table.fabric, nullptr);
    if (!outgrown_) place_news();
    return !outgrown_ && unresolved_.misfits() <= first_misfits_ + first_misfits_ / 4 &&
           (!guessed_from_ ||
            unresolved_.reachable().size() <= *guessed_from_ + *guessed_from_ / 4);
  }

  bool disagrees_with_traces() const {
    return is_declared_ && first_misfits_ > 0 && !evidence_.paths().empty();
  }

  FlowTable table;

 private:
  NicPair ends_of(const FlowKey& key) const { return {naming_.nic(key.src), naming_.nic(key.dst)}; }

  void note_reach(const Evidence::Flow& flow) {
    const auto [src, dst] = ends_of(flow.key);
    if (flow.delivered && unresolved_.reached(src, dst)) rails_.reset();
  }

  bool are_on_separate_rails(NodeId a, NodeId b) {
    if (!rails_) rails_.emplace(*table.fabric, unresolved_.reachable());
    return rails_->are_apart(a, b);
  }

  void add_what_traces_show(Topology& fabric) {
    std::vector<Path> paths(evidence_.paths().size());
    for (PathId id = 0; id < paths.size(); ++id) paths[id] = evidence_.path(id);
    std::vector<Trace> traces;
    for (const Evidence::Flow& flow : evidence_.flows()) {
      const auto [src, dst] = ends_of(flow.key);
      refuse_switches(fabric, flow.key);
      if (flow.key.path != kNoPath) traces.push_back({src, &paths[flow.key.path], dst});
      if (flow.key.return_path != kNoPath)
        traces.push_back({dst, &paths[flow.key.return_path], src});
    }
    if (is_declared_) {
      fabric_notes_ = as_notes(reconcile(fabric, traces));
      return;
    }
    discover(traces, fabric);
    if (fabric.link_count() > 0) return;

    guessed_from_ = unresolved_.reachable().size();
    bool unmapped =
        join_untraced({unresolved_.reachable().begin(), unresolved_.reachable().end()}, fabric);
    for (const NodeId node : naming_.port_owners()) {
      if (!fabric.node(node).is_nic() || !fabric.links_from(node).empty()) continue;
      fabric.add_cable({node}, {fabric.add_node({.kind = Node::Kind::network_switch,
                                                 .name = std::string(kUnmappedNetwork)})});
      unmapped = true;
    }
    if (!unmapped) return;
    fabric_notes_.push_back(
        fmt::format("No trace names a switch and there is no topology, so {} stands for everything "
                    "between the NICs; give a topology to see inside it.",
                    kUnmappedNetwork));
  }

  void refuse_switches(const Topology& fabric, const FlowKey& key) const {
    for (const Evidence::NameId name : {key.src, key.dst}) {
      if (fabric.node(naming_.nic(name)).is_nic() || evidence_.is_live()) continue;
      throw Error("{} is a switch, but a flow starts or ends there; give NICs as src and dst",
                  quote(evidence_.names()[name]));
    }
  }

  void list_hosts() {
    absl::flat_hash_map<std::string, uint32_t> ids;
    table.host_of.assign(table.fabric->nodes().size(), kNone);
    for (NodeId id = 0; id < table.host_of.size(); ++id) {
      const Node& node = table.fabric->node(id);
      if (!node.is_nic()) continue;
      const std::string& name = node.host.empty() ? node.name : node.host;
      const auto [entry, is_new] = ids.try_emplace(name_key(name), table.hosts.size());
      if (is_new) table.hosts.push_back({.name = name});
      table.hosts[entry->second].nics.push_back(id);
      table.host_of[id] = entry->second;
    }
  }

  void place_news() {
    for (size_t port = table.ports.size(); port < naming_.port_owners().size(); ++port)
      place_port(port);
    if (news_read_ == evidence_.news().size()) return;

    while (waypoints_.size() < evidence_.hops().size()) {
      const Hop& hop = evidence_.hops()[waypoints_.size()];
      waypoints_.push_back(waypoint(*table.fabric, hop));
      if (!waypoints_.back().node && !hop.name.empty()) unresolved_.unknown_hop(hop.name);
    }
    const std::span news = std::span(evidence_.news()).subspan(news_read_);
    news_read_ += news.size();
    table.places.resize(evidence_.flows().size(), kNone);
    is_open_.resize(evidence_.flows().size());
    bool paths_changed = false;
    for (const uint32_t id : news) {
      paths_changed = tell_paths(evidence_.flows()[id]) || paths_changed;
      note_reach(evidence_.flows()[id]);
    }
    for (uint32_t id = 0; id < is_open_.size(); ++id) {
      if (is_open_[id] && (paths_changed || table.places[id] == kNone)) place(id);
    }
    for (const uint32_t id : news) place(id);

    table.isolated =
        silence_is_loss_ ? std::vector<NodeId>{} : unresolved_.isolated_nics(*table.fabric);
    table.notes = fabric_notes_;
    unresolved_.write_notes(*table.fabric, is_declared_, table.notes);
    ++table.revision;
  }

  void place_port(size_t port) {
    const NodeId node = naming_.port_owners()[port];
    const std::span<const LinkId> links = table.fabric->links_from(node);
    const bool is_only = table.router->is_nic(node) && links.size() == 1;
    table.ports.push_back(
        {node, is_only ? reverse(links[0])
                       : link_into(*table.fabric, node, evidence_.ports()[port].state.port)});
  }

  size_t silent_hops(PathId id) const {
    return std::ranges::count_if(evidence_.paths()[id], [&](Evidence::HopId hop) {
      return evidence_.hops()[hop].name.empty();
    });
  }

  // Remembers the path of each 5-tuple: the last one told, unless an earlier one says more.
  bool tell_paths(const Evidence::Flow& flow) {
    const auto tell = [&](NodeId src, NodeId dst, int32_t sport, PathId path) {
      // A measurement without a port is one flow of many between its NICs, and speaks for no other.
      if (path == kNoPath || (flow.measured && sport == Evidence::kAbsent)) return false;
      const auto [told, is_new] = told_paths_.try_emplace({src, dst, sport}, path);
      if (is_new || told->second == path) return is_new;
      if (silent_hops(path) <= silent_hops(told->second)) told->second = path;
      return told->second == path;
    };
    const auto [src, dst] = ends_of(flow.key);
    const FlowKey& key = flow.key;
    bool is_news = tell(src, dst, key.sport, key.path);
    if (!flow.measured && kind_of(key) == Flow::Kind::job)
      is_news = tell(src, dst, by_qpn(key.qpn), key.path) || is_news;
    return tell(dst, src, key.return_sport, key.return_path) || is_news;
  }

  bool is_whole(PathId path) const { return path != kNoPath && silent_hops(path) == 0; }

  // A record's own path wins, unless the told one only fills in its silent hops.
  PathId path_of(NodeId from, NodeId to, int32_t sport, PathId own) const {
    if (is_whole(own)) return own;
    const auto told = told_paths_.find({from, to, sport});
    if (told == told_paths_.end()) return own;
    const auto fills_in = [&](Evidence::HopId mine, Evidence::HopId other) {
      return mine == other || evidence_.hops()[mine].name.empty();
    };
    const auto& paths = evidence_.paths();
    return own == kNoPath || std::ranges::equal(paths[own], paths[told->second], fills_in)
               ? told->second
               : own;
  }

  std::optional<Route> find_route(NodeId from, NodeId to, PathId path) {
    Router& router = *table.router;
    if (traces_ == Traces::mislead) return router.route(from, to);
    if (path == kNoPath) {
      auto forwarded = forwarding_->route(from, to);
      if (!forwarded && from != to && forwarding_->covers(to)) unresolved_.unrouted(from, to);
      return forwarded ? forwarded : router.route(from, to);
    }
    absl::InlinedVector<Waypoint, 8> hops;
    for (const Evidence::HopId hop : evidence_.paths()[path]) hops.push_back(waypoints_[hop]);
    if (auto traced = router.route(from, hops, to)) return traced;
    // A path that names nothing is no conflict: bridges do not answer traces.
    if (silent_hops(path) == hops.size()) return router.route(from, to);
    // Without a topology, the gap is a link that no trace has shown. Guessing another way round
    // would charge its faults to healthy links.
    auto untraced = is_declared_ ? router.route(from, to) : std::nullopt;
    if (untraced) unresolved_.contradicted(from, to, path);
    return untraced;
  }

  void place(uint32_t id) {
    const Evidence::Flow& raw = evidence_.flows()[id];
    if (!raw.measured) return;
    refuse_switches(*table.fabric, raw.key);
    const auto [src, dst] = ends_of(raw.key);
    FlowKey key = raw.key;
    key.src = src;
    key.dst = dst;
    key.path = path_of(src, dst, key.sport, key.path);
    key.return_path = path_of(
        dst, src, key.remote_qpn == Evidence::kAbsent ? key.return_sport : by_qpn(key.remote_qpn),
        key.return_path);
    const bool round_trip = kind_of(key) != Flow::Kind::passive || raw.timed;

    // The first size of each class shares the flow of its 5-tuple.
    const size_t size = size_class(raw.key.size);
    key.size = kNone;
    auto known = flow_ids_.find(key);
    if (known != flow_ids_.end() && table.flows[known->second].source[size] != kNone &&
        table.flows[known->second].bytes[size] != raw.key.size) {
      key.size = raw.key.size;
      known = flow_ids_.find(key);
    }
    const uint32_t place = known != flow_ids_.end() ? known->second : add_flow(key);
    table.places[id] = place;
    is_open_[id] =
        place == kNone || !is_whole(raw.key.path) || (round_trip && !is_whole(raw.key.return_path));
    if (place == kNone) return;

    Flow& flow = table.flows[place];
    flow.bytes[size] = raw.key.size;
    flow.source[size] = id;
    if (round_trip && !flow.round_trip) {
      const auto back = find_route(dst, src, key.return_path);
      flow.round_trip = back.has_value();
      flow.back = back.value_or(Route{});
    }
  }

  uint32_t add_flow(const FlowKey& key) {
    const NodeId src = key.src;
    const NodeId dst = key.dst;
    const Flow::Kind kind = kind_of(key);
    const bool round_trip = kind != Flow::Kind::passive;
    const bool joins_nics = table.router->is_nic(src) && table.router->is_nic(dst);
    const auto forward = joins_nics ? find_route(src, dst, key.path) : std::nullopt;
    std::optional<Route> back(std::in_place);
    if (round_trip && forward) back = find_route(dst, src, key.return_path);

    // Silence is loss only where a topology or a trace says that there is a way, and the NICs
    // that do reach each other do not say otherwise.
    const bool has_a_way =
        forward && back &&
        (silence_is_loss_ || key.path != kNoPath || (is_declared_ && kind == Flow::Kind::timeout));
    if (!unresolved_.can_reach(src, dst) && (!has_a_way || are_on_separate_rails(src, dst))) {
      // A job that timed out had expected to get through.
      if (kind != Flow::Kind::timeout) unresolved_.unreachable(src, dst);
      return kNone;
    }
    if (!forward || !back) {
      unresolved_.unplaced(src, dst);
      return kNone;
    }

    // Flows without a port differ only by their paths.
    const bool has_port = key.sport != Evidence::kAbsent;
    const int32_t label = key.qpn != Evidence::kAbsent ? by_qpn(key.qpn) : key.flow_label;
    const auto tuple = tuples_.try_emplace(
        {src, dst, has_port ? key.sport : label, has_port ? kNoPath : key.path}, tuples_.size());
    table.flows.push_back({.kind = kind,
                           .src = src,
                           .dst = dst,
                           .tuple = tuple.first->second,
                           .tclass = key.tclass,
                           .work_class = key.work_class,
                           .round_trip = round_trip,
                           .forward = *forward,
                           .back = *back});
    if (kind == Flow::Kind::probe) {
      table.hosts[table.host_of[src]].probes = true;
      table.hosts[table.host_of[dst]].answers = true;
    }
    return flow_ids_[key] = static_cast<uint32_t>(table.flows.size() - 1);
  }

  const Evidence& evidence_;
  Traces traces_;
  uint64_t tables_revision_;
  std::unique_ptr<Forwarding> forwarding_;
  std::optional<Rails> rails_;  // until another pair is reached
  bool is_declared_ = false;
  bool silence_is_loss_ = false;
  bool outgrown_ = false;
  size_t first_misfits_ = 0;
  std::optional<size_t> guessed_from_;  // the pairs that had met, if the cables are a guess
  Naming naming_;
  UnresolvedFlows unresolved_;
  std::vector<std::string> fabric_notes_;
  size_t news_read_ = 0;
  std::vector<Waypoint> waypoints_;  // by hop
  std::vector<bool> is_open_;        // by the evidence's flow: later news may move it
  absl::flat_hash_map<std::tuple<NodeId, NodeId, int32_t>, PathId> told_paths_;
  absl::flat_hash_map<std::tuple<NodeId, NodeId, int32_t, PathId>, uint32_t> tuples_;
  absl::flat_hash_map<FlowKey, uint32_t> flow_ids_;
};

Placement::Placement(const Evidence& evidence, const Topology& declared, Traces traces)
    : impl_(std::make_unique<Impl>(evidence, declared, traces, false)) {
  // Weighing every trace against the topology is slow, and only needed if some did not fit.
  if (impl_->disagrees_with_traces())
    impl_ = std::make_unique<Impl>(evidence, declared, traces, true);
}

Placement& Placement::operator=(Placement&&) noexcept = default;
Placement::~Placement() = default;

bool Placement::catch_up() {
  return impl_->catch_up();
}

const FlowTable& Placement::table() const {
  return impl_->table;
}

}  // namespace graylink
