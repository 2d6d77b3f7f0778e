#include <algorithm>

#include "base/log.hpp"
#include "cli/inputs/inputs.hpp"
#include "cli/options/command.hpp"
#include "core/topology/formats/dot.hpp"
#include "core/topology/topology_json.hpp"
#include "core/util/error.hpp"
#include "core/util/json_writer.hpp"
#include "core/util/text.hpp"

namespace graylink::cli {
namespace {

constexpr size_t kMaxWarnings = 50;

// The first link of each cable that runs below the rate that it could.
std::vector<LinkId> slow_links(const Topology& topology) {
  std::vector<LinkId> links;
  for (LinkId link = 0; link < topology.link_count(); link += 2) {
    const Port& port = topology.from(link);
    if (port.rate_gbps > 0 && port.rate_gbps < port.possible_gbps) links.push_back(link);
  }
  return links;
}

void add_findings(const MergedTopology& merged, Json& json) {
  Json differences;
  for (const Difference& difference : merged.differences) {
    Json item = {{"kind", to_string(difference.kind)}, {"at", difference.at}};
    set_known(item, "declared", difference.declared);
    set_known(item, "seen", difference.seen);
    item["text"] = difference.text;
    differences.push_back(std::move(item));
  }
  Json slow;
  for (const LinkId link : slow_links(merged.topology)) slow.push_back(json["links"][link / 2]);
  set_known(json, "differences", differences);
  set_known(json, "slow_links", slow);
}

// An object of lists with one item a line, which suits grep and diff.
void print_by_lines(const Json& json) {
  std::string text;
  for (const auto& [key, list] : json.items()) {
    text += fmt::format("{}\"{}\": [", text.empty() ? "{" : ",\n ", key);
    for (const Json& item : list) {
      text += &item == &list.front() ? "\n  " : ",\n  ";
      text += dump(item);
    }
    text += ']';
  }
  fmt::print("{}}}\n", text);
}

void summarise(const MergedTopology& merged) {
  const Topology& topology = merged.topology;
  const auto label = [&](const Port& port) {
    return end_label(topology.node(port.node), port.name);
  };
  for (const std::string& remark : merged.remarks) log::warn("{}", remark);
  for (const std::string& note : as_notes(merged.differences, kMaxWarnings)) log::warn("{}", note);
  const std::vector<LinkId> slow = slow_links(topology);
  for (size_t i = 0; i < std::min(slow.size(), kMaxWarnings); ++i) {
    const Port& port = topology.from(slow[i]);
    log::warn("Slow: {} to {} runs at {} Gb/s, and could run at {}.", label(port),
              label(topology.to(slow[i])), port.rate_gbps, port.possible_gbps);
  }
  const size_t nics = std::ranges::count_if(topology.nodes(), &Node::is_nic);
  log::info("{}, {} and {}; {} and {}", count_of(nics, "NIC"),
            count_of(topology.nodes().size() - nics, "switch"),
            count_of(topology.link_count() / 2, "cable"),
            count_of(merged.differences.size(), "difference"), count_of(slow.size(), "slow link"));
}

class TopologyCommand final : public Command {
 public:
  Usage usage() override {
    return {
        .name = "topology",
        .summary = "Merge topology files, and compare the cabling seen with the cabling declared",
        .options = {{"FILE", "", "Topologies or recordings; HOST=FILE says where LLDP was listed",
                     &files_, true},
                    {"--json", "", "Add the differences and the slow links to the JSON", &json_},
                    {"--dot", "", "Print a Graphviz graph instead", &dot_}},
        .footer =
            R"(Prints the native JSON, which --topology reads. Files are recognised by content.
  Declared: native JSON, Slurm's topology, PTM dot, containerlab, a CSV cable list
  Seen:     ibnetdiscover, iblinkinfo, lldpctl, the paths in a recording

Examples:
  scontrol show topology | graylink topology - > fabric.json
  iblinkinfo | graylink topology --json cables.csv -
  graylink topology --dot topology.dot gpu1=lldp.json run.jsonl | dot -Tsvg > fabric.svg)"};
  }

  int run() override {
    if (json_ && dot_) throw Error("--json and --dot both use standard output; give one of them");
    const MergedTopology merged = read_cabling(files_);
    if (dot_) {
      fmt::print("{}", to_dot(merged.topology));
    } else {
      Json json = to_json(merged.topology);
      if (json_) add_findings(merged, json);
      print_by_lines(json);
    }
    std::fflush(stdout);  // so that on a terminal the summary comes last
    summarise(merged);
    return kExitOk;
  }

 private:
  std::vector<std::string> files_;
  bool json_ = false;
  bool dot_ = false;
};

}  // namespace

std::unique_ptr<Command> make_topology() {
  return std::make_unique<TopologyCommand>();
}

}  // namespace graylink::cli
