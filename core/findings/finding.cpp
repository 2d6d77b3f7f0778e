#include "core/findings/finding.hpp"

#include <algorithm>
#include <array>
#include <tuple>

#include <fmt/core.h>

#include "core/evidence/parameters.hpp"
#include "core/topology/link_name.hpp"

namespace graylink {
namespace {

constexpr std::array kSymptomNames{"delay",     "loss",  "errors",      "down",   "rate",
                                   "light",     "pause", "unreachable", "absent", "straggler",
                                   "bandwidth", "hang",  "crash"};
#define GRAYLINK_NAME(name) #name,
constexpr std::array kCauseNames{GRAYLINK_CAUSES(GRAYLINK_NAME)};
#undef GRAYLINK_NAME
constexpr std::array kSuspectKindNames{"link", "switch", "nic", "host", "rank"};

template <class Enum>
std::optional<Enum> named(const auto& names, std::string_view name) {
  const auto found = std::ranges::find(names, name);
  return found == names.end() ? std::nullopt
                              : std::optional(static_cast<Enum>(found - names.begin()));
}

}  // namespace

Suspect Suspect::of_link(const Topology& fabric, LinkId link) {
  return {.kind = Kind::link,
          .id = link,
          .from = fabric.node(fabric.from(link).node).name,
          .to = fabric.node(fabric.to(link).node).name,
          .from_port = fabric.from(link).name,
          .to_port = fabric.to(link).name};
}

Suspect Suspect::of_node(const Topology& fabric, NodeId node) {
  return {.kind = fabric.node(node).is_nic() ? Kind::nic : Kind::network_switch,
          .id = node,
          .name = fabric.node(node).name};
}

Suspect Suspect::of_rank(uint32_t rank, std::string host) {
  return {.kind = Kind::rank, .id = kOffFabric, .name = std::move(host), .rank = rank};
}

std::string Suspect::label() const {
  if (kind == Kind::link) return fmt::format("{} → {}", from, to);
  if (kind == Kind::rank) return fmt::format("rank {}{}{}", rank, name.empty() ? "" : " on ", name);
  return fmt::format("{} {}", kind == Kind::nic ? "NIC" : name_of(kind), name);
}

bool Suspect::is_reverse_of(const Suspect& other) const {
  return kind == Kind::link && other.kind == Kind::link && from == other.to &&
         (id == kOffFabric ? to == other.from && from_port == other.to_port
                           : id == reverse(other.id));
}

bool Finding::names_one_cable() const {
  return std::ranges::all_of(alternatives,
                             [&](const Suspect& other) { return other.is_reverse_of(suspect); });
}

bool Finding::direction_is_known() const {
  return std::ranges::none_of(alternatives,
                              [&](const Suspect& other) { return other.is_reverse_of(suspect); });
}

std::vector<LinkId> Finding::suspect_links() const {
  if (!suspect.is_fabric_link()) return {};
  return direction_is_known() ? std::vector{suspect.id}
                              : std::vector{suspect.id, reverse(suspect.id)};
}

Family family_of(Symptom symptom) {
  switch (symptom) {
    case Symptom::delay:
    case Symptom::rate:
    case Symptom::pause:
    case Symptom::straggler:
    case Symptom::bandwidth:
      return Family::slow;
    case Symptom::unreachable:
    case Symptom::absent:
    case Symptom::hang:
    case Symptom::crash:
      return Family::missing;
    default:
      return Family::lossy;
  }
}

bool is_same(const Suspect& a, const Suspect& b) {
  return std::tie(a.kind, a.name, a.from, a.to, a.from_port, a.to_port, a.rank) ==
         std::tie(b.kind, b.name, b.from, b.to, b.from_port, b.to_port, b.rank);
}

bool overlap(const Finding& a, const Finding& b) {
  const auto lists = [](const Finding& finding, const Suspect& suspect) {
    return std::ranges::any_of(finding.alternatives,
                               [&](const Suspect& other) { return is_same(other, suspect); });
  };
  return is_same(a.suspect, b.suspect) || lists(a, b.suspect) || lists(b, a.suspect);
}

std::string_view name_of(Symptom symptom) {
  return kSymptomNames.at(static_cast<size_t>(symptom));
}

std::optional<Symptom> symptom_named(std::string_view name) {
  return named<Symptom>(kSymptomNames, name);
}

std::string_view name_of(Cause cause) {
  return kCauseNames.at(static_cast<size_t>(cause));
}

std::optional<Cause> cause_named(std::string_view name) {
  return named<Cause>(kCauseNames, name);
}

std::string_view name_of(Suspect::Kind kind) {
  return kSuspectKindNames.at(static_cast<size_t>(kind));
}

std::vector<std::string> hosts_of(const Suspect& suspect, const Topology& fabric) {
  if (suspect.kind == Suspect::Kind::host) return {suspect.name};
  std::vector<std::string> hosts;
  for (const std::string* name : {&suspect.name, &suspect.from, &suspect.to}) {
    const auto node = name->empty() ? std::nullopt : fabric.find(*name);
    if (node && fabric.node(*node).is_nic()) hosts.push_back(host_of(fabric.node(*node)));
  }
  return hosts;
}

double harm_of(const Finding& finding) {
  const auto& p = kParams.harm;
  const bool is_warning = finding.symptom == Symptom::errors || finding.symptom == Symptom::light;
  double harm = is_warning ? p.of_warning : 1;
  if (finding.loss_rate) {
    harm = *finding.loss_rate / (*finding.loss_rate + p.halving_loss);
  } else if (finding.rate_gbps && finding.expected_gbps) {
    harm = 1 - *finding.rate_gbps / *finding.expected_gbps;
  } else if (finding.added_delay_us) {
    harm = *finding.added_delay_us / (*finding.added_delay_us + p.halving_delay_us);
  }
  return finding.cause == Cause::congestion ? p.of_congestion * harm : harm;
}

bool is_helped_by_draining(const Finding& finding) {
  return finding.symptom != Symptom::absent && finding.symptom != Symptom::straggler &&
         finding.cause != Cause::congestion && finding.cause != Cause::slow_host;
}

std::string_view name_of(Finding::Outcome outcome) {
  return std::array{"open", "recovered", "unmeasured", "repaired"}.at(static_cast<size_t>(outcome));
}

std::optional<Suspect::Kind> suspect_kind_named(std::string_view name) {
  return named<Suspect::Kind>(kSuspectKindNames, name);
}

}  // namespace graylink
