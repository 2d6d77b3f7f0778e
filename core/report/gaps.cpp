#include "core/report/gaps.hpp"

#include <algorithm>
#include <map>

#include <fmt/core.h>

#include "core/evidence/parameters.hpp"
#include "core/topology/discovery.hpp"
#include "core/topology/rails.hpp"
#include "core/util/text.hpp"

namespace graylink {
namespace {

// In a Clos fabric the shortest paths to one NIC take every cable. A mesh needs a few more.
constexpr size_t kDestinations = 4;

bool has_traffic(const Window& whole, size_t flow) {
  return !whole.table().flows[flow].is_timeout() &&
         !std::ranges::all_of(whole[flow], &Tally::empty);
}

std::vector<NodeId> nics_that_took_part(const Window& whole, const Ports& ports) {
  const FlowTable& table = whole.table();
  std::vector<bool> took_part(table.fabric->nodes().size());
  for (size_t id = 0; id < table.flows.size(); ++id) {
    if (has_traffic(whole, id))
      took_part[table.flows[id].src] = took_part[table.flows[id].dst] = true;
  }
  for (const PortView& port : ports.all()) {
    if (port.is_nic() && port.whole[Count::tx_packets] + port.whole[Count::rx_packets] >=
                             2 * kParams.loss.packets_to_observe)
      took_part[port.node] = true;
  }
  std::vector<NodeId> nics;
  for (NodeId node = 0; node < took_part.size(); ++node) {
    if (took_part[node]) nics.push_back(node);
  }
  return nics;
}

// Marks both directions of the cables on the shortest paths from these NICs to one.
void mark_paths(const FlowTable& table, std::vector<NodeId> from, NodeId to,
                std::vector<bool>& is_usable) {
  Router& router = *table.router;
  std::vector<bool> is_reached(table.fabric->nodes().size());
  while (!from.empty()) {
    const NodeId node = from.back();
    from.pop_back();
    const uint8_t left = router.distance(node, to);
    for (const LinkId link : table.fabric->links_from(node)) {
      const NodeId next = router.head(link);
      if ((router.is_nic(next) && next != to) || router.distance(next, to) + 1 != left) continue;
      is_usable[link] = is_usable[reverse(link)] = true;
      if (!is_reached[next]) from.push_back(next);
      is_reached[next] = true;
    }
  }
}

std::vector<bool> links_between(const Window& whole, std::span<const NodeId> nics) {
  const FlowTable& table = whole.table();
  std::vector<NicPair> reached;
  for (size_t id = 0; id < table.flows.size(); ++id) {
    const auto delivers = [](const Tally& it) { return it.timed > 0 || it.lost < it.sent; };
    if (std::ranges::any_of(whole[id], delivers))
      reached.emplace_back(table.flows[id].src, table.flows[id].dst);
  }
  const Rails rails(*table.fabric, reached);
  std::map<uint32_t, std::vector<NodeId>> by_rail;
  for (const NodeId nic : nics) by_rail[rails.rail_of(nic)].push_back(nic);

  std::vector<bool> is_usable(table.fabric->link_count());
  for (auto& [rail, left] : by_rail) {
    while (!left.empty()) {
      const auto joined = std::ranges::stable_partition(left, [&, to = left.back()](NodeId nic) {
        return nic != to && table.router->distance(nic, to) == Router::kUnreachable;
      });
      for (size_t i = 0; i < joined.size(); i += 1 + joined.size() / kDestinations)
        mark_paths(table, {joined.begin(), joined.end()}, joined.begin()[static_cast<ptrdiff_t>(i)],
                   is_usable);
      left.erase(joined.begin(), joined.end());
    }
  }
  return is_usable;
}

// A hub's jobs and mirror ports also see hosts that are no part of its fabric.
std::string flow_without_cables(const Window& whole) {
  const Evidence& evidence = whole.evidence();
  for (size_t id = 0; id < whole.table().places.size(); ++id) {
    const Evidence::Flow& flow = evidence.flows()[id];
    const bool counts = !evidence.is_live() || (flow.key.kind == Observation::Kind::probe &&
                                                flow.last_arrival >= whole.span().begin);
    if (whole.table().places[id] != kNone || !flow.delivered || !counts) continue;
    return fmt::format("{} reached {}, and no known cables join them",
                       evidence.names()[flow.key.src], evidence.names()[flow.key.dst]);
  }
  return "";
}

std::string too_little(const std::string& what) {
  return "there is too little evidence, as " + what;
}

}  // namespace

std::string gap_in_coverage(const Window& whole, const Ports& ports,
                            const std::vector<bool>& is_observed) {
  const FlowTable& table = whole.table();
  if (const std::string flow = flow_without_cables(whole); !flow.empty()) return too_little(flow);
  bool has_flows = false;
  for (size_t id = 0; id < table.flows.size() && !has_flows; ++id)
    has_flows = has_traffic(whole, id);
  if (!has_flows && whole.evidence().is_of_check()) return too_little("no probe was measured");
  const auto observed = std::ranges::count(is_observed, true);
  if (observed == 0) {
    return too_little(
        has_flows ? fmt::format("no link has carried {} packets", kParams.loss.packets_to_observe)
                  : "no traffic was measured");
  }

  const std::vector<NodeId> nics = nics_that_took_part(whole, ports);
  std::vector<std::string> unseen;
  for (const NodeId nic : nics) {
    const auto is_seen = [&](LinkId link) {
      return is_observed[link] || is_observed[reverse(link)];
    };
    if (std::ranges::none_of(table.fabric->links_from(nic), is_seen))
      unseen.push_back(table.fabric->node(nic).name);
  }
  if (!unseen.empty()) {
    return too_little(fmt::format("{} of the {} that took part went unobserved ({})",
                                  format_count(unseen.size()), count_of(nics.size(), "NIC"),
                                  list_some(unseen, 3)));
  }

  // Each NIC's own cable is among the links, so a few unobserved ones cannot matter.
  const double spare = 1 - kParams.min_observed_share;
  if (static_cast<double>(std::ssize(is_observed) - observed) <=
      spare * static_cast<double>(nics.size()))
    return "";
  // Switches' counters alone vouch for the fabric of all the NICs.
  const std::vector<bool> is_usable =
      nics.size() < 2 ? std::vector<bool>(is_observed.size(), true) : links_between(whole, nics);
  size_t usable = 0;
  size_t seen = 0;
  for (LinkId link = 0; link < is_usable.size(); ++link) {
    usable += is_usable[link] ? 1 : 0;
    seen += is_usable[link] && is_observed[link] ? 1 : 0;
  }
  if (static_cast<double>(seen) >= kParams.min_observed_share * static_cast<double>(usable))
    return "";
  return too_little(fmt::format("only {} of the {} between the NICs were observed",
                                format_count(seen), count_of(usable, "link")));
}

}  // namespace graylink
