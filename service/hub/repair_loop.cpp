#include "service/hub/repair_loop.hpp"

namespace graylink::service {
namespace {

constexpr double kRecountSeconds = 60;
constexpr double kPortPageSeconds = 60;
constexpr double kResendSeconds = 5;

std::vector<Finding> all_of(const FindingLog::State& findings) {
  std::vector<Finding> all = findings.closed;
  std::ranges::transform(findings.open, std::back_inserter(all), &FindingLog::Entry::finding);
  return all;
}

}  // namespace

RepairLoop::RepairLoop(const ActSettings& settings, Store& store, Drains& drains,
                       const FindingLog::State& findings, const Topology& declared)
    : drains_(drains),
      ports_(store),
      incidents_(store, ports_, all_of(findings), declared),
      actuator_(settings, store) {}

void RepairLoop::test(Monitor::Update& update, bool is_aiming, const Stamp& now) {
  ports_.move_to(update.verdict.fabric);
  std::ranges::move(proofs_.update(update.verdict, is_aiming, now),
                    std::back_inserter(update.closed));
}

void RepairLoop::remember(const FindingLog::News& news, HubView& view, const Stamp& now) {
  std::vector<Finding> closed;
  std::ranges::transform(news.closed, std::back_inserter(closed), &FindingLog::Entry::finding);
  incidents_.update(*view.verdict, closed);
  const uint64_t revision = incidents_.revision() + ports_.revision();
  if (std::exchange(counted_revision_, revision) != revision || now.uptime >= next_count_) {
    next_count_ = now.uptime + kRecountSeconds;
    recurrences_ = recurrences_of(incidents_, ports_, *view.verdict->fabric, now.t);
  }
  view.times_this_week = recurrences_.times;
  view.suspects = recurrences_.suspects;
}

// By the rule for hosts. Evidence that was stored before the hub started is older than `uptime`.
bool RepairLoop::has_lasted(const Cable& cable, const std::vector<Sighting>& sightings,
                            double uptime) {
  const std::optional<double> seen = last_confirmed("", sightings);
  if (!seen) return false;
  Seen& span = faulty_cables_.try_emplace(cable.key(), Seen{uptime}).first->second;
  span.last = std::max(span.last, *seen);
  return span.last - span.first >= Drains::kMinSeconds &&
         uptime - span.last <= Drains::kFreshSeconds;
}

void RepairLoop::act(const HubView& view, const Monitor::Update& update,
                     std::span<const Drains::Candidate> hosts, const Stamp& now) {
  const Verdict& verdict = *view.verdict;
  const Topology& fabric = *verdict.fabric;
  std::erase_if(faulty_cables_, [&](const auto& it) {
    return now.uptime - std::max(it.second.first, it.second.last) > Drains::kMemorySeconds;
  });
  for (const Drain& drain : actuator_.drains()) {
    if (drain.is_cable()) {
      faulty_cables_.erase(drain.cable.key());  // once it is back, it must fail anew
    } else {
      drains_.keep(drain.host, now.uptime);
    }
  }

  std::vector<DrainPolicy::Fault> faults;
  for (const Drains::Candidate& host : hosts) {
    if (host.spared.empty())
      faults.push_back(
          {&*std::ranges::find(verdict.findings, host.finding, &Finding::id), host.host});
  }
  for (size_t i = 0; i < std::min(verdict.findings.size(), update.sightings.size()); ++i) {
    const Finding& finding = verdict.findings[i];
    const bool is_down = finding.symptom == Symptom::down && finding.cause != Cause::flap;
    if (!justifies_drain(finding, view) || is_down || !hosts_of(finding.suspect, fabric).empty())
      continue;
    const std::optional<Cable> cable = Cable::of(fabric, finding);
    if (cable && has_lasted(*cable, update.sightings[i], now.uptime)) faults.push_back({&finding});
  }
  for (const Drain& resumed : policy_.update(verdict, faults, update.unmeasured, now)) {
    if (!resumed.is_cable()) drains_.free(resumed.host, now.uptime);
  }
}

void RepairLoop::save_history(Changes& changes, double uptime, bool last) {
  incidents_.save(changes);
  const bool is_due = uptime >= next_port_save_;
  if (is_due) next_port_save_ = uptime + kPortPageSeconds;
  ports_.save(changes, last ? SIZE_MAX : size_t{is_due});
}

void RepairLoop::save_actions(Writer& writer, double uptime, bool last) {
  Changes changes;
  const std::optional<uint64_t> revision = actuator_.save(changes);
  if (!revision || (*revision == sent_actions_ && uptime < next_action_save_ && !last)) return;
  sent_actions_ = *revision;
  next_action_save_ = uptime + kResendSeconds;
  writer.write(std::move(changes), [this, stored = *revision](bool is_stored) {
    if (is_stored) actuator_.mark_stored(stored);
  });
}

bool RepairLoop::release(const std::string& name, const Topology& fabric) {
  return !policy_.release(name, fabric).empty();
}

}  // namespace graylink::service
