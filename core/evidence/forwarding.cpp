#include "core/evidence/forwarding.hpp"

#include "core/topology/path.hpp"
#include "core/util/document.hpp"

namespace graylink {

Forwarding::Forwarding(const DriftLog& log, const Topology& fabric) : log_(log), fabric_(fabric) {
  for (LinkId link = 0; link < fabric.link_count() && !log.tables().empty(); ++link) {
    const Port& port = fabric.from(link);
    if (const auto number = Scanner(port.name).whole()) exits_[{port.node, *number}] = link;
  }
}

std::optional<Route> Forwarding::route(NodeId src, NodeId dst) const {
  if (!covers(dst) || src == dst || fabric_.links_from(src).size() != 1) return std::nullopt;
  const uint16_t lid = log_.lids().at(fabric_.node(dst).guid);
  Route route{fabric_.links_from(src).front()};
  while (route.size() <= kMaxPathHops) {
    const NodeId here = fabric_.to(route.back()).node;
    if (here == dst) return route;
    const auto table = log_.tables().find(fabric_.node(here).guid);
    if (table == log_.tables().end() || lid >= table->second.size()) break;
    const auto exit = exits_.find({here, table->second[lid]});
    if (exit == exits_.end()) break;
    route.push_back(exit->second);
  }
  return std::nullopt;
}

}  // namespace graylink
