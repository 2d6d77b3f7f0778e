// Every format of topology. They share one entry, which tells them apart, and differ in their
// seeds.
#include <algorithm>

#include "core/topology/formats/dot.hpp"
#include "core/topology/merge/files.hpp"
#include "core/topology/topology_json.hpp"
#include "core/util/error.hpp"
#include "core/util/json_writer.hpp"
#include "core/util/text.hpp"
#include "tests/fuzz/target.hpp"

namespace graylink::fuzz {
namespace {

using Purpose = TopologyFiles::Purpose;

MergedTopology read(const std::vector<std::string_view>& texts, Purpose purpose,
                    bool backwards = false) {
  TopologyFiles files;
  for (size_t turn = 0; turn < texts.size(); ++turn) {
    const size_t i = backwards ? texts.size() - 1 - turn : turn;
    files.add(Lines(texts[i], kInputName + std::to_string(i)).reader());
  }
  return std::move(files).merge(purpose);
}

// Slurm's n[1-99999] is a valid input that takes seconds, which a search has better uses for.
bool names_thousands(std::string_view input) {
  double names = 1;
  bool in_brackets = false;
  for (; !input.empty(); input.remove_prefix(1)) {
    const char c = input.front();
    if (c == '[' || c == ']') in_brackets = c == '[';
    if (!in_brackets && (c == ',' || c == '\n')) names = 1;
    if (in_brackets && c == '-')
      names *= std::max(1.0F, Scanner(input.substr(1)).decimal().value_or(1));
    if (names > 1000 && names < 1e9) return true;
  }
  return false;
}

// Writing replaces the bytes that are not UTF-8, and dot's output escapes control characters.
bool is_plain_text(std::string_view input) {
  return std::ranges::all_of(input, [](char c) { return c == '\n' || (c >= ' ' && c <= '~'); }) &&
         !contains(input, "\\");
}

void require_reads_back(const std::string& written, const Json& expected, std::string_view format) {
  try {
    const Json again = to_json(read({written}, Purpose::inventory).topology);
    require(
        again["links"].size() == expected["links"].size() && (format == "dot" || again == expected),
        fmt::format("the {} reads back the same", format), written + dump(again));
  } catch (const Error& error) {
    require(false, fmt::format("the {} reads back", format), written + error.what());
  }
}

bool run(std::string_view input) {
  if (names_thousands(input)) return false;
  const std::vector<std::string_view> texts = parts_of(input);
  MergedTopology merged;
  if (!is_read([&] { merged = read(texts, Purpose::inventory); })) return false;
  const Json json = to_json(merged.topology);
  for (const ForwardingTable& table : merged.routes) require_round_trip(drift::record_of(table));
  if (is_plain_text(input)) {
    require_reads_back(dump(json), json, "JSON");
    if (merged.topology.link_count() > 0) require_reads_back(to_dot(merged.topology), json, "dot");
  }
  is_read([&] { read(texts, Purpose::diagnosis); });
  if (texts.size() > 1) {
    require(to_json(read(texts, Purpose::inventory, true).topology) == json,
            "the order of files does not matter");
  }
  return true;
}

}  // namespace

std::vector<Target> topology_targets() {
  std::vector<Target> targets;
  for (const char* name :
       {"native", "slurm", "slurm_yaml", "containerlab", "dot", "cable_list", "lldp",
        "ibnetdiscover", "iblinkinfo", "ibdiagnet", "forwarding", "merge"}) {
    targets.push_back({name, run});
  }
  return targets;
}

}  // namespace graylink::fuzz
