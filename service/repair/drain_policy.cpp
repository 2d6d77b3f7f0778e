#include "service/repair/drain_policy.hpp"

#include <fmt/core.h>

#include "core/headline.hpp"
#include "core/report/drain.hpp"
#include "core/util/text.hpp"

namespace graylink::service {
namespace {

constexpr size_t kMaxCablesWeighed = 64;
constexpr double kWeighingSeconds = 30;

// A cable that cannot be seen to work is no spare.
void take_out_unseen(Redundancy& redundancy, const Verdict& verdict,
                     std::span<const Finding> unmeasured) {
  for (const LinkId link : verdict.unobserved) redundancy.take_out(link);
  for (const Finding& finding : unmeasured) {
    for (const LinkId link : finding.suspect_links()) redundancy.take_out(link);
  }
  for (const Finding& finding : verdict.findings) {
    if (finding.symptom == Symptom::down && finding.suspect.is_fabric_link())
      redundancy.take_out(finding.suspect.id);
  }
}

bool has_finding_on(const std::string& host, const Verdict& verdict) {
  return std::ranges::any_of(verdict.findings, [&](const Finding& finding) {
    return finding.cause != Cause::congestion &&
           std::ranges::count(hosts_of(finding.suspect, *verdict.fabric), host) > 0;
  });
}

}  // namespace

void DrainPolicy::drain_host(const Fault& fault, double now) {
  Drain drain{.host = fault.host,
              .finding = fault.finding->id,
              .reason = headline_of(*fault.finding),
              .since = now};
  bool acts = false;
  for (const Drain::Target target : {Drain::Target::kubernetes, Drain::Target::slurm}) {
    drain.target = target;
    acts = acts || actuator_.can_drive(target);
    if (actuator_.can_drive(target)) actuator_.drain(drain);
  }
  if (!acts)
    actuator_.note(drain, {ActResult::Outcome::dry_run, "see --act.slurm and --act.kubernetes"});
}

void DrainPolicy::drain_cables(const Verdict& verdict, std::span<const Fault> faults,
                               std::span<const Finding> unmeasured, const Stamp& now) {
  std::vector<const Finding*> findings;
  std::vector<uint64_t> ids;
  for (const Fault& fault : faults) {
    if (!fault.host.empty() || ids.size() == kMaxCablesWeighed) continue;
    findings.push_back(fault.finding);
    ids.push_back(fault.finding->id);
  }
  if ((std::exchange(weighed_, ids) == ids && now.uptime < next_weighing_) || ids.empty()) return;
  next_weighing_ = now.uptime + kWeighingSeconds;

  const Topology& fabric = *verdict.fabric;
  const ActSettings& settings = actuator_.settings();
  const Router router(fabric);
  Redundancy redundancy(fabric, router);
  take_out_unseen(redundancy, verdict, unmeasured);
  std::vector<Drain> held = actuator_.drains();
  std::erase_if(held, [](const Drain& it) { return !it.is_cable(); });
  for (const Drain& drain : held) {
    if (const std::optional<LinkId> link = drain.cable.link_in(fabric)) redundancy.take_out(*link);
  }
  for (const Finding* finding : findings) {
    const LinkId link = finding->suspect.id;
    const Drain drain{Drain::Target::port,   "",   Cable::of(fabric, link), finding->id,
                      headline_of(*finding), now.t};
    if (std::ranges::any_of(held, std::bind_front(&Drain::is_same_as, drain))) continue;
    const DrainEffect effect = redundancy.without(std::array{link}, true);
    const double floor = settings.min_uplinks * static_cast<double>(effect.uplinks);
    std::string refusal;
    if (effect.hosts_cut_off > 0 || effect.kept == 0 || static_cast<double>(effect.kept) < floor) {
      refusal = fmt::format("{}, and the floor is {:.0f}% (--act.min-uplinks)", effect.text(fabric),
                            100 * settings.min_uplinks);
    } else if (held.size() >= settings.max_cables) {
      refusal =
          fmt::format("the cap is {} (--act.max-cables)", count_of(settings.max_cables, "cable"));
    }
    if (!refusal.empty()) {
      actuator_.note(drain, {ActResult::Outcome::refused, refusal});
      continue;
    }
    redundancy.take_out(link);
    held.push_back(drain);
    if (actuator_.can_drive(drain.target)) {
      actuator_.drain(drain);
    } else {
      actuator_.note(
          drain, {ActResult::Outcome::dry_run, effect.text(fabric) + "; see --act.port-command"});
    }
  }
}

// A drained host is still probed, so it is proved first. No probe crosses a drained cable, so that
// is resumed once it has a new module, and proved then.
bool DrainPolicy::is_mended(const Drain& drain, const Verdict& verdict, double now) {
  const double settled = now - actuator_.settings().settle_s;
  if (drain.is_cable()) {
    double swapped = 0;
    for (const CableEnd& end : {drain.cable.a, drain.cable.b}) {
      const std::optional<PortPast> port = ports_.find(end);
      if (port && !port->swaps.empty()) swapped = std::max(swapped, port->swaps.back().t);
    }
    return swapped > drain.since && swapped <= settled;
  }
  const std::optional<Incident> incident = incidents_.find(drain.finding);
  if (!incident || incident->finding.ended.value_or(now) > settled ||
      has_finding_on(drain.host, verdict))
    return false;
  if (incident->finding.outcome != Finding::Outcome::repaired) {
    if (incident->finding.ended && incident->proved.value_or(0) <= settled)
      incidents_.await_proof(drain.finding);
    return false;
  }
  // A fault that passed one test and came back waits for a person.
  return std::ranges::none_of(actuator_.actions(), [&](const Action& it) {
    return it.resumes && it.result.outcome == ActResult::Outcome::done &&
           it.drain.is_same_as(drain) && it.t > now - kWeekSeconds;
  });
}

std::vector<Drain> DrainPolicy::update(const Verdict& verdict, std::span<const Fault> faults,
                                       std::span<const Finding> unmeasured, const Stamp& now) {
  for (const Fault& fault : faults) {
    if (!fault.host.empty()) drain_host(fault, now.t);
  }
  drain_cables(verdict, faults, unmeasured, now);
  std::vector<Drain> resumed = actuator_.drains();
  std::erase_if(resumed, [&](const Drain& it) { return !is_mended(it, verdict, now.t); });
  for (const Drain& drain : resumed) {
    actuator_.resume(drain);
    if (drain.is_cable()) incidents_.await_proof(drain.finding);
  }
  return resumed;
}

std::vector<Drain> DrainPolicy::release(const std::string& name, const Topology& fabric) {
  const std::optional<LinkName> link = LinkName::parse(name);
  std::vector<Drain> named = actuator_.drains();
  std::erase_if(named, [&](const Drain& it) {
    return it.is_cable() ? !link || !link->names(it.cable.a, it.cable.b, fabric)
                         : !same_host(it.host, name);
  });
  for (const Drain& drain : named) {
    actuator_.resume(drain);
    incidents_.await_proof(drain.finding);
  }
  return named;
}

}  // namespace graylink::service
