#include "service/hub/silences.hpp"

#include <algorithm>

#include "core/topology/link_name.hpp"

namespace graylink::service {
namespace {

bool is_target(std::string_view target, const Suspect& suspect, const Topology& fabric) {
  if (suspect.kind == Suspect::Kind::host) return same_host(target, suspect.name);
  if (suspect.kind != Suspect::Kind::link) return names_end(target, {suspect.name}, fabric);
  const CableEnd from{suspect.from, suspect.from_port};
  const CableEnd to{suspect.to, suspect.to_port};
  const std::optional<LinkName> link = LinkName::parse(target);
  return link ? link->names(from, to, fabric)
              : names_end(target, from, fabric) || names_end(target, to, fabric);
}

}  // namespace

bool Silence::covers(const Finding& finding, const Topology& fabric) const {
  const auto matches = [&](const Suspect& suspect) { return is_target(target, suspect, fabric); };
  return target == std::to_string(finding.id) || matches(finding.suspect) ||
         std::ranges::any_of(finding.alternatives, matches);
}

bool Silence::names_something_in(const Verdict& verdict) const {
  const Topology& fabric = *verdict.fabric;
  for (LinkId link = 0; link < fabric.link_count(); link += 2) {
    if (is_target(target, Suspect::of_link(fabric, link), fabric)) return true;
  }
  return std::ranges::any_of(verdict.findings,
                             [&](const Finding& it) { return covers(it, fabric); });
}

}  // namespace graylink::service
