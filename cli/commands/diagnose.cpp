#include "core/diagnose.hpp"

#include "cli/inputs/inputs.hpp"
#include "cli/options/command.hpp"
#include "cli/render/html_file.hpp"
#include "cli/render/report.hpp"
#include "core/util/text.hpp"

namespace graylink::cli {
namespace {

class Diagnose final : public Command {
 public:
  Usage usage() override {
    return {
        .name = "diagnose",
        .summary = "Give a verdict on recorded observations and packet captures",
        .options =
            {{"FILE", "",
              "Observations, captures, samples or NCCL's logs, gzipped or not; - is standard input",
              &files_, true},
             {"--topology", "FILE", "The fabric's cabling; repeat to merge several", &topologies_},
             {"--baseline", "FILE", "Also compare with this earlier recording", &baseline_},
             places_.option(),
             {"--json", "", "Print the verdict as JSON", &json_},
             {"--explain", "", "Print what each pass of the inference changed, on standard error",
              &explain_},
             html_.option()},
        .footer = std::string(kVerdictStatusHelp) + R"(

Examples:
  graylink diagnose run.jsonl
  graylink diagnose --topology fabric.json --json gpu*.jsonl.gz
  graylink diagnose --topology fabric.json paths.jsonl gpu*.pcap
  graylink diagnose --topology fabric.json slurm-4211.out)"};
  }

  int run() override {
    html_.open({files_, topologies_});
    Evidence evidence;
    const Topology topology = read_evidence(topologies_, files_, evidence, places_);
    for (const Record& record : read_baseline(baseline_, topology)) evidence.add(record);
    std::vector<std::string> explanation;
    const Verdict verdict = diagnose(evidence, topology, explain_ ? &explanation : nullptr);
    for (const std::string& line : explanation) fmt::print(stderr, "{}\n", printable(line));
    return html_.publish(verdict, "diagnosis of " + list_some(files_, 3), json_);
  }

 private:
  std::vector<std::string> files_;
  std::vector<std::string> topologies_;
  std::string baseline_;
  CapturePlaces places_;
  HtmlFile html_;
  bool json_ = false;
  bool explain_ = false;
};

}  // namespace

std::unique_ptr<Command> make_diagnose() {
  return std::make_unique<Diagnose>();
}

}  // namespace graylink::cli
