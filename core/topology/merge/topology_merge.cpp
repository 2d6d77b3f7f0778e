// TopologyMerge itself, and how each file's NICs are matched to those already in it.
#include "core/topology/merge/topology_merge.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>

#include "core/util/document.hpp"
#include "core/util/error.hpp"
#include "core/util/text.hpp"

namespace graylink {
namespace {

using Index = TopologyMerge::Index;

// Finds each NIC of one file among those of the earlier files: by GUID, by address or name on its
// host, and then by where it is plugged in, because one NIC is eth0, mlx5_0 and HCA-1.
class NicMatcher {
 public:
  NicMatcher(TopologyMerge& merged, Index file)
      : merged_(merged), index_(file), file_(merged.files[file]), ids_(merged.devices.of[file]) {}

  std::vector<std::pair<NodeId, NodeId>> place_ends() && {
    for (const Index device : ids_) {
      if (merged_.devices.is_switch(device)) merged_.switch_of(device, index_);
    }
    for (const Cabling::Nic& nic : file_.nics) own_.push_back(mention(nic));
    std::vector<std::pair<NodeId, NodeId>> ends;
    ends.reserve(file_.cables.size());
    for (const Cabling::Cable& cable : file_.cables) {
      const Index a = mention_at(cable.a, cable.b);
      ends.emplace_back(a, mention_at(cable.b, cable.a));
    }
    match_by_identity();
    if (file_.basis != Cabling::Basis::native) match_by_plug();
    for (Mention& nic : mentions_) record(nic);

    const auto vertex = [&](const Cabling::End& end, Index nic) {
      if (nic != kNoIndex) return mentions_[nic].vertex;
      const Index device = ids_[end.device];
      return merged_.devices.is_switch(device) ? merged_.switch_of(device, index_) : kNoIndex;
    };
    for (size_t i = 0; i < ends.size(); ++i) {
      ends[i] = {vertex(file_.cables[i].a, ends[i].first),
                 vertex(file_.cables[i].b, ends[i].second)};
    }
    return ends;
  }

 private:
  struct Mention {
    Cabling::Nic nic;  // with the draft's index for its host
    std::string alias;
    NodeId plugged_into = kNoIndex;
    PortKey plug;
    NodeId vertex = kNoIndex;
  };

  Index mention(Cabling::Nic nic) {
    const std::string prefix = file_.devices[nic.host].name + "/";
    nic.host = ids_[nic.host];
    std::string alias = lower(nic.name);
    if (alias.starts_with(lower(prefix))) {
      alias.erase(0, prefix.size());
      if (file_.basis != Cabling::Basis::native) {
        nic.name.replace(0, prefix.size() - 1, merged_.devices.all[nic.host].name);
      }
    }
    // Unnamed adapters that turn out to share a host start with one name.
    const auto [entry, is_new] = by_alias_.try_emplace({nic.host, alias}, mentions_.size());
    if (!is_new) {
      if (mentions_[entry->second].nic.guid == nic.guid) return entry->second;
      nic.name += "-" + nic.guid;
      alias += "-" + nic.guid;
    }
    mentions_.push_back({std::move(nic), std::move(alias)});
    return static_cast<Index>(mentions_.size() - 1);
  }

  Index mention_at(const Cabling::End& end, const Cabling::End& far) {
    if (merged_.devices.is_switch(ids_[end.device])) return kNoIndex;
    const bool to_a_switch = merged_.devices.is_switch(ids_[far.device]);
    if (!end.nic && end.port.empty() && end.address.empty() && to_a_switch) {
      merged_.hosts_without_nics.insert(ids_[end.device]);
      return kNoIndex;
    }
    const std::string& host = file_.devices[end.device].name;
    const Index index =
        end.nic ? own_[*end.nic]
                : mention({end.device, end.port.empty() ? host : host + "/" + end.port});
    Mention& nic = mentions_[index];
    if (!end.address.empty()) nic.nic.addresses.push_back(end.address);
    if (to_a_switch) {
      nic.plugged_into = merged_.switch_of(ids_[far.device], index_);
      nic.plug = PortKey(far.port);
    }
    return index;
  }

