#include <algorithm>

#include <fmt/format.h>

#include "cli/options/command.hpp"
#include "cli/render/terminal.hpp"
#include "core/util/error.hpp"
#include "core/util/text.hpp"
#include "sim/files.hpp"
#include "sim/placement.hpp"

namespace graylink::cli {
namespace {

constexpr int64_t kMaxFaults = 256;
constexpr auto kLongestRun = std::chrono::hours(1);

constexpr const char* kFooter =
    R"(A fault is KIND[:SIZE][@START[-END]]. Its place is drawn at random, and its size if none is given.
  On a link:      delay:5us  loss:0.5%  corruption:1%  large-loss:5%  rate:10gbit  flap
                  burst:30%  black-hole:25%  shaper:100gbit
  On a device:    switch-delay:5us  switch-loss:1%  nic-delay:5us  nic-loss:5%  slow-pcie
  Not hardware:   incast:50us  ecmp-collision:20us  pause-storm:1ms  stalled-cpu:5ms
                  dead-agent  restarted-agent

Examples:
  graylink simulate --output run --fabric fat-tree:10 --fault delay:3us --fault loss:1%@10s
  graylink diagnose --topology run/topology.json --json run/observations.jsonl |
    graylink simulate --truth run/truth.json --score -
  graylink simulate --output busy --fabric leaf-spine:8x4 --job ring --fault rate:200gbit
  graylink simulate --output big --fabric clos:32768 --random-faults 16 --totals)";

sim::Paths paths_named(const std::string& name) {
  using enum sim::Paths;
  for (const auto& [spelling, paths] : {std::pair{"exact", exact},
                                        {"half", half},
                                        {"none", none},
                                        {"stale", stale},
                                        {"sprayed", sprayed},
                                        {"adaptive", adaptive},
                                        {"mistraced", mistraced}}) {
    if (equal_ignoring_case(name, spelling)) return paths;
  }
  throw Error("--paths cannot be {}; give exact, half, none, stale, sprayed, adaptive or mistraced",
              quote(name));
}

sim::Workload workload_named(const std::string& name) {
  for (size_t i = 0; i < sim::kWorkloadNames.size(); ++i) {
    if (equal_ignoring_case(name, sim::kWorkloadNames.at(i))) return static_cast<sim::Workload>(i);
  }
  throw Error("--job cannot be {}; give one of {}", quote(name),
              fmt::join(sim::kWorkloadNames, ", "));
}

class Simulate final : public Command {
 public:
  Usage usage() override {
    return {
        .name = "simulate",
        .summary = "Simulate a fabric with faults, or score a verdict against one",
        .options =
            {{"--output", "DIR", "Where to write topology.json, observations.jsonl and truth.json",
              &output_},
             {"--fabric", "SHAPE",
              "leaf-spine:4x2 (the default), rails:1024, planes:1024, fat-tree:10 or clos:32768, "
              "with any size",
              &scenario_.fabric.shape},
             {"--parallel", "N", "Cables between each pair of joined switches",
              Bounded{&parallel_, 1, 8}},
             {"--missing", "PERCENT", "Cables between switches that carry nothing",
              Bounded{&missing_, 0, 40}},
             {"--mixed-speeds", "", "Mix switches of 100, 200 and 400 Gb/s",
              &scenario_.fabric.mixed_speeds},
             {"--cut-through", "", "Have switches forward a packet before all of it has arrived",
              &scenario_.fabric.cut_through},
             {"--mixed-nics", "", "Give a third of the hosts NICs that stamp large packets later",
              &scenario_.mixed_nics},
             {"--longest-cable", "METRES", "Make a tenth of the cables between switches up to this",
              Bounded{&longest_, 1, 100'000}},
             {"--fault", "FAULT", "Add a fault, as below; repeat for more", &faults_},
             {"--random-faults", "N", "Add hardware faults of random kinds, half of them part-way",
              Bounded{&random_faults_, 0, kMaxFaults}},
             {"--paths", "KNOWN",
              "exact (the default), half, none, stale, sprayed, adaptive or mistraced", &paths_},
             {"--duration", "TIME", "Whole seconds to simulate; 30s by default", &duration_},
             {"--rate", "N", "Probe packets a second for each NIC; 150 by default, 0 for none",
              Bounded{&rate_, 0, 10'000}},
             {"--job", "WORKLOAD", "Load the fabric: ring, overlap, one-ring, all-to-all or incast",
              &workload_},
             {"--stamp-noise", "NS", "The noise of a round trip by the NICs' clocks; 40 by default",
              Bounded{&stamp_noise_, 0, 100'000}},
             {"--passive-flows", "N", "Add a job's short, heavy-tailed flows",
              Bounded{&passive_, 0, 2'000'000}},
             {"--counters", "", "Add the counters of every NIC and switch port",
              &scenario_.counters},
             {"--software-clock", "", "Time the probes without the NICs' clocks",
              &scenario_.software_clock},
             {"--clock-offsets", "", "Set each host's clock up to a day out",
              &scenario_.clock_offsets},
             {"--totals", "", "Write one line for each flow and size, not one a second", &totals_},
             {"--seed", "N", "The same seed gives the same files; 1 by default",
              Bounded{&seed_, 0, INT64_MAX}},
             {"--score", "FILE", "Score this verdict instead; - is standard input", &verdict_},
             {"--truth", "FILE", "The truth.json to score it against", &truth_},
             {"--json", "", "Print the truth or the score as JSON", &json_}},
        .footer = kFooter};
  }

  int run() override {
    const bool scoring = !verdict_.empty() && !truth_.empty() && output_.empty();
    if (!scoring && (output_.empty() || !verdict_.empty() || !truth_.empty())) {
      throw Error("simulate does one of two things; give --output DIR, or --score and --truth");
    }
    fmt::print("{}", scoring ? score() : simulate());
    return kExitOk;
  }

 private:
  sim::Scenario scenario() const {
    if (duration_.count() % 1000 != 0 || duration_ > kLongestRun) {
      throw Error("--duration must be whole seconds, up to 1h; give a time such as 30s");
    }
    if (std::ssize(faults_) > kMaxFaults) {
      throw Error("there are {} faults; give at most {}", faults_.size(), kMaxFaults);
    }
    sim::Scenario made = scenario_;
    made.fabric.parallel = parallel_.value_or(1);
    made.fabric.missing = static_cast<double>(missing_.value_or(0)) / 100;
    made.fabric.longest_m = static_cast<double>(longest_.value_or(0));
    made.paths = paths_named(paths_);
    made.seed = seed_.value_or(1);
    made.seconds = static_cast<int>(duration_.count() / 1000);
    if (rate_) made.packets_per_second = static_cast<double>(*rate_);
    made.passive_flows = passive_.value_or(0);
    made.workload = workload_named(workload_);
    if (stamp_noise_) made.stamp_noise_us = static_cast<double>(*stamp_noise_) / 1000;
    made.timed = !totals_;
    sim::Rng rng(made.seed, sim::Stream::choices);
    made.faults = sim::draw_faults(sim::probed_faults(), random_faults_.value_or(0),
                                   made.timed ? made.seconds : 0, rng);
    for (const std::string& fault : faults_) made.faults.push_back(sim::parse_fault(fault));
    return made;
  }

  std::string simulate() const {
    sim::Simulation simulation(scenario());
    const uint64_t records = sim::write_run(simulation, output_);
    const sim::Truth truth = simulation.truth();
    if (json_) return sim::to_json_text(truth) + '\n';
    Page page = Page::for_stdout();
    page.line(fmt::format("Wrote {} to {}: {}, {}, {}.", count_of(records, "record"), output_,
                          count_of(simulation.fabric().nics.size(), "NIC"),
                          count_of(simulation.flows().size(), "flow"),
                          count_of(truth.size(), "fault")));
    for (const sim::TrueFault& fault : truth) page.line("  " + fault.describe());
    return page.text();
  }

  std::string score() const {
    const sim::Truth truth = sim::read_truth(truth_);
    const std::vector<Finding> findings = sim::read_findings(verdict_);
    const sim::Score score = sim::score(findings, truth);
    const std::vector<std::string> complaints = sim::complaints(score, findings, truth, false);
    if (json_) return sim::to_json_text(score, complaints) + '\n';
    Page page = Page::for_stdout();
    page.line(
        fmt::format("{} above the floor: {} found exactly, {} within a group; {}.",
                    count_of(score.exact.recall.total, "hardware fault"), score.exact.recall.hits,
                    score.grouped.recall.hits - score.exact.recall.hits,
                    count_of(score.grouped.precision.total - score.grouped.precision.hits,
                             "false finding")),
        complaints.empty() ? Tone::good : Tone::warning);
    for (const std::string& complaint : complaints) page.line("  " + complaint);
    return page.text();
  }

  sim::Scenario scenario_;
  std::string output_;
  std::string verdict_;
  std::string truth_;
  std::string paths_ = "exact";
  std::string workload_ = "none";
  std::vector<std::string> faults_;
  std::chrono::milliseconds duration_ = std::chrono::seconds(30);
  std::optional<int64_t> parallel_;
  std::optional<int64_t> missing_;
  std::optional<int64_t> longest_;
  std::optional<int64_t> random_faults_;
  std::optional<int64_t> rate_;
  std::optional<int64_t> passive_;
  std::optional<int64_t> stamp_noise_;
  std::optional<int64_t> seed_;
  bool totals_ = false;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_simulate() {
  return std::make_unique<Simulate>();
}

}  // namespace graylink::cli
