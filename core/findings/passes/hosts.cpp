#include <algorithm>

#include <fmt/core.h>

#include "core/findings/passes/passes.hpp"

namespace graylink::passes {
namespace {

// The NIC that a suspect is, or whose cable it is.
std::optional<NodeId> nic_at(const Router& router, const Suspect& suspect) {
  if (suspect.kind == Suspect::Kind::nic) return suspect.id;
  if (suspect.kind != Suspect::Kind::link || router.joins_switches(suspect.id)) return std::nullopt;
  return router.is_nic(router.head(suspect.id)) ? router.head(suspect.id) : router.tail(suspect.id);
}

bool is_caused_by_host(const Candidate& c, const Candidate& cause, const FlowTable& table) {
  const Suspect& owner = cause.finding.suspect;
  const std::optional<NodeId> nic = nic_at(*table.router, c.finding.suspect);
  if (c.flows.empty() || c.finding.cause == Cause::corruption || c.finding.cause == Cause::flap)
    return false;
  const bool spoils_all = cause.finding.cause == Cause::slow_host ||
                          cause.finding.cause == Cause::driver ||
                          cause.finding.cause == Cause::pause_storm;
  if (!spoils_all && (c.family() != cause.family() || cause.is_agent)) return false;
  if (owner.kind == Suspect::Kind::nic)
    return nic == owner.id && (c.is_link() || cause.flows.empty());
  return owner.kind == Suspect::Kind::host && nic &&
         table.hosts[table.host_of[*nic]].name == owner.name;
}

}  // namespace

void fold_into_hosts(Candidates& candidates, const Context& context) {
  const FlowTable& table = context.table();
  drop_if(candidates, [&](const Candidate& c, const Candidate& cause) {
    const std::optional<NodeId> nic = nic_at(*table.router, cause.finding.suspect);
    const bool is_its_cable = c.is_agent && nic && c.family() == cause.family() &&
                              table.hosts[table.host_of[*nic]].name == c.finding.suspect.name;
    return is_its_cable || is_caused_by_host(c, cause, table);
  });
}

void drop_agent_restarts(Candidates& candidates, const Context& context) {
  std::erase_if(candidates, [&](const Candidate& c) {
    if (!c.is_agent || c.finding.symptom != Symptom::loss) return false;
    if (c.is_significant()) {
      context.notes.push_back(
          fmt::format("The agent on {} left probes unanswered while its own got through, so they "
                      "are not counted as loss.",
                      c.finding.suspect.name));
    }
    return true;
  });
}

}  // namespace graylink::passes
