#include "service/hub/silences.hpp"

#include <algorithm>

#include "core/util/text.hpp"
#include "service/hub/finding_log.hpp"

namespace graylink::service {
namespace {

bool names_end(std::string_view target, const std::string& node, const std::string& port,
               const Topology& fabric) {
  if (equal_ignoring_case(target, node) || equal_ignoring_case(target, node + ":" + port)) {
    return true;
  }
  const auto id = fabric.find(node);
  return id && fabric.node(*id).is_nic() && same_host(target, host_of(fabric.node(*id)));
}

bool is_target(std::string_view target, const Suspect& suspect, const Topology& fabric) {
  if (suspect.kind == Suspect::Kind::host) return same_host(target, suspect.name);
  if (suspect.kind != Suspect::Kind::link) return names_end(target, suspect.name, "", fabric);
  const auto from = [&](auto name) {
    return names_end(name, suspect.from, suspect.from_port, fabric);
  };
  const auto to = [&](auto name) { return names_end(name, suspect.to, suspect.to_port, fabric); };
  const size_t comma = target.find(',');
  if (comma == std::string_view::npos) return from(target) || to(target);
  const std::string_view a = target.substr(0, comma);
  const std::string_view b = target.substr(comma + 1);
  return (from(a) && to(b)) || (from(b) && to(a));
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
