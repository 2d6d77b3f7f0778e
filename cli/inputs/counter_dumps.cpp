#include "cli/inputs/counter_dumps.hpp"

#include <algorithm>
#include <cctype>

#include "base/log.hpp"
#include "core/util/error.hpp"
#include "core/util/text.hpp"
#include "counters/ib_dumps.hpp"
#include "counters/port_faults.hpp"

namespace graylink::cli {
namespace {

// Whether "gpu3" is a whole word of a path, as it is of "t/gpu3-before.txt" and not of "gpu31.txt".
bool has_word(std::string_view path, std::string_view word) {
  const auto joins = [&](size_t i) {
    return i < path.size() && std::isalnum(static_cast<unsigned char>(path[i])) != 0;
  };
  for (size_t at = path.find(word); at != std::string_view::npos; at = path.find(word, at + 1)) {
    if (!joins(at - 1) && !joins(at + word.size())) return true;
  }
  return false;
}

std::string host_in(const std::string& path, const Topology& topology) {
  const std::string key = name_key(path);
  std::string longest;
  for (const Node& node : topology.nodes()) {
    const std::string short_name = name_key(node.host.substr(0, node.host.find('.')));
    if (node.host.size() > longest.size() && has_word(key, short_name)) longest = node.host;
  }
  return longest;
}

}  // namespace

counters::DumpFile read_dump_file(InputFile& input, const std::string& host) {
  LineReader lines(input, input.name());
  counters::DumpFile file = counters::read_dumps(lines);
  if (input.truncated()) throw Error("{}: the gzip data is cut off; copy it again", input.name());
  for (counters::Dump& dump : file.dumps) {
    if (!host.empty() && !dump.is_remote()) (dump.of_switch ? dump.device : dump.host) = host;
  }
  return file;
}

std::vector<Record> records_of(const counters::DumpedPort& port) {
  const auto increments = port.increments();
  PortRecord record =
      counters::port_record(port.last, increments.value_or(counters::Increments()), port.host);
  if (increments) record.interval_s = port.seconds;
  if (port.last.id.kind == Node::Kind::network_switch) return {record};
  if (!port.host.empty()) return {counters::nic_record(port.last.id, port.host), record};
  record.node = port.last.id.name;
  return {record};
}

std::vector<Record> records_of(std::vector<counters::DumpFile> files,
                               const MergedTopology& merged) {
  const Topology& topology = merged.topology;
  counters::name_ports(files, topology, merged.lids);
  for (counters::DumpFile& file : files) {
    const std::string host = host_in(file.name, topology);
    for (counters::Dump& dump : file.dumps) {
      if (dump.host.empty() && !dump.is_remote()) dump.host = host;
    }
  }
  const counters::DumpedPorts dumped = counters::gather_ports(std::move(files));
  for (const std::string& warning : dumped.warnings) log::warn("{}", warning);
  std::vector<Record> records;
  std::vector<std::string> unpaired;
  for (const counters::DumpedPort& port : dumped.ports) {
    std::ranges::move(records_of(port), std::back_inserter(records));
    for (EventRecord& fault : counters::module_faults(port))
      records.push_back(boxed(std::move(fault)));
    if (port.first.readings.empty() && !port.last.totals().empty()) {
      unpaired.push_back(port.last.id.kind == Node::Kind::nic ? port.last.id.name
                                                              : port.last.id.device);
    }
  }
  if (!unpaired.empty()) {
    log::info("the counters of {} are not used, because old totals show no fault; add a later dump",
              list_some(unpaired, 3));
  }
  return records;
}

}  // namespace graylink::cli
