#include "counters/ib_dumps.hpp"

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "core/util/document.hpp"
#include "core/util/error.hpp"
#include "core/util/text.hpp"
#include "counters/words.hpp"

namespace graylink::counters {
namespace {

// The tools' names, and those that sysfs has for the same counters. The errors come first.
constexpr size_t kErrorCounters = 12;
constexpr auto kNames = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"SymbolErrorCounter", "symbol_error"},
    {"LinkErrorRecoveryCounter", "link_error_recovery"},
    {"LinkDownedCounter", "link_downed"},
    {"PortRcvErrors", "port_rcv_errors"},
    {"PortRcvRemotePhysicalErrors", "port_rcv_remote_physical_errors"},
    {"PortRcvSwitchRelayErrors", "port_rcv_switch_relay_errors"},
    {"PortXmitDiscards", "port_xmit_discards"},
    {"PortXmitConstraintErrors", "port_xmit_constraint_errors"},
    {"PortRcvConstraintErrors", "port_rcv_constraint_errors"},
    {"LocalLinkIntegrityErrors", "local_link_integrity_errors"},
    {"ExcessiveBufferOverrunErrors", "excessive_buffer_overrun_errors"},
    {"VL15Dropped", "VL15_dropped"},
    {"PortXmitWait", "port_xmit_wait"},
    {"PortXmitData", "port_xmit_data"},
    {"PortRcvData", "port_rcv_data"},
    {"PortXmitPkts", "port_xmit_packets"},
    {"PortRcvPkts", "port_rcv_packets"},
});

bool is_of_traffic(std::string_view name) {
  return name.ends_with("_data") || name.ends_with("_packets");
}

Reading reading_of(Source source, const std::map<std::string, uint64_t>& values) {
  Reading reading{.source = source};
  std::vector<std::string> names;
  for (const auto& [name, value] : values) {
    names.push_back(source == Source::counters_ext && is_of_traffic(name) ? name + "_64" : name);
    reading.values.emplace_back(value);
  }
  reading.layout = Layout::of(source, names);
  return reading;
}

}  // namespace

std::string sysfs_name(std::string_view name) {
  const auto* known = std::ranges::find_if(
      kNames, [&](const auto& names) { return equal_ignoring_case(names.first, name); });
  return std::string(known == kNames.end() ? name.substr(0, kMaxNameBytes) : known->second);
}

uint64_t IbDumps::count_in(std::string_view name, std::string_view value) const {
  if (const auto count = whole_number(value)) return *count;
  throw Error("{}:{}: {} is {}, not a count; save the output again, without wrapping its lines",
              lines_.name(), lines_.line_number(), quote(name), quote(value));
}

bool IbDumps::take(std::string_view line, std::optional<double> t) {
  if (matches("*Port*counters: *port #*", line) && line.starts_with('#')) {
    close();
    take_heading(line, t);
    return true;
  }
  if (const size_t dots = line.find(":."); query_ && dots != std::string_view::npos) {
    const std::string_view name = line.substr(0, dots);
    const std::string_view value = line.substr(line.rfind('.') + 1);
    if (!matches("*Select*", name) && query_->values.size() < 256)
      query_->values[sysfs_name(name)] = count_in(name, value);
    return true;
  }
  end_query();
  if (take_summary(line, t)) return true;
  end_survey();
  if (matches("Errors for *\"*\"", line) || matches("Data Counters for *\"*\"", line)) {
    // Only a switch's heading has a GUID, unless it is of data counters, where all have.
    lists_errors_ = matches("Errors*", line);
    const size_t first = line.find('"');
    node_ = {.device = std::string(
                 line.substr(first + 1, line.size() - first - 2).substr(0, kMaxNameBytes))};
    node_.of_switch = !lists_errors_ || matches("Errors for 0x*", line);
    return true;
  }
  if (matches("GUID 0x* port *:*", line)) {
    take_port(line, t);
    return true;
  }
  return matches("Link info:*", line);
}

// # Port counters: Lid 4 port 2 (CapMask: 0x1300)
void IbDumps::take_heading(std::string_view line, std::optional<double> t) {
  Scanner scanner(line);
  scanner.skip_past(":");
  const unsigned lid = scanner.skip("Lid") ? scanner.whole().value_or(0) : 0;
  const unsigned port = scanner.skip_past("port") ? scanner.whole().value_or(0) : 0;
  Dump& dump = query_.emplace().dump;
  dump = {.device = fmt::format("lid {}", lid), .port = port, .t = t, .titled = true};
  dump.lid = static_cast<uint16_t>(lid <= UINT16_MAX ? lid : 0);
  dump.of_switch = true;  // unless a topology says otherwise
  dump.reading.source = matches("*extended*", line) ? Source::counters_ext : Source::counters;
}

// GUID 0x200002 port 2: [SymbolErrorCounter == 50] [PortRcvData == 5688 (22.219KB)]
void IbDumps::take_port(std::string_view line, std::optional<double> t) {
  Scanner scanner(line);
  scanner.skip("GUID");
  Listed listed;
  listed.dump = node_;
  listed.dump.guid = scanner.guid().value_or("");
  if (listed.dump.device.empty()) listed.dump.device = listed.dump.guid;
  const auto port = scanner.skip("port") ? scanner.whole() : std::nullopt;
  if (!port && !scanner.skip("ALL")) return;
  listed.dump.port = port.value_or(Dump::kAllPorts);
  listed.dump.t = t;
  listed.dump.titled = true;
  listed.dump.reading.source = lists_errors_ ? Source::counters : Source::counters_ext;
  scanner.skip(":");
  while (!scanner.rest().empty() && listed.values.size() < 256) {
    const std::string_view rest = scanner.rest();
    const std::vector<std::string_view> words = split(scanner.between('[', ']').value_or(""));
    const bool is_whole = words.size() >= 3 && words[1] == "==";
    const uint64_t count = is_whole ? count_in(words[0], words[2]) : count_in("the rest", rest);
    if (!is_whole) break;
    listed.values[sysfs_name(words[0])] = count;
  }
  // The sum comes first, and stands only for ports that are not listed.
  if (!listed_.empty() && listed_.back().dump.port == Dump::kAllPorts &&
      listed_.back().dump.guid == listed.dump.guid)
    listed_.pop_back();
  listed_.push_back(std::move(listed));
}

