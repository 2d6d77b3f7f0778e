#include "core/evidence/naming.hpp"

#include <algorithm>
#include <utility>

#include "core/evidence/logs.hpp"
#include "core/topology/fabric.hpp"
#include "core/util/text.hpp"

namespace graylink {

bool Naming::catch_up(const Evidence& evidence, const Topology& fabric, Topology* growing) {
  for (; introductions_ < evidence.nics().size(); ++introductions_) {
    if (!introduce(evidence.nics()[introductions_], fabric, growing)) return false;
  }
  const DriftLog& log = evidence.logs().drift;
  if (!pods_have_stayed(log, fabric)) return false;
  while (nics_.size() < evidence.names().size()) {
    if (!resolve(evidence.names()[nics_.size()], log, fabric, growing)) return false;
  }
  while (port_owners_.size() < evidence.ports().size()) {
    if (!resolve(evidence.ports()[port_owners_.size()], fabric, growing)) return false;
  }
  return true;
}

bool Naming::introduce(const NicRecord& record, const Topology& fabric, Topology* growing) {
  const auto& [name, nic] = record;
  auto known = introduced_.find(name_key(name));
  // A sampled job knows its NIC only by its address, and may call the host by another name.
  if (known == introduced_.end() && nic.guid.empty() && !fabric.find(name))
    known = introduced_.find(name_key(nic.ip));
  auto id = known != introduced_.end() ? known->second : fabric.find(name);
  if (!id) {
    id = fabric.match(nic);
    if (id && claimed_.contains(*id)) id.reset();  // a host with more NICs than are declared
  }
  if (!id && growing == nullptr) return false;
  if (!id) {
    id = growing->add_node(
        {.name = name, .host = nic.host, .guid = nic.guid, .addresses = {nic.ip}});
  }
  claimed_.insert(*id);
  for (const std::string& key : {name_key(name), name_key(nic.ip), name_key(nic.default_name())}) {
    if (key.empty() || key.ends_with('/')) continue;
    if (const auto answer = answered_.find(key);
        answer != answered_.end() && answer->second != *id) {
      return false;
    }
    introduced_[key] = *id;
  }
  return true;
}

std::optional<NodeId> Naming::find_port(const NicIdentity& nic, const Topology& fabric) const {
  const auto known = introduced_.find(name_key(nic.default_name()));
  return known != introduced_.end() ? known->second : find_nic(fabric, nic);
}

// A pod's address may be heard of before its port is known, and may later be another host's.
bool Naming::pods_have_stayed(const DriftLog& log, const Topology& fabric) {
  if (std::exchange(aliases_revision_, log.aliases_revision()) == log.aliases_revision())
    return true;
  return std::ranges::all_of(log.aliases(), [&](const auto& alias) {
    const auto answer = answered_.find(alias.first);
    return answer == answered_.end() || introduced_.contains(alias.first) ||
           answer->second == find_port(log.nics()[alias.second].settings.nic, fabric);
  });
}

bool Naming::resolve(const std::string& name, const DriftLog& log, const Topology& fabric,
                     Topology* growing) {
  const auto known = introduced_.find(name_key(name));
  auto id = known != introduced_.end() ? known->second : fabric.find(name);
  if (const auto alias = log.aliases().find(name_key(name));
      alias != log.aliases().end() && known == introduced_.end()) {
    const NicIdentity& port = log.nics()[alias->second].settings.nic;
    id = find_port(port, fabric);
    if (!id && growing == nullptr) return false;
    if (!id) id = growing->add_node({.name = port.default_name(), .host = port.host});
  }
  if (!id) id = fabric.match({.host = name});  // a host with one NIC
  if (!id && growing == nullptr) return false;
  if (!id) id = growing->add_node({.name = name, .host = name.substr(0, name.find('/'))});
  answered_[name_key(name)] = *id;
  nics_.push_back(*id);
  return true;
}

bool Naming::resolve(const Evidence::Port& port, const Topology& fabric, Topology* growing) {
  const PortRecord& state = port.state;
  auto id = state.kind == Node::Kind::nic ? nics_[port.nic] : fabric.find(state.node);
  if (!id && growing == nullptr) return false;
  port_owners_.push_back(id ? *id : growing->add_node({.kind = state.kind, .name = state.node}));
  return true;
}

}  // namespace graylink
