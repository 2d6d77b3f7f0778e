#include "core/records/traced_paths.hpp"

#include <algorithm>

#include "core/topology/merge/reconcile.hpp"
#include "core/topology/names.hpp"
#include "core/util/error.hpp"
#include "core/util/text.hpp"

namespace graylink {

void TracedPaths::add(const Record& record) {
  if (const auto* nic = std::get_if<NicRecord>(&record)) {
    nics_.push_back(*nic);
  } else if (const auto* declared = std::get_if<TopologyRecord>(&record)) {
    recorded_.merge(declared->topology);
  } else if (const auto* flow = std::get_if<Observation>(&record)) {
    if (flow->path) paths_.emplace(flow->src, *flow->path, flow->dst);
    if (flow->return_path) paths_.emplace(flow->dst, *flow->return_path, flow->src);
  }
}

void TracedPaths::merge_into(MergedTopology& merged) const {
  std::vector<NicRecord> nics = nics_;
  std::ranges::stable_sort(nics, natural_less, &NicRecord::name);
  std::set<std::string> names;
  for (const auto& [src, path, dst] : paths_) names.insert({src, dst});
  for (const std::string& name : names) nics.push_back({name});

  Topology& fabric = merged.topology;
  fabric = with_nics(fabric.nodes().empty() ? recorded_ : fabric, nics);
  const bool is_declared = fabric.link_count() > 0;
  std::map<std::string, NodeId> ids;
  std::set<NodeId> claimed;
  for (const auto& [name, nic] : nics) {
    if (ids.contains(name_key(name))) continue;
    auto id = fabric.find(name);
    if (!id) {
      id = fabric.match(nic.host.empty() ? NicIdentity{.host = name} : nic);
      if (id && claimed.contains(*id)) id.reset();
    }
    if (id && !fabric.node(*id).is_nic()) {
      throw Error("{} is a switch, but a path starts or ends there; give NICs as src and dst",
                  quote(name));
    }
    Node node = id ? fabric.node(*id)
                   : Node{.name = name,
                          .host = nic.host.empty() ? name.substr(0, name.find('/')) : nic.host};
    node.guid = nic.guid;
    node.addresses = {canonical_ip(nic.ip).value_or("")};
    const NodeId added = fabric.add_node(node);
    claimed.insert(added);
    ids.insert({{name_key(name), added}, {name_key(nic.ip), added}});
  }

  std::vector<Trace> traces;
  traces.reserve(paths_.size());
  for (const auto& [src, path, dst] : paths_) {
    traces.push_back({ids.at(name_key(src)), &path, ids.at(name_key(dst))});
  }
  if (is_declared) {
    std::ranges::move(reconcile(fabric, traces), std::back_inserter(merged.differences));
  } else {
    discover(traces, fabric);
  }
}

}  // namespace graylink
