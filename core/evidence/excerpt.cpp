#include "core/evidence/excerpt.hpp"

#include <algorithm>
#include <array>
#include <numeric>

namespace graylink {
namespace {

std::array<NodeId, 2> leaves_of(const FlowTable& table, const Flow& flow) {
  const auto leaf_of = [&](NodeId nic) {
    const std::span<const LinkId> links = table.fabric->links_from(nic);
    return links.empty() ? nic : table.router->head(links.front());
  };
  return {leaf_of(flow.src), leaf_of(flow.dst)};
}

}  // namespace

std::vector<uint32_t> flows_around(const Window& window, std::span<const uint32_t> troubled,
                                   size_t enough) {
  const FlowTable& table = window.table();
  std::vector<size_t> ends(table.fabric->nodes().size());
  std::vector<double> trouble(ends.size());
  for (const Flow& flow : table.flows) {
    for (const NodeId leaf : leaves_of(table, flow)) ++ends[leaf];
  }
  for (const uint32_t id : troubled) {
    for (const NodeId leaf : leaves_of(table, table.flows[id]))
      trouble[leaf] += 1 / static_cast<double>(ends[leaf]);
  }
  std::vector<NodeId> order(ends.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](NodeId leaf) { return trouble[leaf]; });

  std::vector<bool> is_chosen(ends.size());
  size_t taken = 0;
  for (const NodeId leaf : order) {
    is_chosen[leaf] = taken < enough || table.flows.size() <= enough;
    taken += ends[leaf];
  }
  std::vector<uint32_t> flows;
  for (uint32_t id = 0; id < table.flows.size(); ++id) {
    const auto [first, last] = leaves_of(table, table.flows[id]);
    if ((is_chosen[first] || is_chosen[last]) && !std::ranges::all_of(window[id], &Tally::empty))
      flows.push_back(id);
  }
  return flows;
}

FlowTable excerpt_of(const FlowTable& whole, std::span<const uint32_t> flows, Traces traces) {
  FlowTable part{.fabric = whole.fabric,
                 .router = std::make_unique<Router>(*whole.fabric),
                 .hosts = whole.hosts,
                 .host_of = whole.host_of};
  for (Host& host : part.hosts) host.probes = host.answers = false;

  // Only a group of one link has the same id in every router.
  const auto reroute = [&](Route& route, NodeId from, NodeId to) {
    const auto is_wide = [&](GroupId group) { return group >= whole.fabric->link_count(); };
    if (route.empty() || (traces == Traces::hold && std::ranges::none_of(route, is_wide))) return;
    route.clear();
    if (const auto untraced = part.router->route(from, to)) route = *untraced;
  };
  std::vector<uint32_t> moved_to(whole.flows.size(), kNone);
  for (const uint32_t id : flows) {
    moved_to[id] = static_cast<uint32_t>(part.flows.size());
    Flow& flow = part.flows.emplace_back(whole.flows[id]);
    reroute(flow.forward, flow.src, flow.dst);
    reroute(flow.back, flow.dst, flow.src);
  }
  for (const uint32_t id : whole.places) part.places.push_back(id == kNone ? kNone : moved_to[id]);
  return part;
}

}  // namespace graylink
