#include "bench/accuracy/tables.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

namespace graylink::bench {
namespace {

using sim::Match;
using sim::Ratio;
using Cells = std::vector<std::string>;

constexpr std::array kBinEdges{0.0, 0.1, 0.3, 0.5, 0.7, 0.9, 0.97, 0.997, 1.0};
constexpr double kNever = std::numeric_limits<double>::infinity();

// The value that this share of them do not exceed.
double rank(std::vector<double> values, double share) {
  if (values.empty()) return kNever;
  std::ranges::sort(values);
  const auto count = static_cast<size_t>(std::ceil(share * static_cast<double>(values.size())));
  return values[std::max<size_t>(count, 1) - 1];
}

// Rounded down, so that a figure that misses its target never prints as the target.
std::string figure(double value) {
  return fmt::format("{:.3f}", std::floor(value * 1000 + 1e-9) / 1000);
}

std::string share(const Ratio& ratio) {
  return ratio.total == 0 ? "" : figure(ratio.value());
}

std::string counted(const Ratio& ratio) {
  return ratio.total == 0 ? "" : fmt::format("{} of {}", ratio.hits, ratio.total);
}

std::string both(const sim::Accuracy& accuracy) {
  return figure(accuracy.precision.value()) + " / " + figure(accuracy.recall.value());
}

std::string ranks(const std::vector<double>& values, std::string_view unit) {
  if (values.empty()) return "";
  Cells parts;
  for (const double at : {0.5, 0.9, 1.0}) {
    const double value = rank(values, at);
    parts.push_back(value == kNever ? "never"
                                    : fmt::format("{:.{}f}{}", value, unit.empty() ? 0 : 1, unit));
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

void print_line(const Cells& cells) {
  fmt::print("| {} |\n", fmt::join(cells, " | "));
}

void print_head(std::string_view title, const Cells& cells) {
  fmt::print("\n### {}\n\n", title);
  print_line(cells);
  fmt::print("|{}|\n", fmt::join(Cells(cells.size(), "---"), "|"));
}

// The columns of a measure's table, with their headings.
std::vector<std::pair<std::string, std::string>> columns(Measure measure, const Totals& t) {
  const std::string faults = std::to_string(t.exact.recall.total);
  switch (measure) {
    case Measure::innocent:
      return {{"Runs that blame a cable or switch", counted(t.blamed)},
              {"Of those with counters", counted(t.blamed_with_counters)},
              {"Runs with any false finding", counted(t.any_false)},
              {"Threshold blames", counted(t.threshold_blamed)},
              {"Voting blames", counted(t.voting_blamed)}};
    case Measure::cause:
      return {{"Found with the right cause", counted(t.cause)},
              {"Share", share(t.cause)},
              {"Share of those found", share(t.cause_when_found)},
              {"Exact P / R", both(t.exact)},
              {"Runs that blame a healthy cable", counted(t.blamed)}};
    case Measure::capacity:
      return {{"Exact P / R", both(t.exact)},
              {"With `reduced_rate` and its rate within 20%", counted(t.rate_is_close)},
              {"Runs that blame a healthy cable", counted(t.blamed)}};
    case Measure::capacity_time:
    case Measure::time:
      return {{"Faults", std::to_string(t.found_s.size())},
              {"To a finding: median, 90%, most", ranks(t.found_s, " s")},
              {"To the exact link", ranks(t.exact_s, " s")},
              {"Runs that blame a healthy cable", counted(t.blamed)}};
    case Measure::passive:
      return {{"Faults", faults},
              {"First named P / R", both(t.first_named)},
              {"Its F1", figure(t.first_named.f1())},
              {"Exact P / R", both(t.exact)},
              {"Its F1", figure(t.exact.f1())},
              {"In group P / R", both(t.grouped)},
              {"Threshold P / R", both(t.threshold)},
              {"Voting P / R", both(t.voting)}};
    case Measure::flicker:
      return {{"Faults that opened twice", counted(t.flickered)},
              {"Exact P / R", both(t.exact)},
              {"From repair to closing: median, 90%, most", ranks(t.closed_s, " s")},
              {"Runs that blame a healthy cable", counted(t.blamed)}};
    default:
      return {{"Faults", faults},
              {"Exact P / R", both(t.exact)},
              {"F1", figure(t.exact.f1())},
              {"In group P / R", both(t.grouped)},
              {"Group: median, 90%, most", ranks(t.groups, "")},
              {"Threshold P / R", both(t.threshold)},
              {"Voting P / R", both(t.voting)}};
  }
}

struct Outcome {
  std::string target;
  std::string measured;
  bool met = false;
};

Outcome outcome(Measure measure, const Totals& t) {
  const auto at_least = [&](double least) {
    return Outcome{fmt::format("Precision and recall ≥ {}", least), both(t.exact),
                   std::min(t.exact.precision.value(), t.exact.recall.value()) >= least};
  };
  switch (measure) {
    case Measure::exact:
      return at_least(0.99);
    case Measure::half:
    case Measure::stale:
      return at_least(0.97);
    case Measure::capacity:
      return {"Precision, recall and rates within 20% ≥ 0.98",
              both(t.exact) + " / " + share(t.rate_is_close),
              at_least(0.98).met && t.rate_is_close.value() >= 0.98};
    case Measure::capacity_time:
      return {"Median ≤ 10 s", fmt::format("{:.1f} s", rank(t.found_s, 0.5)),
              rank(t.found_s, 0.5) <= 10};
    case Measure::follow_up:
    case Measure::brief:
    case Measure::widespread:
      return at_least(0.95);
    case Measure::unknown:
      return {"In the group ≥ 0.95",
              fmt::format("{}; median group {}", share(t.grouped.recall), rank(t.groups, 0.5)),
              t.grouped.recall.value() >= 0.95};
    case Measure::passive:
      return {"First named: precision ≥ 0.90, F1 ≥ 0.55",
              share(t.first_named.precision) + ", " + figure(t.first_named.f1()),
              t.first_named.precision.value() >= 0.9 && t.first_named.f1() >= 0.55};
    case Measure::innocent:
      return {"A cable blamed in under 1% of runs", counted(t.blamed), t.blamed.value() < 0.01};
    case Measure::cause:
      return {"Right cause ≥ 0.95", share(t.cause), t.cause.value() >= 0.95};
    case Measure::time:
      return {"Median ≤ 5 s", fmt::format("{:.1f} s", rank(t.found_s, 0.5)),
              rank(t.found_s, 0.5) <= 5};
    default:
      return {};
  }
}

std::string title(Measure measure) {
  return std::array{"Paths known",
                    "Half of the paths known",
                    "5% of paths stale",
                    "Paths unknown",
                    "Packets sprayed",
                    "Traces that mislead",
                    "Passive flows only",
                    "Passive flows, then 5 s of follow-up probes",
                    "Nothing wrong with any cable",
                    "Causes, with counters",
                    "Time to a finding",
                    "Flicker",
                    "Brief faults",
                    "Up to a quarter of the links faulty",
                    "Two hosts, or every cable faulty",
                    "A slow cable under load",
                    "Time to a slow cable under load",
                    "Any fault under load"}
      .at(static_cast<size_t>(measure));
}

}  // namespace

void Totals::add(const Trial& trial) {
  ++runs;
  exact += trial.score.exact;
  grouped += trial.score.grouped;
  first_named += trial.first_named;
  threshold += trial.threshold.exact;
  voting += trial.voting.exact;
  blamed.add(trial.blamed_healthy);
  if (trial.counters) blamed_with_counters.add(trial.blamed_healthy);
  const Ratio& precision = trial.score.grouped.precision;
  any_false.add(trial.blamed_healthy || precision.hits < precision.total);
  const auto shows = [&](const sim::TrueFault& fault) {
    return is_hardware(fault.kind) && fault.above_floor && (trial.courses.empty() || !fault.end_s);
  };
  if (std::ranges::any_of(trial.truth, shows)) falsely_healthy.add(trial.ends_healthy);
  threshold_blamed.add(trial.threshold.blames_healthy());
  voting_blamed.add(trial.voting.blames_healthy());

  for (size_t i = 0; i < trial.truth.size(); ++i) {
    const sim::TrueFault& fault = trial.truth[i];
    const sim::Score::OfFault& judged = trial.score.faults[i];
    const bool found = judged.match != Match::none;
    if (judged.required && found && unit_of(fault.kind) == sim::Unit::gbps) {
      rate_is_close.add(std::ranges::any_of(trial.findings, [&](const Finding& it) {
        return match(it, fault) != Match::none && it.cause == Cause::reduced_rate &&
               std::abs(it.rate_gbps.value_or(0) / fault.size - 1) <= 0.2;
      }));
    }
    if (judged.required) {
      kinds[fault.kind].exact.add(judged.match == Match::exact);
      kinds[fault.kind].grouped.add(found);
      if (found) groups.push_back(static_cast<double>(judged.group));
    }
    if (fault.above_floor && cause_of(fault.kind)) {
      kinds[fault.kind].cause.add(judged.right_cause);
      cause.add(judged.right_cause);
      if (found) cause_when_found.add(judged.right_cause);
    }
    if (trial.courses.empty()) continue;
    const Course& course = trial.courses[i];
    found_s.push_back(course.found_s.value_or(kNever));
    exact_s.push_back(course.exact_s.value_or(kNever));
    if (!course.found_s) continue;
    flickered.add(course.reopenings > 0);
    if (fault.end_s) closed_s.push_back(course.closed_s.value_or(kNever));
  }
}

void Tables::add(const Row& row, const Trial& trial) {
  Section& section = sections_[row.measure];
  const std::string name = fmt::format("`{}`{}", row.name, row.on_target ? "" : " (no target)");
  if (section.rows.empty() || section.rows.back().first != name) section.rows.push_back({name, {}});
  section.rows.back().second.add(trial);
  if (row.on_target) section.on_target.add(trial);
  all_.add(trial);
  if (row.measure == Measure::flicker) return;  // a mended fault is still in its truth
  // The truth of a storm is its root, so the real queues that it causes elsewhere count as wrong.
  const bool has_storm =
      std::ranges::count(trial.truth, sim::FaultKind::pause_storm, &sim::TrueFault::kind) > 0;
  for (const auto& [confidence, right] : trial.claims) {
    const auto* above = std::upper_bound(kBinEdges.begin() + 1, kBinEdges.end() - 1, confidence);
    Bin& bin = bins_[above - kBinEdges.begin()];
    bin.confidence += confidence;
    bin.right.add(right);
    if (!has_storm) bin.right_without_storms.add(right);
  }
}

void Tables::print() const {
  if (sections_.empty()) return;
  print_targets();
  for (const auto& [measure, section] : sections_) {
    Cells head{"Row", "Runs"};
    for (const auto& column : columns(measure, {})) head.push_back(column.first);
    print_head(title(measure), head);
    for (const auto& [name, totals] : section.rows) {
      Cells cells{name, std::to_string(totals.runs)};
      for (const auto& column : columns(measure, totals)) cells.push_back(column.second);
      print_line(cells);
    }
  }
  print_kinds();
  print_calibration();
}

void Tables::print_targets() const {
  print_head("Targets", {"Measure", "Target", "Measured", "Met", "Rows that miss by themselves"});
  for (const auto& [measure, section] : sections_) {
    const Outcome whole = outcome(measure, section.on_target);
    if (whole.target.empty() || section.on_target.runs == 0) continue;
    Cells missing;
    for (const auto& [name, totals] : section.rows) {
      if (name.ends_with('`') && !outcome(measure, totals).met) missing.push_back(name);
    }
    print_line({title(measure), whole.target, whole.measured, whole.met ? "yes" : "**no**",
                fmt::format("{}", fmt::join(missing, ", "))});
  }
  Cells missing;
  for (const auto& [measure, section] : sections_) {
    for (const auto& [name, totals] : section.rows) {
      if (totals.falsely_healthy.hits > 0) missing.push_back(name);
    }
  }
  print_line({"Runs with a fault above the floor", "None ends `healthy`",
              counted(all_.falsely_healthy), missing.empty() ? "yes" : "**no**",
              fmt::format("{}", fmt::join(missing, ", "))});
}

void Tables::print_kinds() const {
  using Of = Totals::OfKind;
  constexpr std::array kColumns{std::tuple{Measure::exact, "Paths known: exact", &Of::exact},
                                std::tuple{Measure::half, "Half: exact", &Of::exact},
                                std::tuple{Measure::stale, "Stale: exact", &Of::exact},
                                std::tuple{Measure::unknown, "Unknown: in group", &Of::grouped},
                                std::tuple{Measure::sprayed, "Sprayed: in group", &Of::grouped},
                                std::tuple{Measure::cause, "Right cause", &Of::cause}};
  Cells head{"Fault"};
  std::map<sim::FaultKind, Cells> lines;
  for (const auto& [measure, heading, ratio] : kColumns) {
    const auto section = sections_.find(measure);
    if (section == sections_.end()) continue;
    head.emplace_back(heading);
    for (const auto& [kind, of] : section->second.on_target.kinds) {
      lines[kind].resize(head.size());
      lines[kind].back() = counted(of.*ratio);
    }
  }
  if (lines.empty()) return;
  print_head("By kind of fault", head);
  for (auto& [kind, cells] : lines) {
    cells.resize(head.size());
    cells.front() = name_of(kind);
    print_line(cells);
  }
}

void Tables::print_calibration() const {
  print_head("Calibration", {"Confidence", "Findings and doubts", "Mean confidence", "Right",
                             "Right, in runs with no pause storm"});
  for (const auto& [edge, bin] : bins_) {
    print_line({fmt::format("{} to {}", kBinEdges.at(edge - 1), kBinEdges.at(edge)),
                std::to_string(bin.right.total),
                figure(bin.confidence / static_cast<double>(bin.right.total)), share(bin.right),
                counted(bin.right_without_storms)});
  }
}

}  // namespace graylink::bench
