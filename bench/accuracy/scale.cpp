#include "bench/accuracy/scale.hpp"

#include <algorithm>
#include <chrono>
#include <ctime>
#include <fstream>

#include <fmt/core.h>
#include <malloc.h>

#include "bench/accuracy/feed.hpp"
#include "core/util/statistics.hpp"
#include "core/util/text.hpp"
#include "sim/placement.hpp"
#include "sim/score.hpp"

namespace graylink::bench {
namespace {

constexpr int kSeconds = 36;  // long enough for the window to slide
constexpr size_t kFaults = 16;

double cpu_seconds() {
  return static_cast<double>(std::clock()) / CLOCKS_PER_SEC;
}

double wall_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

double status_mib(std::string_view key) {
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with(key)) return std::stod(line.substr(key.size() + 1)) / 1024;
  }
  return 0;
}

struct Cost {
  size_t flows = 0;
  double plan_s = 0;
  std::vector<double> update_cpu_s;
  std::vector<double> update_wall_s;
  std::vector<double> feed_cpu_s;
  double peak_mib = 0;
  sim::Accuracy accuracy;
};

Cost measure(size_t nics, uint64_t seed) {
  sim::Rng rng(seed, sim::Stream::choices);
  Cost cost{.plan_s = -cpu_seconds()};
  sim::Simulation simulation(
      {.fabric = {.shape = fmt::format("clos:{}", nics)},
       .faults = sim::draw_faults(sim::probed_faults(), kFaults, kSeconds / 2.0, rng),
       .seed = seed,
       .seconds = kSeconds});
  cost.plan_s += cpu_seconds();
  cost.flows = simulation.flows().size();

  // The simulator makes its own tables in its first step, which must not count as the Monitor's.
  const double start = cpu_seconds();
  simulation.step({-1, 0}, [](const Record&, size_t) {});
  const double first_step_s = cpu_seconds() - start;
  simulation.step({-1, 0}, [](const Record&, size_t) {});
  const double step_s = cpu_seconds() - start - first_step_s;
  malloc_trim(0);
  std::ofstream("/proc/self/clear_refs") << 5;  // resets the peak
  const double before_mib = status_mib("VmRSS");

  Monitor monitor(simulation.fabric().topology);
  Feed feed(simulation, monitor);
  for (int second = 1; second <= kSeconds; ++second) {
    const double now = second;
    const double began = cpu_seconds();
    simulation.step({now - 1, now},
                    [&](const Record& record, size_t flow) { feed.add(record, flow, now); });
    const double fed = cpu_seconds();
    const double fed_wall = wall_seconds();
    const Monitor::Update update = monitor.update(now);
    cost.update_cpu_s.push_back(cpu_seconds() - fed);
    cost.update_wall_s.push_back(wall_seconds() - fed_wall);
    cost.feed_cpu_s.push_back(std::max(0.0, fed - began - step_s));
    if (second == kSeconds) {
      cost.accuracy = sim::score(update.verdict.findings, simulation.truth()).exact;
    }
  }
  cost.peak_mib = status_mib("VmHWM") - before_mib;
  return cost;
}

std::string median_first_most(const std::vector<double>& seconds) {
  return fmt::format("{:.2f} s, {:.2f} s, {:.2f} s", median(seconds), seconds.front(),
                     std::ranges::max(std::span(seconds).subspan(1)));
}

}  // namespace

void print_scale(uint64_t seed) {
  fmt::print(
      "\n### Cost of an update\n\n"
      "| NICs | Flows | Build, plan and trace | Taking in a second | Update: median, first, most "
      "after it | The same on the clock | Peak memory | Exact, of {} faults | False |\n"
      "|---|---|---|---|---|---|---|---|---|\n",
      kFaults);
  std::vector<Cost> costs;
  for (const size_t nics : {3072, 32'768}) {
    const Cost& cost = costs.emplace_back(measure(nics, seed));
    const auto& [precision, recall] = cost.accuracy;
    fmt::print(
        "| {} | {} | {:.1f} s | {:.3f} s | {} | {} | {:.0f} MiB | {} of {} above the floor | {} "
        "|\n",
        format_count(nics), format_count(cost.flows), cost.plan_s, median(cost.feed_cpu_s),
        median_first_most(cost.update_cpu_s), median_first_most(cost.update_wall_s), cost.peak_mib,
        recall.hits, recall.total, precision.total - precision.hits);
    std::fflush(stdout);
  }
  const double input = static_cast<double>(costs[1].flows) / static_cast<double>(costs[0].flows);
  const double time = median(costs[1].update_cpu_s) / median(costs[0].update_cpu_s);
  fmt::print(
      "\nTimes are CPU time unless marked. {:.1f} times the flows cost {:.1f} times the time, "
      "which is {:.1f} for 10.\n",
      input, time, time / input * 10);
}

}  // namespace graylink::bench
