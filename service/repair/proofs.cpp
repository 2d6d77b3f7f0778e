#include "service/repair/proofs.hpp"

#include <ranges>

#include <fmt/core.h>

#include "core/report/link_verdict.hpp"
#include "core/util/text.hpp"

namespace graylink::service {
namespace {

// A sound link's error ratio moves about this much from day to day, and below this it is noise.
constexpr double kWorseRatio = 5;
constexpr double kLeastErrorRatio = 1e-11;

// The cable of an incident, or those of its NIC or its host. A switch has too many to test.
std::vector<LinkId> cables_to_test(const Incident& incident, const Topology& fabric) {
  std::vector<LinkId> cables;
  const Suspect& suspect = incident.finding.suspect;
  if (incident.cable) {
    if (const std::optional<LinkId> link = incident.cable->link_in(fabric)) cables.push_back(*link);
    return cables;
  }
  const std::optional<NodeId> named = fabric.find(suspect.name);
  for (NodeId id = 0; suspect.kind != Suspect::Kind::link && id < fabric.nodes().size(); ++id) {
    const Node& node = fabric.node(id);
    if (node.is_nic() &&
        (suspect.kind == Suspect::Kind::host ? same_host(host_of(node), suspect.name)
                                             : id == named))
      std::ranges::copy(fabric.links_from(id), std::back_inserter(cables));
  }
  return cables;
}

std::vector<CableEnd> ends_of(const Topology& fabric, std::span<const LinkId> cables) {
  std::vector<CableEnd> ends;
  for (const LinkId link : cables) {
    const Cable cable = Cable::of(fabric, link);
    ends.insert(ends.end(), {cable.a, cable.b});
  }
  return ends;
}

}  // namespace

void Proofs::count(Test& test, const Verdict& verdict, std::span<const LinkId> cables,
                   bool is_aiming) {
  for (const CableEnd& end : ends_of(*verdict.fabric, cables)) {
    if (const auto port = ports_.find(end)) test.errors.try_emplace(end.label(), port->errors);
  }
  for (const Period& period : verdict.periods) {
    if (is_aiming) test.aimed_s += period.end - period.begin;
    for (const LinkId cable : cables) {
      for (const LinkId link : {cable, reverse(cable)}) {
        const Suspect way = Suspect::of_link(*verdict.fabric, link);
        test.packets[way.label() + way.from_port] += is_aiming ? period.links[link].packets : 0;
      }
    }
  }
}

std::string Proofs::worse_errors(const Test& test, const Incident& incident, const Topology& fabric,
                                 std::span<const LinkId> cables) const {
  std::string text;
  for (const CableEnd& end : ends_of(fabric, cables)) {
    const auto port = ports_.find(end);
    const auto then = test.errors.find(end.label());
    const auto before = incident.error_ratios.find(end.label());
    if (!port || then == test.errors.end() || before == incident.error_ratios.end()) continue;
    const double ratio = port->errors.ratio_since(then->second).value_or(0);
    if (ratio < kWorseRatio * std::max(before->second, kLeastErrorRatio)) continue;
    text += fmt::format(
        " It came back with a worse error ratio: {:.1e} before FEC at {}, where it had {:.1e}.",
        ratio, end.label(), before->second);
  }
  return text;
}

std::vector<Finding> Proofs::update(Verdict& verdict, bool is_aiming, const Stamp& now) {
  const Topology& fabric = *verdict.fabric;
  std::vector<Finding> repaired;
  const std::vector<Incident> returned = incidents_.returned();
  for (const Incident& incident : returned | std::views::take(kMaxAtOnce)) {
    const uint64_t id = incident.finding.id;
    const auto [entry, is_new] = tests_.try_emplace(id, Test{.began = now.uptime});
    Test& test = entry->second;
    const std::vector<LinkId> cables = cables_to_test(incident, fabric);
    count(test, verdict, cables, is_aiming && !is_new);
    const double packets =
        test.packets.empty() ? 0 : std::ranges::min(test.packets | std::views::values);
    const auto [status, reason] = state_of_cables(verdict, cables);
    const bool passes =
        status == Status::healthy && test.aimed_s >= kMinSeconds && packets >= kMinPackets;
    std::string proof;
    if (passes) {
      proof = fmt::format("It was tested for {:.0f} s, with {} or more each way, and was clean.",
                          test.aimed_s, count_of(std::llround(packets), "packet")) +
              worse_errors(test, incident, fabric, cables);
      repaired.emplace_back(incident.finding).outcome = Finding::Outcome::repaired;
    } else if (status == Status::degraded) {
      proof = "It failed its test: the fault is back.";
    } else if (cables.empty() || now.uptime - test.began > kMaxSeconds) {
      proof = fmt::format("It could not be tested, as {}.",
                          reason.empty() ? "too few of the agents' probes cross it" : reason);
    } else {
      std::ranges::copy(cables, std::back_inserter(verdict.to_test));
      continue;
    }
    incidents_.settle(id, passes, std::move(proof), now.t);
    tests_.erase(entry);
  }
  return repaired;
}

}  // namespace graylink::service
