// Saved dumps, Prometheus's answers, lists of switches and the memory of optical modules.
#include <algorithm>

#include "cli/inputs/counter_dumps.hpp"
#include "core/util/text.hpp"
#include "counters/module.hpp"
#include "counters/switch_list.hpp"
#include "tests/fuzz/target.hpp"

namespace graylink::fuzz {
namespace {

using namespace counters;

bool run_dumps(std::string_view input) {
  std::vector<DumpFile> files;
  bool is_recognised = true;
  for (const std::string_view part : parts_of(input)) {
    is_recognised = looks_like_dump(part) && is_recognised;
    if (!is_read([&] { files.push_back(read_dumps(Lines(part).reader())); })) return false;
    for (const Dump& dump : files.back().dumps) {
      const Reading& reading = dump.reading;
      require(reading.values.size() == (reading.layout ? reading.layout->counters.size() : 0),
              "each counter has one value");
    }
  }
  const std::vector<Record> records = cli::records_of(std::move(files), {});
  require_verdict(records);
  return is_recognised;
}

void require_record_of(const PortTotals& port) {
  require_round_trip(port_record(port, increments(port, port, 10), "gpu1"));
}

bool run_prometheus(std::string_view input) {
  PrometheusSource source{.switch_label = "source", .switch_value = "leaf1"};
  source.metrics = {{"acme_speed", "rate_gbps"}, {"acme_up", "up"}};
  PrometheusReader reader("leaf1", source, [&](auto&&...) { return std::string(input); });
  std::vector<PortTotals> ports;
  if (!is_read([&] { ports = reader.read(); }, "Prometheus")) return false;
  for (const PortTotals& port : ports) require_record_of(port);
  return true;
}

bool run_switch_list(std::string_view input) {
  if (input.starts_with("\x1f\x8b")) return false;
  std::vector<SwitchEntry> entries;
  if (!is_read([&] { entries = read_switch_list(MemoryFile(input).path()); })) return false;
  require(!entries.empty(), "a list has a switch");
  for (const SwitchEntry& entry : entries) {
    require(!entry.name.empty() && entry.name.size() <= kMaxNameBytes, "a switch has a name");
  }
  return true;
}

// The input is the lower half of the memory, and then the upper halves of pages 0 to 3 and 0x11.
// An SFP's second address is where page 1 would be.
bool run_module(std::string_view input) {
  auto state = read_module([&](const ModuleRange& range) {
    const size_t page = range.i2c_address == 0x50 ? std::min<size_t>(range.page, 4) : 2;
    const size_t at = 128 * page + range.offset;
    return bytes_of(at + range.length <= input.size() ? input.substr(at, range.length) : "");
  });
  if (!state) return false;
  require_record_of({.id = {.name = "mlx5_0"},
                     .readings = {{.source = Source::module, .state = std::move(*state)}}});
  return true;
}

Inputs module_seeds() {
  Inputs seeds;
  for (const char identifier : {'\x03', '\x11', '\x18'}) {
    std::string& memory = seeds.emplace_back(768, '\x56');  // every kind of monitor
    memory[0] = identifier;
    memory[2] = memory[8] = memory[212] = 0;
  }
  return seeds;
}

}  // namespace

std::vector<Target> counter_targets() {
  return {{"dumps", run_dumps},           {"subnet_dumps", run_dumps},
          {"module_text", run_dumps},     {"module_memory", run_module, module_seeds},
          {"prometheus", run_prometheus}, {"switch_list", run_switch_list}};
}

}  // namespace graylink::fuzz
