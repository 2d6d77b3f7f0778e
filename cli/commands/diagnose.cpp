#include "core/diagnose.hpp"

#include "cli/inputs/evidence_files.hpp"
#include "cli/inputs/hub_job.hpp"
#include "cli/inputs/inputs.hpp"
#include "cli/options/service_options.hpp"
#include "cli/render/report.hpp"
#include "cli/render/verdict_files.hpp"
#include "core/report/link_verdict.hpp"
#include "core/util/error.hpp"
#include "core/util/text.hpp"
#include "postmortem/causes/postmortem.hpp"

namespace graylink::cli {
namespace {

class Diagnose final : public Command {
 public:
  Usage usage() override {
    std::vector<Option> options{
        {"FILE", "",
         "Observations, captures, logs, dumps, or a folder of them; - is standard input", &files_,
         true},
        {"--topology", "FILE", "The fabric's cabling; repeat to merge several", &topologies_},
        {"--link", "A,B", "Judge only the cables between these two", &link_},
        {"--baseline", "FILE", "Also compare with this earlier recording", &baseline_},
        {"--expect-gbps", "N", "What runs of nccl-tests or perftest should reach, in gigabits",
         &expected_gbps_},
        {"--job", "ID", "The job to ask a hub about (default: the one that the log names)", &job_},
        places_.option(),
        {"--json", "", "Print the verdict as JSON", &json_},
        {"--explain", "", "Print what each pass of the inference changed, on standard error",
         &explain_},
        outputs_.html_option(),
        outputs_.junit_option()};
    std::vector<Option> of_hub;
    hub_.add_to(of_hub);
    of_hub.front().help = "Also ask this hub what it saw on the job's paths";
    std::ranges::move(of_hub, std::back_inserter(options));
    return {
        .name = "diagnose",
        .summary = "Give a verdict on recordings, captures, and the logs of a job and its hosts",
        .options = std::move(options),
        .footer = std::string(kVerdictStatusHelp) + R"(

Examples:
  graylink diagnose run.jsonl
  graylink diagnose --topology fabric.json --json gpu*.jsonl.gz
  graylink diagnose --topology fabric.json paths.jsonl gpu*.pcap
  graylink diagnose slurm-4211.out hosts/
  graylink diagnose --hub http://hub.example.com:9477 slurm-4211.out)"};
  }

  int run() override {
    outputs_.open({files_, topologies_});
    const std::optional<double> expected_gbps = parse_expected_gbps(expected_gbps_);
    Evidence evidence;
    auto [topology, account] = read_evidence(topologies_, files_, evidence, places_);
    const std::optional<LinkName> link = parse_link(link_, topology);
    for (const Record& record : read_baseline(baseline_, topology)) evidence.add(record);
    const std::string job = job_.empty() ? account.job : job_;
    postmortem::Postmortem postmortem(std::move(account));
    for (const Record& record : postmortem.records()) evidence.add(record);
    if (!hub_.url.empty() || !job_.empty()) ask_hub(job, postmortem, evidence);

    std::vector<std::string> explanation;
    Verdict verdict = diagnose(evidence, topology, explain_ ? &explanation : nullptr);
    postmortem.complete(verdict, expected_gbps);
    if (link) narrow_to_link(verdict, *link);
    for (const std::string& line : explanation) fmt::print(stderr, "{}\n", printable(line));
    return outputs_.publish(verdict, "diagnosis of " + list_some(files_, 3), json_);
  }

 private:
  void ask_hub(const std::string& job, postmortem::Postmortem& postmortem,
               Evidence& evidence) const {
    if (job.empty()) throw Error("nothing here says which job this was; give its id with --job");
    const Json answer = ask_about_job(hub_, job);
    evidence.note("The hub says: " + answer.value("answer", ""));
    for (Finding& finding : findings_in(answer))
      postmortem.add_incident(std::move(finding), "the hub");
  }

  HubLinkOptions hub_;
  std::string job_;
  std::string expected_gbps_;
  std::vector<std::string> files_;
  std::vector<std::string> topologies_;
  std::string baseline_;
  std::string link_;
  CapturePlaces places_;
  VerdictFiles outputs_;
  bool json_ = false;
  bool explain_ = false;
};

}  // namespace

std::unique_ptr<Command> make_diagnose() {
  return std::make_unique<Diagnose>();
}

}  // namespace graylink::cli
