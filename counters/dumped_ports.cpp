#include "counters/dumped_ports.hpp"

#include <algorithm>
#include <set>

#include <fmt/core.h>

#include "core/util/text.hpp"
#include "counters/ib_dumps.hpp"

namespace graylink::counters {
namespace {

// The dumps of one port.
struct Group {
  std::string host;
  PortIdentity id;
  std::vector<Dump> dumps;
};

// Whether the second reading could be a later one of the same port. One counter may have been
// cleared, but if several fall, it is another port, a restart, or the wrong order.
bool could_follow(const Reading& first, const Reading& second) {
  const PortTotals before{.readings = {first}};
  const PortTotals after{.readings = {second}};
  size_t rose = 0;
  size_t fell = 0;
  for (const Rise& rise : increments(before, after, std::nullopt).rises) {
    if (!rise.total.counter->understood) continue;
    rose += rise.by.value_or(0) > 0 ? 1 : 0;
    fell += rise.fell ? 1 : 0;
  }
  return fell == 0 || (fell == 1 && rose > 0);
}

bool share_most_names(const Reading& a, const Reading& b) {
  if (a.source != b.source || !a.layout || !b.layout) return false;
  if (a.layout == b.layout) return true;
  std::set<std::string_view> names;
  for (const Reading* reading : {&a, &b}) {
    for (const Counter& counter : reading->layout->counters) names.insert(counter.name);
  }
  const size_t shared = a.values.size() + b.values.size() - names.size();
  return 10 * shared >= 9 * names.size();
}

std::string stem_of(std::string_view path) {
  std::string_view name = path.substr(path.rfind('/') + 1);
  if (name.ends_with(".gz")) name.remove_suffix(3);
  const size_t dot = name.rfind('.');
  return std::string(name.substr(0, std::min(dot == 0 ? name.size() : dot, kMaxNameBytes)));
}

class Grouper {
 public:
  // Learns which device an interface belongs to, wherever that is said.
  explicit Grouper(const std::vector<DumpFile>& files) {
    for (const DumpFile& file : files) {
      for (const Dump& dump : file.dumps) {
        if (dump.device.empty() || dump.interface.empty() || dump.of_switch) continue;
        devices_[{name_key(dump.host), dump.interface}] = {dump.device, dump.port};
      }
    }
  }

  void add(DumpFile& file) {
    std::map<std::string, std::vector<Dump>> nameless;  // by host
    for (Dump& dump : file.dumps) {
      dump.reading.at = Clock::time_point(Clock::duration(++count_));
      if (dump.of_switch && dump.device.empty()) dump.device = stem_of(file.name);
      if (dump.device.empty() && dump.interface.empty()) {
        nameless[dump.host].push_back(std::move(dump));
      } else {
        named_group(dump).dumps.push_back(std::move(dump));
      }
    }
    for (auto& [host, dumps] : nameless) {
      std::ranges::move(dumps, std::back_inserter(group_like(dumps, stem_of(file.name)).dumps));
    }
  }

  std::vector<Group> groups;

 private:
  // Descriptions repeat in a subnet, and GUIDs and LIDs do not.
  Group& remote_group(const Dump& dump) {
    const std::string node = dump.guid.empty() ? dump.device : dump.guid;
    const auto [entry, is_new] =
        remote_.try_emplace({node + ' ' + dump.interface, dump.port}, groups.size());
    if (is_new) {
      PortIdentity& id = groups.emplace_back().id;
      id.kind = dump.of_switch ? Node::Kind::network_switch : Node::Kind::nic;
      id.device = dump.device;
      id.number = dump.port;
      id.name = dump.of_switch ? std::to_string(dump.port) : dump.device;
      if (dump.port == Dump::kAllPorts) id.name = "ALL";
      if (!dump.interface.empty()) id.name = dump.interface;
      id.guid = dump.guid;
    }
    return groups[entry->second];
  }

  Group& named_group(const Dump& dump) {
    if (dump.is_remote() || dump.of_switch) return remote_group(dump);
    std::pair port{dump.device.empty() ? dump.interface : dump.device, dump.port};
    for (const std::string& host : {std::string(), name_key(dump.host)}) {
      const auto known = devices_.find({host, dump.interface});
      if (dump.device.empty() && known != devices_.end()) port = known->second;
    }
    // A dump of no known host joins a port of that name, if there is only one.
    std::map<std::string, size_t>& by_host = by_port_[port];
    const bool joins = by_host.size() == 1 && (dump.host.empty() || by_host.contains(""));
    if (joins && !dump.host.empty()) by_host = {{name_key(dump.host), by_host[""]}};
    const auto entry =
        joins ? by_host.begin() : by_host.try_emplace(name_key(dump.host), groups.size()).first;
    if (entry->second == groups.size()) {
      groups.push_back({.id = {.device = port.first, .number = port.second, .name = port.first}});
    }
    Group& group = groups[entry->second];
    if (!dump.host.empty()) group.host = dump.host;
    if (!dump.interface.empty()) group.id.interface = dump.interface;
    if (!dump.model.empty()) group.id.model = dump.model;
    return group;
  }

