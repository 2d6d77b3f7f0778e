#include "sim/fault.hpp"

#include <algorithm>
#include <charconv>

#include "core/util/error.hpp"
#include "core/util/text.hpp"

namespace graylink::sim {
namespace {

using Where = Suspect::Kind;

struct Traits {
  std::string_view name;
  Where where;
  std::optional<Cause> cause;
  Unit unit = Unit::none;
  double least = 1;  // sizes are drawn evenly on a log scale
  double most = 1;
};

constexpr Unit kUs = Unit::microseconds;
constexpr std::array<Traits, kFaultKinds> kTraits{{
    {"delay", Where::link, Cause::added_delay, kUs, 2, 200},
    {"loss", Where::link, Cause::silent_drop, Unit::share, 0.001, 0.1},
    {"corruption", Where::link, Cause::corruption, Unit::share, 0.002, 0.2},
    {"large-loss", Where::link, Cause::silent_drop, Unit::share, 0.005, 1},
    {"rate", Where::link, Cause::reduced_rate, Unit::gbps, 1, 50},
    {"flap", Where::link, Cause::flap},
    {"burst", Where::link, Cause::corruption, Unit::share, 0.1, 0.8},
    {"black-hole", Where::link, Cause::silent_drop, Unit::share, 0.2, 0.6},
    {"switch-delay", Where::network_switch, Cause::added_delay, kUs, 2, 200},
    {"switch-loss", Where::network_switch, Cause::silent_drop, Unit::share, 0.001, 0.1},
    {"nic-delay", Where::nic, Cause::added_delay, kUs, 2, 200},
    {"nic-loss", Where::nic, Cause::silent_drop, Unit::share, 0.02, 0.3},
    {"slow-pcie", Where::nic, Cause::reduced_rate},
    {"shaper", Where::link, Cause::reduced_rate, Unit::gbps, 50, 200},
    {"incast", Where::link, Cause::congestion, kUs, 10, 300},
    {"ecmp-collision", Where::link, Cause::congestion, kUs, 5, 100},
    {"pause-storm", Where::nic, Cause::pause_storm, kUs, 100, 3000},
    {"stalled-cpu", Where::host, Cause::slow_host, kUs, 500, 50'000},
    {"dead-agent", Where::host, std::nullopt},
    {"restarted-agent", Where::host, std::nullopt},
}};

const Traits& traits(FaultKind kind) {
  return kTraits.at(static_cast<size_t>(kind));
}

// A number with one of these suffixes, times the suffix's factor.
std::optional<double> quantity(std::string_view text,
                               std::initializer_list<std::pair<std::string_view, double>> units) {
  double value = 0;
  const auto [rest, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || std::isnan(value) || value < 0 || value >= 1e9) return std::nullopt;
  for (const auto& [suffix, factor] : units) {
    if (text.substr(rest - text.data()) == suffix) return value * factor;
  }
  return std::nullopt;
}

double parse_size(std::string_view whole, std::string_view text, Unit unit) {
  const auto within = [&](std::optional<double> size, double least, double most,
                          std::string_view remedy) {
    if (size && *size >= least && *size <= most) return *size;
    throw Error("the fault {} has a bad size; {}", quote(whole), remedy);
  };
  switch (unit) {
    case Unit::microseconds:
      return within(quantity(text, {{"ns", 1e-3}, {"us", 1}, {"µs", 1}, {"ms", 1e3}, {"s", 1e6}}),
                    1e-3, 1e6, "give a time from 1ns to 1s, such as 5us");
    case Unit::share:
      return within(quantity(text, {{"%", 0.01}}), 1e-9, 1,
                    "give a share above 0% and up to 100%, such as 0.5%");
    case Unit::gbps:
      return within(quantity(text, {{"gbit", 1}, {"mbit", 1e-3}}), 1e-3, 399,
                    "give a rate from 1mbit to 399gbit, such as 10gbit");
    default:
      return within(std::nullopt, 0, 0, "this kind takes none");
  }
}

}  // namespace

std::string_view name_of(FaultKind kind) {
  return traits(kind).name;
}

std::optional<FaultKind> fault_named(std::string_view name) {
  for (size_t i = 0; i < kFaultKinds; ++i) {
    if (equal_ignoring_case(kTraits.at(i).name, name)) return static_cast<FaultKind>(i);
  }
  return std::nullopt;
}

std::optional<Cause> cause_of(FaultKind kind) {
  return traits(kind).cause;
}

Unit unit_of(FaultKind kind) {
  return traits(kind).unit;
}

Suspect::Kind where_of(FaultKind kind) {
  return traits(kind).where;
}

double draw_size(FaultKind kind, Rng& rng) {
  return rng.log_uniform(traits(kind).least, traits(kind).most);
}

std::span<const FaultKind> probed_faults() {
  using enum FaultKind;
  static constexpr std::array kKinds{delay,        loss,        corruption, large_loss,
                                     reduced_rate, flap,        burst,      black_hole,
                                     switch_delay, switch_loss, nic_delay,  nic_loss};
  return kKinds;
}

FaultRequest parse_fault(std::string_view text) {
  const std::string lower = name_key(text);
  const size_t at = lower.find('@');
  const std::string_view head = std::string_view(lower).substr(0, at);
  const size_t colon = head.find(':');
  const std::optional<FaultKind> kind = fault_named(head.substr(0, colon));
  if (!kind) {
    std::string names;
    for (const Traits& known : kTraits) names.append(names.empty() ? "" : ", ").append(known.name);
    throw Error("there is no fault {}; give one of {}", quote(text), names);
  }
  FaultRequest request{.kind = *kind};
  if (colon != std::string::npos) {
    request.size = parse_size(text, head.substr(colon + 1), unit_of(*kind));
  }
  if (at == std::string::npos) return request;
  const auto seconds = [](std::string_view time) {
    return quantity(time, {{"ms", 1e-3}, {"s", 1}, {"m", 60}});
  };
  const std::string_view times = std::string_view(lower).substr(at + 1);
  const size_t dash = times.find('-');
  request.begin_s = seconds(times.substr(0, dash));
  if (dash != std::string::npos) request.end_s = seconds(times.substr(dash + 1));
  if (!request.begin_s || (dash != std::string::npos && request.end_s <= request.begin_s)) {
    throw Error("the fault {} has a bad time; give @10s to start then, or @10s-20s", quote(text));
  }
  return request;
}

double Fault::activity(Span time) const {
  double active = 0;
  for (auto episode = std::ranges::upper_bound(episodes, time.begin, {}, &Span::end);
       episode != episodes.end() && episode->begin < time.end; ++episode) {
    active += std::min(episode->end, time.end) - std::max(episode->begin, time.begin);
  }
  return active / time.seconds();
}

}  // namespace graylink::sim
