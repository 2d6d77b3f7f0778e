#include "counters/readiness.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "core/util/text.hpp"
#include "counters/collector.hpp"

namespace graylink::counters {

Readiness check_readiness() {
  Readiness readiness{.sensor = "NIC counters"};
  const Sweep sweep = Collector({.quiet = true}).sweep(std::chrono::seconds(2));
  for (const PortTotals& port : sweep.ports) {
    std::vector<std::string> sources;
    std::vector<std::string> problems;
    for (const Reading& reading : port.readings) {
      const std::string source(name_of(reading.source));
      if (!reading.ok()) {
        problems.push_back(
            fmt::format("{}: {}: {}", port.id.name, source,
                        reading.stuck ? "the driver does not answer" : reading.problem));
      } else if (std::ranges::find(sources, source) == sources.end()) {
        sources.push_back(source);
      }
    }
    const size_t readable =
        std::ranges::count_if(port.totals(), [](const Total& t) { return t.value.has_value(); });
    readiness.ready = readiness.ready || readable > 0;
    readiness.details.push_back(fmt::format(
        "{}: {} from {}", port.id.name, count_of(readable, "counter"), fmt::join(sources, ", ")));
    std::ranges::move(problems, std::back_inserter(readiness.details));
  }
  if (sweep.ports.empty()) {
    readiness.details.emplace_back(
        "this host has no RDMA port; `graylink counters` still reads saved dumps and polls "
        "switches");
  }
  return readiness;
}

}  // namespace graylink::counters