  Group& group_like(const std::vector<Dump>& dumps, const std::string& name) {
    const std::string& host = dumps.front().host;
    const auto continues = [&](const Group& group) {
      if (!host.empty() && !group.host.empty() && name_key(host) != name_key(group.host)) {
        return false;
      }
      return std::ranges::any_of(group.dumps, [&](const Dump& old) {
        return std::ranges::any_of(dumps, [&](const Dump& dump) { return is_pair(old, dump); });
      });
    };
    if (std::ranges::count_if(groups, continues) == 1)
      return *std::ranges::find_if(groups, continues);
    return groups.emplace_back(Group{.host = host, .id = {.device = name, .name = name}});
  }

  // Accepts either order, so that a pair in the wrong order can be reported.
  static bool is_pair(const Dump& a, const Dump& b) {
    return share_most_names(a.reading, b.reading) &&
           (could_follow(a.reading, b.reading) || could_follow(b.reading, a.reading));
  }

  std::map<std::pair<std::string, std::string>, std::pair<std::string, uint32_t>> devices_;
  std::map<std::pair<std::string, uint32_t>, std::map<std::string, size_t>> by_port_;
  std::map<std::pair<std::string, uint32_t>, size_t> remote_;
  int64_t count_ = 0;
};

// Several commands, or several files of sysfs, may each tell a part of a port's state.
void merge_parts(const Reading& older, Reading& newer) {
  PortState& state = newer.state;
  if (!state.up) state.up = older.state.up;
  if (!state.rate_gbps) state.rate_gbps = older.state.rate_gbps;
  if (state.up == older.state.up && state.logical.empty()) state.logical = older.state.logical;
  if (state.up == older.state.up && state.physical.empty()) state.physical = older.state.physical;
  for (const QpSet& set : older.qp_sets) {
    if (std::ranges::find(newer.qp_sets, set.id, &QpSet::id) == newer.qp_sets.end()) {
      newer.qp_sets.push_back(set);
    }
  }
  std::ranges::sort(newer.qp_sets, {}, &QpSet::id);
}

DumpedPort port_of(Group& group, std::vector<std::string>& warnings) {
  if (std::ranges::all_of(group.dumps, [](const Dump& dump) { return dump.t.has_value(); })) {
    std::ranges::stable_sort(group.dumps, {}, &Dump::t);
  }
  std::map<Source, std::vector<Dump*>> by_source;
  for (Dump& dump : group.dumps) {
    std::vector<Dump*>& same = by_source[dump.reading.source];
    if (!same.empty()) merge_parts(same.back()->reading, dump.reading);
    same.push_back(&dump);
  }

  DumpedPort port{.host = group.host, .first = {group.id}, .last = {group.id}};
  for (const auto& [source, dumps] : by_source) {
    const Dump& first = *dumps.front();
    const Dump& last = *dumps.back();
    port.last.readings.push_back(last.reading);
    if (dumps.size() < 2 || !first.reading.layout || !last.reading.layout) continue;
    if (!could_follow(first.reading, last.reading)) {
      warnings.push_back(fmt::format(
          "{}: counters fall between its {} dumps, so those are not compared; give the earlier "
          "first, and check that both are of one port with no restart in between",
          group.id.kind == Node::Kind::nic ? group.id.name
                                           : group.id.device + " port " + group.id.name,
          name_of(source)));
      continue;
    }
    port.first.readings.push_back(first.reading);
    if (first.t && last.t && *last.t > *first.t) port.seconds = *last.t - *first.t;
  }
  return port;
}

}  // namespace

std::optional<Increments> DumpedPort::increments() const {
  if (first.readings.empty()) return std::nullopt;
  return counters::increments(first, last, seconds);
}

DumpedPorts gather_ports(std::vector<DumpFile> files) {
  DumpedPorts result;
  add_silent_ports(files);
  Grouper grouper(files);
  for (DumpFile& file : files) {
    grouper.add(file);
    std::ranges::move(file.warnings, std::back_inserter(result.warnings));
  }
  std::set<std::pair<std::string, std::string>> with_several_ports;
  for (const Group& group : grouper.groups) {
    if (group.id.kind == Node::Kind::nic && group.id.number > 1)
      with_several_ports.emplace(group.host, group.id.device);
  }
  for (Group& group : grouper.groups) {
    if (with_several_ports.contains({group.host, group.id.device})) {
      group.id.name += fmt::format(":{}", group.id.number);
    }
    result.ports.push_back(port_of(group, result.warnings));
  }
  return result;
}

}  // namespace graylink::counters
