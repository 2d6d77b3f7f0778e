#include "service/repair/incident_log.hpp"

#include <ranges>

#include "core/util/statistics.hpp"
#include "core/util/text.hpp"
#include "service/protocol/stored_finding.hpp"
#include "service/repair/stored_cable.hpp"
#include "service/store/state.hpp"

namespace graylink::service {
namespace {

constexpr uint64_t kIdsPerPage = 64;
constexpr const char* kIncidentIndex = "incidents";

std::string incident_page(uint64_t page) {
  return fmt::format("{} {}", kIncidentIndex, page);
}

std::optional<double> usual_error_ratio(const PortPast& port) {
  std::vector<double> logs;
  for (const PortSample& sample : port.series.samples())
    std::ranges::copy(sample.values(gauges::kErrorRatio), std::back_inserter(logs));
  if (logs.size() > 1) logs.pop_back();  // today's may have the fault in it
  return logs.empty() ? std::nullopt : std::optional(std::pow(10, median(std::move(logs))));
}

// A finding that has narrowed its suspects or found its cause tells more, whatever its size.
bool tells_more(const Finding& now, const Finding& kept) {
  if (now.alternatives.size() != kept.alternatives.size())
    return now.alternatives.size() < kept.alternatives.size() || !overlap(now, kept);
  if (!is_same(now.suspect, kept.suspect)) return true;
  if (now.cause != kept.cause) return now.cause != Cause::undetermined;
  return harm_of(now) > harm_of(kept);
}

}  // namespace

std::string Incident::place() const {
  return cable ? cable->key() : name_key(finding.suspect.label());
}

IncidentLog::IncidentLog(Store& store, const PortHistory& ports, std::span<const Finding> earlier,
                         const Topology& fabric)
    : ports_(ports) {
  const auto take_page = [&](const pb::Incidents& page) {
    for (const pb::Incidents::Incident& in : page.incidents()) {
      std::optional<Finding> finding = restore(in.finding());
      if (!finding) continue;
      if (in.awaits_proof()) awaiting_.insert(finding->id);
      incidents_[in.finding().id()] = {std::move(*finding),
                                       codec::if_set(in.has_cable(), restore(in.cable())),
                                       in.awaits_proof(), in.proof(),
                                       codec::if_set(in.has_proved(), codec::finite(in.proved()))};
      for (const pb::Incidents::ErrorRatio& it : in.error_ratios())
        incidents_[in.finding().id()].error_ratios[it.port()] = codec::finite(it.ratio());
    }
  };
  load_state<pb::Pages>(store, kIncidentIndex, [&](const pb::Pages& index) {
    for (const uint64_t page : index.numbers())
      load_state<pb::Incidents>(store, incident_page(page), take_page);
  });
  for (const Finding& finding : earlier) {
    if (!incidents_.contains(finding.id)) take(finding, fabric);
  }
}

void IncidentLog::touch(uint64_t id, bool is_news) {
  unsaved_pages_.insert(id / kIdsPerPage);
  revision_ += is_news ? 1 : 0;
}

void IncidentLog::take(const Finding& finding, const Topology& fabric) {
  const auto [entry, is_new] = incidents_.try_emplace(finding.id);
  Incident& incident = entry->second;
  if (!is_new && !tells_more(finding, incident.finding)) {
    // Whether it is safe to drain changes with the rest of the fabric.
    if (is_same(finding.suspect, incident.finding.suspect) &&
        std::exchange(incident.finding.next_steps, finding.next_steps) != finding.next_steps)
      touch(finding.id, false);
    return;
  }
  const std::string place = is_new ? "" : incident.place();
  incident.finding = finding;
  incident.cable = Cable::of(fabric, finding);
  touch(finding.id, place != incident.place());
  if (!incident.cable || place == incident.place()) return;
  for (const CableEnd& end : {incident.cable->a, incident.cable->b}) {
    const auto ratio = usual_error_ratio(ports_.find(end).value_or(PortPast{}));
    if (ratio) incident.error_ratios[end.label()] = *ratio;
  }
}

void IncidentLog::update(const Verdict& verdict, std::span<const Finding> closed) {
  const std::scoped_lock lock(mutex_);
  for (const Finding& finding : verdict.findings) take(finding, *verdict.fabric);
  for (const Finding& finding : closed) {
    const auto known = incidents_.find(finding.id);
    if (known == incidents_.end()) continue;
    Incident& incident = known->second;
    incident.finding.outcome = finding.outcome;
    incident.finding.ended = finding.ended;
    if (finding.outcome == Finding::Outcome::unmeasured) {
      incident.awaits_proof = true;
      awaiting_.insert(finding.id);
    }
    touch(finding.id, true);
  }
  while (incidents_.size() > kMaxIncidents) {
    const uint64_t oldest = incidents_.extract(incidents_.begin()).key();
    awaiting_.erase(oldest);
    touch(oldest, false);
  }
}

void IncidentLog::await_proof(uint64_t id) {
  const std::scoped_lock lock(mutex_);
  if (!incidents_.contains(id) || !awaiting_.insert(id).second) return;
  incidents_[id].awaits_proof = true;
  touch(id, false);
}

std::vector<Incident> IncidentLog::returned() const {
  const std::scoped_lock lock(mutex_);
  std::vector<Incident> all;
  for (const uint64_t id : awaiting_) {
    const Incident& incident = incidents_.at(id);
    if (incident.finding.outcome == Finding::Outcome::recovered) all.push_back(incident);
  }
  return all;
}

void IncidentLog::settle(uint64_t id, bool is_repaired, std::string proof, double now) {
  const std::scoped_lock lock(mutex_);
  if (awaiting_.erase(id) == 0) return;
  Incident& incident = incidents_.at(id);
  incident.awaits_proof = false;
  incident.proof = std::move(proof);
  incident.proved = now;
  if (is_repaired) incident.finding.outcome = Finding::Outcome::repaired;
  touch(id, true);
}

std::optional<Incident> IncidentLog::find(uint64_t id) const {
  const std::scoped_lock lock(mutex_);
  const auto known = incidents_.find(id);
  return known == incidents_.end() ? std::nullopt : std::optional(known->second);
}

void IncidentLog::for_each(const std::function<void(const Incident&)>& visit) const {
  const std::scoped_lock lock(mutex_);
  for (const auto& [id, incident] : incidents_ | std::views::reverse) visit(incident);
}

uint64_t IncidentLog::revision() const {
  const std::scoped_lock lock(mutex_);
  return revision_;
}

void IncidentLog::save(Changes& changes) {
  const std::scoped_lock lock(mutex_);
  if (unsaved_pages_.empty()) return;
  for (const uint64_t page : std::exchange(unsaved_pages_, {})) {
    const codec::Owned<pb::Incidents> out;
    for (auto it = incidents_.lower_bound(page * kIdsPerPage);
         it != incidents_.end() && it->first / kIdsPerPage == page; ++it) {
      const Incident& incident = it->second;
      pb::Incidents::Incident& item = *out->add_incidents();
      put(incident.finding, *item.mutable_finding());
      if (incident.cable) put(*incident.cable, *item.mutable_cable());
      item.set_awaits_proof(incident.awaits_proof);
      item.set_proof(incident.proof);
      if (incident.proved) item.set_proved(*incident.proved);
      for (const auto& [port, ratio] : incident.error_ratios) {
        pb::Incidents::ErrorRatio& before = *item.add_error_ratios();
        before.set_port(port);
        before.set_ratio(ratio);
      }
    }
    changes.state[incident_page(page)] = codec::serialize(kStoredVersion, *out);
  }
  const codec::Owned<pb::Pages> index;
  for (auto it = incidents_.begin(); it != incidents_.end();
       it = incidents_.lower_bound((it->first / kIdsPerPage + 1) * kIdsPerPage))
    index->add_numbers(it->first / kIdsPerPage);
  changes.state[kIncidentIndex] = codec::serialize(kStoredVersion, *index);
}

}  // namespace graylink::service
