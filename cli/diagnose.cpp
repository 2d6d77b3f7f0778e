#include "core/diagnose.hpp"

#include "cli/command.hpp"
#include "cli/inputs.hpp"
#include "cli/report.hpp"

namespace graylink::cli {
namespace {

class Diagnose final : public Command {
 public:
  Usage usage() override {
    return {
        .name = "diagnose",
        .summary = "Give a verdict on recorded observations and packet captures",
        .options = {{"FILE", "", "Observations or captures, gzipped or not; - is standard input",
                     &files_, true},
                    {"--topology", "FILE", "The fabric's cabling; repeat to merge several",
                     &topologies_},
                    places_.option(),
                    {"--json", "", "Print the verdict as JSON", &json_}},
        .footer = std::string(kVerdictStatusHelp) + R"(

Examples:
  graylink diagnose run.jsonl
  graylink diagnose --topology fabric.json --json gpu*.jsonl.gz
  graylink diagnose --topology fabric.json paths.jsonl gpu*.pcap)"};
  }

  int run() override {
    Topology topology = read_topologies(topologies_);
    Evidence evidence;
    read_evidence(files_, evidence, topology, places_);
    return print_verdict(diagnose(evidence, topology), json_);
  }

 private:
  std::vector<std::string> files_;
  std::vector<std::string> topologies_;
  CapturePlaces places_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_diagnose() {
  return std::make_unique<Diagnose>();
}

}  // namespace graylink::cli
