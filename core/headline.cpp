#include "core/headline.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "core/findings/causes/causes.hpp"
#include "core/report/advice.hpp"
#include "core/topology/discovery.hpp"
#include "core/util/statistics.hpp"
#include "core/util/text.hpp"

namespace graylink {
namespace {

std::string subject_of(const Finding& finding) {
  const Suspect& suspect = finding.suspect;
  if (suspect.kind != Suspect::Kind::link) {
    std::string label = suspect.label();
    label.front() = static_cast<char>(std::toupper(label.front()));
    return finding.symptom == Symptom::absent ? suspect.name : label;
  }
  if (suspect.from == "*") return "Every path";
  if (names_a_bundle(finding)) return fmt::format("A cable of the bundle {}", suspect.label());
  const std::string from = with_port(suspect.from, suspect.from_port);
  const std::string to = with_port(suspect.to, suspect.to_port);
  if (suspect.from == kUnmappedNetwork || suspect.to == kUnmappedNetwork) {
    const bool is_inbound = suspect.from == kUnmappedNetwork;
    const std::string_view link = is_inbound ? "link into" : "link out of";
    return fmt::format("The {} {}", finding.direction_is_known() ? link : "cable of",
                       is_inbound ? to : from);
  }
  return finding.direction_is_known() ? fmt::format("Link {} → {}", from, to)
                                      : fmt::format("Cable {} ↔ {}", from, to);
}

std::string rate_predicate(const Finding& finding) {
  if (!finding.rate_gbps) return "runs below its proper rate";
  const bool in_gigabits = finding.expected_gbps.value_or(*finding.rate_gbps) >= 1;
  const auto figure = [&](double gbps) { return to_two_digits(in_gigabits ? gbps : gbps * 1000); };
  const std::string_view unit = in_gigabits ? "Gb/s" : "Mb/s";
  if (!finding.expected_gbps)
    return fmt::format("carries only about {:g} {}", figure(*finding.rate_gbps), unit);
  return fmt::format("carries about {:g} of {:g} {}", figure(*finding.rate_gbps),
                     figure(*finding.expected_gbps), unit);
}

std::string predicate_of(const Finding& finding) {
  const std::string_view of_cause = causes::profile_of(finding.cause).predicate;
  if (!of_cause.empty()) return std::string(of_cause);
  const bool is_full = finding.cause == Cause::congestion;
  const std::string delay = format_microseconds(finding.added_delay_us.value_or(0));
  switch (finding.symptom) {
    case Symptom::loss:
      if (!finding.loss_rate) return "loses packets";
      return fmt::format("{}loses {} of {}packets", is_full ? "is congested and " : "",
                         format_percent(finding.loss_rate.value_or(0)),
                         finding.large_packets ? "large " : "");
    case Symptom::delay:
      return fmt::format("{}adds {} of delay{}", is_full ? "is congested and " : "", delay,
                         finding.large_packets ? " to large packets" : "");
    case Symptom::errors:
      return "has bit errors";
    case Symptom::down:
      if (finding.suspect.kind == Suspect::Kind::host) return "had a port go down";
      return finding.cause == Cause::link_down ? "went down" : "is down";
    case Symptom::hang:
      return "hung its job";
    case Symptom::crash:
      return "failed first, and took its job with it";
    case Symptom::rate:
      return rate_predicate(finding);
    case Symptom::light:
      return "has optical power outside its module's limits";
    case Symptom::pause:
      return "is the root of a pause storm";
    case Symptom::unreachable:
      return finding.suspect.id == Suspect::kOffFabric ? "lost its connections to several peers"
                                                       : "reaches no other NIC";
    case Symptom::straggler:
      return "holds up its job";
    case Symptom::bandwidth:
      return is_full ? "is full" : "carries less than it should";
    default:
      return "does not report";
  }
}

// Rounded down, so that it never claims certainty.
std::string format_confidence(double confidence) {
  return fmt::format("{:.1f}%", std::min(std::floor(confidence * 1000), 999.0) / 10);
}

}  // namespace

std::string_view prefix_of(Finding::Outcome outcome) {
  return std::array{"", "Cleared: ", "Unmeasured: ", "Repaired: "}.at(static_cast<size_t>(outcome));
}

std::string headline_of(const Finding& finding) {
  const std::string statement = fmt::format("{} {}", subject_of(finding), predicate_of(finding));
  if (finding.symptom == Symptom::absent) return statement + ".";
  std::string doubt;
  if (!finding.names_one_cable() && !names_a_bundle(finding)) {
    doubt = finding.alternatives.size() == 1
                ? fmt::format(", or {} does", finding.alternatives.front().label())
                : fmt::format(", or one of {} other suspects does", finding.alternatives.size());
  } else if (!finding.direction_is_known() && finding.cause != Cause::flap &&
             finding.cause != Cause::reduced_rate &&
             (finding.symptom == Symptom::delay || finding.symptom == Symptom::loss)) {
    doubt = ", in a direction that round trips cannot tell";
  }
  return fmt::format("{}{} (confidence {}).", statement, doubt,
                     format_confidence(finding.confidence));
}

}  // namespace graylink
