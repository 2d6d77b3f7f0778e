#include "sim/score.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "core/util/text.hpp"

namespace graylink::sim {
namespace {

bool same_place(const Suspect& a, const Suspect& b) {
  const auto same = equal_ignoring_case;
  return a.kind == b.kind && same(a.name, b.name) && same(a.from, b.from) && same(a.to, b.to) &&
         same(a.from_port, b.from_port) && same(a.to_port, b.to_port);
}

std::string label(const Suspect& suspect) {
  return suspect.from_port.empty() ? suspect.label()
                                   : fmt::format("{} ({})", suspect.label(), suspect.from_port);
}

std::string describe(const Finding& finding) {
  std::string text = fmt::format("{}: {}, {}", label(finding.suspect), name_of(finding.symptom),
                                 name_of(finding.cause));
  if (finding.added_delay_us) text += ", " + format_microseconds(*finding.added_delay_us);
  if (finding.loss_rate) text += ", " + format_percent(*finding.loss_rate);
  text += fmt::format(", confidence {:.3f}", finding.confidence);
  std::vector<std::string> others;
  others.reserve(finding.alternatives.size());
  for (const Suspect& other : finding.alternatives) others.push_back(label(other));
  return others.empty() ? text : text + ", or " + list_some(others, 4);
}

bool blames_healthy(const Finding& finding, const Truth& truth) {
  using enum Suspect::Kind;
  if (finding.suspect.kind == host || finding.suspect.kind == nic) return false;
  if (finding.cause == Cause::congestion) return false;
  return std::ranges::none_of(truth, [&](const TrueFault& fault) {
    const bool at_root =
        fault.kind == FaultKind::pause_storm && finding.cause == Cause::pause_storm;
    return (is_hardware(fault.kind) || at_root) && match(finding, fault) != Match::none;
  });
}

Score::OfFault judge(const TrueFault& fault, std::span<const Finding> findings) {
  Score::OfFault result{.right_cause = true};
  for (const Finding& finding : findings) {
    const Match how = match(finding, fault);
    if (how == Match::none) continue;
    const size_t group = 1 + finding.alternatives.size();
    result.group = result.match == Match::none ? group : std::min(group, result.group);
    result.match = std::max(result.match, how);
    result.right_cause &= cause_of(fault.kind).value_or(finding.cause) == finding.cause;
  }
  result.right_cause &= result.match != Match::none;
  return result;
}

}  // namespace

std::string TrueFault::describe() const {
  std::string text(name_of(kind));
  if (unit_of(kind) == Unit::microseconds) text += " " + format_microseconds(size);
  if (unit_of(kind) == Unit::share) text += " " + format_percent(size);
  if (unit_of(kind) == Unit::gbps) text += fmt::format(" {:.3g} Gb/s", size);
  text += " on " + label(places.front());
  if (begin_s > 0) text += fmt::format(" from {:.1f} s", begin_s);
  if (end_s) text += fmt::format(" until {:.1f} s", *end_s);
  if (expected_losses > 0) text += fmt::format(", {:.1f} expected losses", expected_losses);
  return above_floor ? text : text + ", below the floor";
}

Match match(const Finding& finding, const TrueFault& fault) {
  const auto is_it = [&](const Suspect& suspect) {
    return std::ranges::any_of(fault.places,
                               [&](const Suspect& place) { return same_place(suspect, place); });
  };
  if (is_it(finding.suspect)) {
    return std::ranges::all_of(finding.alternatives, is_it) ? Match::exact : Match::group;
  }
  return std::ranges::any_of(finding.alternatives, is_it) ? Match::group : Match::none;
}

double Accuracy::f1() const {
  const double sum = precision.value() + recall.value();
  return sum == 0 ? 0 : 2 * precision.value() * recall.value() / sum;
}

bool Score::blames_healthy() const {
  return std::ranges::any_of(findings, &OfFinding::blames_healthy);
}

Score score(std::span<const Finding> findings, const Truth& truth, Floor floor) {
  Score result;
  for (const TrueFault& fault : truth) {
    Score::OfFault& judged = result.faults.emplace_back(judge(fault, findings));
    judged.required = is_hardware(fault.kind) && (fault.above_floor || floor == Floor::ignored);
    if (!judged.required) continue;
    result.exact.recall.add(judged.match == Match::exact);
    result.grouped.recall.add(judged.match != Match::none);
    if (judged.match == Match::exact) result.exact.precision.add(true);
    if (judged.match != Match::none) result.grouped.precision.add(true);
  }
  for (const Finding& finding : findings) {
    Match best = Match::none;
    bool holds_required = false;
    for (size_t i = 0; i < truth.size(); ++i) {
      const Match how = match(finding, truth[i]);
      best = std::max(best, how);
      holds_required |= how != Match::none && result.faults[i].required;
    }
    result.findings.push_back({best, blames_healthy(finding, truth)});
    // Reporting a congested link as broken is wrong, even though the location is right.
    const bool wrong = best == Match::none || result.findings.back().blames_healthy;
    if (wrong) result.grouped.precision.add(false);
    if (wrong || (best == Match::group && holds_required)) result.exact.precision.add(false);
  }
  return result;
}

std::vector<std::string> complaints(const Score& score, std::span<const Finding> findings,
                                    const Truth& truth, bool causes) {
  std::vector<std::string> lines;
  for (size_t i = 0; i < truth.size(); ++i) {
    const Score::OfFault& judged = score.faults[i];
    const bool wanted = judged.required || (causes && truth[i].above_floor);
    if (!wanted) continue;
    if (judged.match == Match::none) lines.push_back("missed: " + truth[i].describe());
    for (const Finding& finding : findings) {
      const Match how = match(finding, truth[i]);
      const bool vague = how == Match::group && judged.required;
      const bool miscalled = causes && how != Match::none && !judged.right_cause;
      if (!vague && !miscalled) continue;
      lines.push_back(fmt::format("{}: {}; found as {}", vague ? "vague" : "wrong cause",
                                  truth[i].describe(), describe(finding)));
    }
  }
  for (size_t i = 0; i < findings.size(); ++i) {
    const Score::OfFinding& judged = score.findings[i];
    if (judged.match == Match::none || judged.blames_healthy) {
      lines.push_back("false: " + describe(findings[i]));
    }
  }
  return lines;
}

}  // namespace graylink::sim