  void match_by_identity() {
    std::unordered_map<std::string_view, NodeId> by_guid;
    if (std::ranges::any_of(file_.nics, [](const auto& nic) { return !nic.guid.empty(); })) {
      for (NodeId id = 0; id < merged_.vertices.size(); ++id) {
        const Node& node = merged_.vertices[id].node;
        if (node.is_nic() && !node.guid.empty()) by_guid.try_emplace(node.guid, id);
      }
    }
    for (Mention& nic : mentions_) {
      if (const auto found = by_guid.find(nic.nic.guid); found != by_guid.end()) {
        claim(nic, found->second);
      }
    }
    match_where([](const Mention& nic, const TopologyMerge::Vertex& known) {
      return std::ranges::find(known.aliases, nic.alias) != known.aliases.end();
    });
    if (file_.basis == Cabling::Basis::native) return;
    match_where([](const Mention& nic, const TopologyMerge::Vertex& known) {
      return std::ranges::find_first_of(known.node.addresses, nic.nic.addresses) !=
             known.node.addresses.end();
    });
  }

  void match_by_plug() {
    const auto plugged = [&](const Mention& nic, const TopologyMerge::Vertex& known,
                             auto ports_agree) {
      return may_be(nic, known) && std::ranges::any_of(known.cables, [&](Index index) {
               const TopologyMerge::End& far = merged_.cables[index].at(nic.plugged_into);
               return far.vertex == nic.plugged_into && ports_agree(far.key);
             });
    };
    match_where([&](const Mention& nic, const TopologyMerge::Vertex& known) {
      return plugged(nic, known, [&](const PortKey& key) { return key == nic.plug; });
    });
    match_where([&](const Mention& nic, const TopologyMerge::Vertex& known) {
      return plugged(nic, known, [](const PortKey&) { return true; });
    });
    // What is left is one NIC that has moved, if both files put it on the same network.
    match_where([&](const Mention& nic, const TopologyMerge::Vertex& known) {
      return may_be(nic, known) &&
             (known.cables.empty() ||
              (nic.plugged_into != kNoIndex && merged_.vertices[nic.plugged_into].file != index_));
    });
  }

  // eth1 and eth2 are different NICs, even on the same switch port.
  bool may_be(const Mention& nic, const TopologyMerge::Vertex& known) const {
    const bool both_seen = merged_.files[known.file].basis == Cabling::Basis::seen;
    if (both_seen && !nic.nic.guid.empty() && !known.node.guid.empty()) return false;
    const std::string scheme = scheme_of_nic(nic.alias);
    return std::ranges::none_of(
        known.aliases, [&](const std::string& alias) { return scheme_of_nic(alias) == scheme; });
  }

  // Pairs an unmatched NIC with an unclaimed one of its host where each fits only the other.
  template <class Fits>
  void match_where(Fits fits) {
    std::map<NodeId, std::vector<Mention*>> suitors;
    for (Mention& nic : mentions_) {
      if (nic.vertex != kNoIndex) continue;
      std::vector<NodeId> fitting;
      for (const NodeId id : merged_.vertices_of[nic.nic.host]) {
        if (!claimed_.contains(id) && fits(nic, merged_.vertices[id])) fitting.push_back(id);
      }
      if (fitting.size() == 1) suitors[fitting.front()].push_back(&nic);
    }
    for (const auto& [id, nics] : suitors) {
      if (nics.size() == 1) claim(*nics.front(), id);
    }
  }

  void claim(Mention& nic, NodeId vertex) {
    if (claimed_.insert(vertex).second) nic.vertex = vertex;
  }

  void record(Mention& nic) {
    if (nic.vertex == kNoIndex) nic.vertex = merged_.add_nic(nic.nic.host, nic.nic.name, index_);
    TopologyMerge::Vertex& vertex = merged_.vertices[nic.vertex];
    // An agent finds its NIC by the RDMA device's name, so that is the one to keep.
    if (merged_.files[vertex.file].basis != Cabling::Basis::native && is_rdma_device(nic.alias) &&
        vertex.device == nic.nic.host && std::ranges::none_of(vertex.aliases, is_rdma_device)) {
      vertex.node.name = nic.nic.name;
    }
    if (std::ranges::find(vertex.aliases, nic.alias) == vertex.aliases.end()) {
      vertex.aliases.push_back(nic.alias);
    }
    if (!nic.nic.guid.empty()) vertex.node.guid = nic.nic.guid;
    std::ranges::copy(nic.nic.addresses, std::back_inserter(vertex.node.addresses));
  }

