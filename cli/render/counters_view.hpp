#pragma once

#include "cli/render/terminal.hpp"
#include "counters/increments.hpp"
#include "counters/switch_poller.hpp"

// What `graylink counters` shows of some ports.
namespace graylink::cli {

// Something that deserves a look. Whether it is a fault is for `diagnose` to say.
struct Anomaly {
  Tone tone = Tone::warning;
  std::string text;
};

struct PortView {
  std::string host;  // empty unless dumps name it
  const counters::PortTotals* port = nullptr;
  std::optional<counters::Increments> increments;
  std::optional<double> seconds;
  bool from_dumps = false;
  std::vector<Anomaly> anomalies;

  std::string name() const;
  PortRecord record() const;
};

// Fills in each port's anomalies, the worst first.
void find_anomalies(std::vector<PortView>& views);

// How a rise in this count is shown.
Tone tone_of(Count count);

// Prints anomalies, a row for each port, and then all counters or only those that indicate trouble.
void write_ports(const std::vector<PortView>& views, bool all, Page& page);

std::string ports_json(const std::vector<PortView>& views,
                       const std::vector<counters::SwitchStatus>& switches, std::optional<double> t,
                       int indent);

}  // namespace graylink::cli
