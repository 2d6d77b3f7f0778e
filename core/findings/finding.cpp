#include "core/findings/finding.hpp"

#include <algorithm>
#include <array>

#include <fmt/core.h>

namespace graylink {
namespace {

constexpr std::array kSymptomNames{"delay",  "loss",      "errors",   "down",
                                   "rate",   "light",     "pause",    "unreachable",
                                   "absent", "straggler", "bandwidth"};
constexpr std::array kCauseNames{"corruption", "silent_drop",  "reduced_rate", "added_delay",
                                 "congestion", "pause_storm",  "flap",         "slow_host",
                                 "driver",     "undetermined", "small_mtu"};
constexpr std::array kSuspectKindNames{"link", "switch", "nic", "host"};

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

std::string Suspect::label() const {
  if (kind == Kind::link) return fmt::format("{} → {}", from, to);
  return fmt::format("{} {}", kind == Kind::nic ? "NIC" : name_of(kind), name);
}

bool Suspect::is_reverse_of(const Suspect& other) const {
  return kind == Kind::link && other.kind == Kind::link && id == reverse(other.id);
}

bool Finding::names_one_cable() const {
  return std::ranges::all_of(alternatives,
                             [&](const Suspect& other) { return other.is_reverse_of(suspect); });
}

bool Finding::direction_is_known() const {
  return std::ranges::none_of(alternatives,
                              [&](const Suspect& other) { return other.is_reverse_of(suspect); });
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

std::optional<Suspect::Kind> suspect_kind_named(std::string_view name) {
  return named<Suspect::Kind>(kSuspectKindNames, name);
}

}  // namespace graylink
