// Prints the CPU time of one sweep of a sysfs tree, on all threads. counter_sweep.py runs it.
#include <ctime>
#include <thread>

#include <fmt/core.h>

#include "core/records/record_json.hpp"
#include "counters/collector.hpp"
#include "counters/increments.hpp"

namespace {

using namespace graylink;
using namespace std::chrono_literals;

template <class Action>
double cpu_seconds_of(Action action) {
  constexpr int kTurns = 100;
  const std::clock_t began = std::clock();
  for (int turn = 0; turn < kTurns; ++turn) {
    std::this_thread::sleep_for(20ms);
    action();
  }
  return static_cast<double>(std::clock() - began) / CLOCKS_PER_SEC / kTurns;
}

}  // namespace

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  if (argc != 2) {
    fmt::print(stderr, "usage: sweep_cost SYSFS\n");
    return 2;
  }
  counters::Collector collector({.sysfs = argv[1]});
  counters::Sweep last = collector.sweep(10s);
  const double sweep = cpu_seconds_of([&] { last = collector.sweep(10s); });
  const double recorded = cpu_seconds_of([&] {
    counters::Sweep now = collector.sweep(10s);
    for (const PortRecord& record : port_records(last, now, "host")) to_line(record);
    last = std::move(now);
  });
  size_t count = 0;
  for (const counters::PortTotals& port : last.ports) count += port.totals().size();
  fmt::print("{{\"sweep_s\": {}, \"recorded_s\": {}, \"counters\": {}}}\n", sweep, recorded, count);
}