  TopologyMerge& merged_;
  Index index_;
  const Cabling& file_;
  const std::vector<Index>& ids_;
  std::vector<Mention> mentions_;
  std::vector<Index> own_;  // the mention of each of the file's own NICs
  std::map<std::pair<Index, std::string>, Index> by_alias_;
  std::set<NodeId> claimed_;
};

}  // namespace

TopologyMerge::TopologyMerge(std::span<const Cabling> all_files)
    : files(all_files), devices(identify_devices(all_files)), vertices_of(devices.all.size()) {
  vertices.reserve(devices.all.size());
}

NodeId TopologyMerge::switch_of(Index device, Index file) {
  if (vertices_of[device].empty()) {
    const Cabling::Device& known = devices.all[device];
    vertices_of[device].push_back(static_cast<NodeId>(vertices.size()));
    vertices.push_back(
        {{Node::Kind::network_switch, known.name, "", known.guid, known.addresses}, device, file});
  }
  return vertices_of[device].front();
}

NodeId TopologyMerge::add_nic(Index host, std::string name, Index file) {
  constexpr size_t kMaxNicsOfHost = 1024;
  const std::string& host_name = devices.all[host].name;
  if (vertices_of[host].size() == kMaxNicsOfHost || name.size() > kMaxNameBytes) {
    throw Error("{}: the host {} has over {} NICs, or one with a name of over {} bytes; check it",
                files[file].file, quote(host_name), format_count(kMaxNicsOfHost), kMaxNameBytes);
  }
  vertices_of[host].push_back(static_cast<NodeId>(vertices.size()));
  vertices.push_back({{.name = std::move(name), .host = host_name}, host, file});
  return vertices_of[host].back();
}

Index TopologyMerge::add_cable(Cable cable) {
  const auto index = static_cast<Index>(cables.size());
  std::vector<Index>& at_a = vertices[cable.a.vertex].cables;
  std::vector<Index>& at_b = vertices[cable.b.vertex].cables;
  if (std::min(at_a.size(), at_b.size()) >= kMaxPorts) {
    throw Error("{}: {} and {} both have over {} cables; check the file", files[cable.file].file,
                quote(label(cable.a)), quote(label(cable.b)), format_count(kMaxPorts));
  }
  at_a.push_back(index);
  if (cable.b.vertex != cable.a.vertex) at_b.push_back(index);
  cables.push_back(std::move(cable));
  return index;
}

std::vector<Index> TopologyMerge::cables_between(NodeId a, NodeId b) const {
  if (vertices[b].cables.size() < vertices[a].cables.size()) std::swap(a, b);
  std::vector<Index> found;
  std::ranges::copy_if(vertices[a].cables, std::back_inserter(found),
                       [&](Index index) { return cables[index].beyond(a).vertex == b; });
  return found;
}

MergedTopology TopologyMerge::finish() && {
  MergedTopology merged{.differences = std::move(differences)};
  std::vector<NodeId> ids;
  ids.reserve(vertices.size());
  for (const Vertex& vertex : vertices) {
    try {
      ids.push_back(merged.topology.add_node(vertex.node));
    } catch (const Error& error) {
      throw Error("{}: {}", files[vertex.file].file, error.what());
    }
  }
  for (const Cable& cable : cables) {
    const auto port = [&](const End& end) {
      return Port{ids[end.vertex], end.port, end.address, cable.rate_gbps, cable.possible_gbps};
    };
    // A host may have the name of another's NIC, and then the two are one node.
    const bool is_one_node =
        cable.a.vertex != cable.b.vertex && ids[cable.a.vertex] == ids[cable.b.vertex];
    if (!cable.is_removed && !is_one_node) merged.topology.add_cable(port(cable.a), port(cable.b));
  }
  for (const Cabling& file : files) {
    std::ranges::copy(file.remarks, std::back_inserter(merged.remarks));
  }
  std::ranges::move(devices.remarks, std::back_inserter(merged.remarks));
  return merged;
}

std::vector<std::pair<NodeId, NodeId>> place_ends(TopologyMerge& merged, Index file) {
  return NicMatcher(merged, file).place_ends();
}

}  // namespace graylink
