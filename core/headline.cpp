#include "core/headline.hpp"

#include <cmath>

#include <fmt/core.h>

#include "core/text.hpp"

namespace graylink {
namespace {

std::string subject_of(const Finding& finding) {
  const Suspect& suspect = finding.suspect;
  if (suspect.kind != Suspect::Kind::link) {
    std::string label = suspect.label();
    label.front() = static_cast<char>(std::toupper(label.front()));
    return finding.symptom == Symptom::absent ? suspect.name : label;
  }
  const std::string from = with_port(suspect.from, suspect.from_port);
  const std::string to = with_port(suspect.to, suspect.to_port);
  return finding.direction_is_known() ? fmt::format("Link {} → {}", from, to)
                                      : fmt::format("Cable {} ↔ {}", from, to);
}

std::string predicate_of(const Finding& finding) {
  const std::string_view packets = finding.large_packets ? "large packets" : "packets";
  if (finding.loss_rate)
    return fmt::format("loses {} of {}", format_percent(*finding.loss_rate), packets);
  if (finding.added_delay_us) {
    const std::string delay = format_microseconds(*finding.added_delay_us);
    return fmt::format("adds {} of delay{}", delay,
                       finding.large_packets ? " to large packets" : "");
  }
  return finding.symptom == Symptom::absent ? "is missing from the check" : "reaches no other NIC";
}

// Rounded down, so that it never claims certainty.
std::string format_confidence(double confidence) {
  return fmt::format("{:.1f}%", std::min(std::floor(confidence * 1000), 999.0) / 10);
}

}  // namespace

std::string with_port(const std::string& node, const std::string& port) {
  return port.empty() || port == node ? node : fmt::format("{} (port {})", node, port);
}

std::string headline_of(const Finding& finding) {
  const std::string statement = fmt::format("{} {}", subject_of(finding), predicate_of(finding));
  if (finding.symptom == Symptom::absent) return statement + ".";
  std::string doubt;
  if (!finding.names_one_cable()) {
    doubt = finding.alternatives.size() == 1
                ? fmt::format(", or {} does", finding.alternatives.front().label())
                : fmt::format(", or one of {} other suspects does", finding.alternatives.size());
  } else if (!finding.direction_is_known()) {
    doubt = ", in a direction that round trips cannot tell";
  }
  return fmt::format("{}{} (confidence {}).", statement, doubt,
                     format_confidence(finding.confidence));
}

}  // namespace graylink
