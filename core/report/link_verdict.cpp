#include "core/report/link_verdict.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "core/evidence/parameters.hpp"
#include "core/util/text.hpp"

namespace graylink {
namespace {

bool is_among(LinkId link, std::span<const LinkId> cables) {
  return std::ranges::any_of(cables, [&](LinkId cable) { return cable / 2 == link / 2; });
}

bool has_suspect(const Finding& finding, const auto& is_wanted) {
  return is_wanted(finding.suspect) || std::ranges::any_of(finding.alternatives, is_wanted);
}

bool is_on_cables(const Finding& finding, std::span<const LinkId> cables) {
  return has_suspect(
      finding, [&](const Suspect& it) { return it.is_fabric_link() && is_among(it.id, cables); });
}

// A fault of a switch, of a NIC or of the whole fabric hides one of the cable.
bool masks_cables(const Finding& finding, std::span<const LinkId> cables, const Topology& fabric) {
  return has_suspect(finding, [&](const Suspect& it) {
    if (!it.is_fabric_node()) return it.from == "*";
    return std::ranges::any_of(fabric.links_from(it.id),
                               [&](LinkId link) { return is_among(link, cables); });
  });
}

}  // namespace

CableState state_of_cables(const Verdict& verdict, std::span<const LinkId> cables) {
  const Topology& fabric = *verdict.fabric;
  const auto unknown = [](std::string reason) { return CableState{.reason = std::move(reason)}; };
  if (std::ranges::any_of(verdict.findings,
                          [&](const Finding& it) { return is_on_cables(it, cables); }))
    return {Status::degraded};
  for (const Finding& finding : verdict.findings) {
    if (masks_cables(finding, cables, fabric))
      return unknown(fmt::format("a fault of {} would hide one of it", finding.suspect.label()));
  }
  for (const LinkId link : verdict.unobserved) {
    if (is_among(link, cables))
      return unknown(fmt::format("{} went unobserved", Suspect::of_link(fabric, link).label()));
  }
  const auto casts_doubt = [&](const Finding& it) {
    return it.confidence >= kParams.confidence.finding && is_on_cables(it, cables);
  };
  if (std::ranges::any_of(verdict.doubts, casts_doubt))
    return unknown("it shows a fault that is not yet certain");
  return cables.empty() ? unknown("no such cable is known") : CableState{Status::healthy};
}

void narrow_to_link(Verdict& verdict, const LinkName& name) {
  const std::vector<LinkId> cables = name.cables_in(*verdict.fabric);
  const auto [status, reason] = state_of_cables(verdict, cables);
  const std::string between = fmt::format("between {} and {}", name.a, name.b);
  verdict.status = status;
  verdict.reason = status == Status::unknown
                       ? fmt::format("the link {} is not proved, as {}", between, reason)
                       : "";
  verdict.answer.clear();
  if (status == Status::healthy) {
    verdict.answer =
        fmt::format("Healthy: both directions of {} {} were observed, and are clean.",
                    cables.size() == 1 ? "the cable" : count_of(cables.size(), "cable"), between);
  }
  std::vector<std::string> elsewhere;
  std::erase_if(verdict.findings, [&](const Finding& finding) {
    if (is_on_cables(finding, cables)) return false;
    elsewhere.push_back(finding.suspect.label());
    return true;
  });
  if (!elsewhere.empty()) {
    verdict.notes.push_back(
        fmt::format("Elsewhere there is a finding on {}. Leave out --link to see it.",
                    list_some(elsewhere, 4)));
  }
  verdict.groups.clear();
  for (Finding& finding : verdict.findings) finding.group.clear();
}

}  // namespace graylink
