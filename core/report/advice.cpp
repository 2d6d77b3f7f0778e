#include "core/report/advice.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "core/findings/causes/causes.hpp"
#include "core/topology/discovery.hpp"

namespace graylink {
namespace {

using Steps = std::vector<std::string>;

std::array<std::string_view, 2> advice_for(const Finding& finding, const causes::Profile& cause) {
  const causes::Advice advice = cause.advice == nullptr ? causes::Advice{} : cause.advice(finding);
  if (finding.suspect.kind == Suspect::Kind::link) return advice.link;
  return {finding.suspect.kind == Suspect::Kind::network_switch ? advice.network_switch
                                                                : advice.host};
}

Steps steps_for_cause(const Finding& finding) {
  auto advice = advice_for(finding, causes::profile_of(finding.cause));
  if (advice.front().empty()) advice = advice_for(finding, causes::undetermined);
  const Suspect& suspect = finding.suspect;
  const std::string sender = with_port(suspect.from, suspect.from_port);
  const std::string receiver = with_port(suspect.to, suspect.to_port);
  const std::string both = sender + " and " + receiver;
  const bool is_directed = finding.direction_is_known();
  Steps steps;
  for (const std::string_view step : advice) {
    if (step.empty()) continue;
    steps.push_back(fmt::format(fmt::runtime(step), fmt::arg("name", suspect.name),
                                fmt::arg("both", both),
                                fmt::arg("sender", is_directed ? sender : both),
                                fmt::arg("receiver", is_directed ? receiver : both)));
  }
  return steps;
}

// For what is not a fault of a part of the fabric. None for the rest.
Steps steps_off_fabric(const Candidate& c) {
  const std::string& name = c.finding.suspect.name;
  if (c.finding.symptom == Symptom::absent) {
    return {fmt::format(
        "Check that {} is up and that its graylink process runs and can report, and read its log.",
        name)};
  }
  if (c.finding.symptom == Symptom::unreachable) {
    return {fmt::format("Check the cable, VLAN, address and routes of {}.", name),
            "If it belongs to another network, choose the right devices with --device."};
  }
  if (c.facts.empty()) return {};
  if (const auto* rank = std::get_if<fact::Straggler>(&c.facts.front())) {
    return {
        fmt::format("Leave the cables alone. Profile process {} on {}, and look at its GPU's "
                    "clocks, its data loading and what else runs there.",
                    rank->process.pid, name)};
  }
  if (const auto* circuit = std::get_if<CircuitLog::Reading>(&c.facts.front())) {
    if (!circuit->is_full())
      return {"Read the error counters at both ends, and ask the carrier to test it."};
    return {"Run `graylink wan top --last 10m` to see whose bytes these are.",
            "Slow or move the largest workflow; the circuit itself needs no repair."};
  }
  if (c.finding.suspect.id != Suspect::kOffFabric) return {};
  return {
      "No link stands out, so look at what they share: the NICs' firmware and drivers, and the "
      "switches' software and QoS settings."};
}

}  // namespace

std::vector<std::string> next_steps(const Candidate& c) {
  Steps steps = steps_off_fabric(c);
  if (!steps.empty()) return steps;
  const Finding& finding = c.finding;
  if (names_a_bundle(finding)) {
    steps.emplace_back(
        "Traces do not tell these parallel cables apart. Give graylink the switches' port "
        "counters, or have the switches name ports in their ICMP replies (RFC 5837).");
  } else if (!finding.names_one_cable()) {
    steps.emplace_back(
        "Narrow it down first: run `graylink check` for longer or on more hosts, with a "
        "topology that lists the switches' addresses.");
  }
  const auto clears_cable = [](const Fact& it) {
    const auto* sign = std::get_if<fact::Sign>(&it);
    return sign != nullptr && *sign == fact::Sign::full_rate;
  };
  if (c.is_link() && finding.cause == Cause::congestion &&
      std::ranges::none_of(c.facts, clears_cable)) {
    steps.emplace_back(
        "Its capacity could not be measured, and a slow link fills too. Compare its ports' speed "
        "with their neighbours', and look for a shaper.");
  }
  std::ranges::move(steps_for_cause(finding), std::back_inserter(steps));
  return steps;
}

std::string with_port(const std::string& node, const std::string& port) {
  if (node == kUnmappedNetwork) return "the far end";
  return port.empty() || port == node ? node : fmt::format("{} (port {})", node, port);
}

bool names_a_bundle(const Finding& finding) {
  const Suspect& first = finding.suspect;
  return !finding.names_one_cable() &&
         std::ranges::all_of(finding.alternatives, [&](const Suspect& other) {
           return other.kind == Suspect::Kind::link &&
                  std::minmax(other.from, other.to) == std::minmax(first.from, first.to);
         });
}

}  // namespace graylink