// A counter that the run suppressed, or had a threshold for, may not be zero where it is absent.
bool IbDumps::take_summary(std::string_view line, std::optional<double> t) {
  if (Scanner scanner(line); scanner.skip("## Summary:")) {
    end_survey();
    survey_ = {.nodes = scanner.whole().value_or(0), .t = t};
    for (size_t i = 0; i < kErrorCounters && lists_errors_; ++i)
      survey_->zeros[std::string(kNames.at(i).second)] = 0;
    return true;
  }
  if (!survey_ || (!line.starts_with("##") && !line.starts_with('['))) return false;
  for (const std::string_view word : split(line, " \t[]=,:"))
    survey_->zeros.erase(sysfs_name(word));
  return true;
}

void IbDumps::add(Dump dump, const Values& values) {
  if (dump.port == 0 || values.empty()) return;  // no cable ends there
  if (dump.lid == 0 && dump.guid.empty()) {
    throw Error("{}:{}: this does not say whose port it is; run perfquery with a LID",
                lines_.name(), lines_.line_number());
  }
  if (file_.dumps.size() == kMaxSubnetPorts) {
    throw Error("{}:{}: there are more than {} dumps; split the file", lines_.name(),
                lines_.line_number(), format_count(kMaxSubnetPorts));
  }
  dump.reading = reading_of(dump.reading.source, values);
  file_.dumps.push_back(std::move(dump));
}

void IbDumps::end_query() {
  if (auto query = std::exchange(query_, std::nullopt)) add(std::move(query->dump), query->values);
}

void IbDumps::end_survey() {
  if (!survey_) return;
  Survey survey = std::move(*survey_);
  survey_.reset();
  survey.first_dump = file_.dumps.size();
  for (Listed& listed : std::exchange(listed_, {})) {
    listed.values.insert(survey.zeros.begin(), survey.zeros.end());
    add(std::move(listed.dump), listed.values);
  }
  survey.end_dump = file_.dumps.size();
  file_.surveys.push_back(std::move(survey));
  lists_errors_ = true;
}

void IbDumps::close() {
  end_query();
  end_survey();
  for (Listed& listed : std::exchange(listed_, {})) add(std::move(listed.dump), listed.values);
}

void add_silent_ports(std::vector<DumpFile>& files) {
  std::vector<std::pair<DumpFile*, const Survey*>> runs;
  for (DumpFile& file : files) {
    for (const Survey& survey : file.surveys) {
      if (!survey.zeros.empty()) runs.emplace_back(&file, &survey);
    }
  }
  if (runs.size() < 2) return;
  if (std::ranges::all_of(runs, [](const auto& run) { return run.second->t.has_value(); }))
    std::ranges::stable_sort(runs, {}, [](const auto& run) { return run.second->t; });

  // Only the first and the last dump of a port are compared.
  const auto [file, first] = runs.front();
  std::set<std::pair<std::string, uint32_t>> listed;
  std::vector<Dump> silent;
  for (const auto& [later_file, later] : runs) {
    if (10 * first->nodes < 9 * later->nodes) continue;  // the first looked at less of the subnet
    for (size_t i = later->first_dump; i < later->end_dump; ++i) {
      const Dump& dump = later_file->dumps[i];
      if (!listed.emplace(dump.guid, dump.port).second || later == first) continue;
      silent.push_back(dump);
      silent.back().t = first->t;
      silent.back().reading = reading_of(Source::counters, first->zeros);
    }
  }
  file->dumps.insert(file->dumps.begin() + static_cast<ptrdiff_t>(first->first_dump),
                     silent.begin(), silent.end());
}

void name_ports(std::vector<DumpFile>& files, const Topology& topology,
                const std::map<uint16_t, std::string>& lids) {
  std::map<std::string_view, const Node*> by_guid;
  for (const Node& node : topology.nodes()) {
    if (!node.guid.empty()) by_guid[node.guid] = &node;
  }
  for (DumpFile& file : files) {
    std::set<std::string> unknown;
    for (Dump& dump : file.dumps) {
      if (!dump.is_remote()) continue;
      if (const auto lid = lids.find(dump.lid); lid != lids.end()) dump.guid = lid->second;
      const auto node = by_guid.find(dump.guid);
      if (node == by_guid.end()) {
        if (!topology.find(dump.device)) unknown.insert(dump.device);
        continue;
      }
      dump.device = node->second->name;
      dump.of_switch = !node->second->is_nic();
      if (!dump.of_switch) dump.port = 1;  // each port of an adapter is a node
    }
    if (unknown.empty()) continue;
    file.warnings.push_back(
        fmt::format("{}: no cables are known of {}; also give the output of ibnetdiscover, which "
                    "has the LIDs and GUIDs",
                    file.name, list_some({unknown.begin(), unknown.end()}, 3)));
  }
}

}  // namespace graylink::counters
