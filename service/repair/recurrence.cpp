#include "service/repair/recurrence.hpp"

#include "core/util/text.hpp"

namespace graylink::service {
namespace {

constexpr size_t kIncidentsToSuspect = 2;
constexpr size_t kDownsToSuspect = 3;  // fewer may be reboots

struct Week {
  Cable cable;
  std::vector<double> incidents;
  double mended = 0;
};

std::optional<SuspectCable> suspect_of(const Week& week, const PortHistory& ports, double now) {
  const std::array ends{ports.find(week.cable.a), ports.find(week.cable.b)};
  double since = std::max(now - kWeekSeconds, week.mended);
  for (const auto& end : ends) {
    if (end && !end->swaps.empty()) since = std::max(since, end->swaps.back().t);
  }
  const auto count_since = [&](const std::vector<double>& times) -> size_t {
    return std::ranges::count_if(times, [&](double t) { return t > since; });
  };
  SuspectCable suspect{week.cable.a, week.cable.b, count_since(week.incidents)};
  // Both ends count the same link-downs.
  for (const auto& end : ends) {
    if (end) suspect.link_downs = std::max(suspect.link_downs, count_since(end->downs));
  }
  if (suspect.incidents < kIncidentsToSuspect && suspect.link_downs < kDownsToSuspect)
    return std::nullopt;
  std::vector<std::string> events;
  if (suspect.incidents > 0) events.push_back(count_of(suspect.incidents, "incident"));
  if (suspect.link_downs > 0) events.push_back(count_of(suspect.link_downs, "link-down"));
  suspect.reason = fmt::format("{} has had {} this week", week.cable.label(), list_some(events, 2));
  return suspect;
}

}  // namespace

Recurrences recurrences_of(const IncidentLog& incidents, const PortHistory& ports,
                           const Topology& fabric, double now) {
  std::map<std::string, Week> weeks;  // by cable
  std::map<std::string, size_t> counts;
  std::map<uint64_t, std::string> open;
  incidents.for_each([&](const Incident& incident) {
    const Finding& finding = incident.finding;
    if (finding.ended.value_or(now) < now - kWeekSeconds || !is_helped_by_draining(finding)) return;
    const std::string place = incident.place();
    ++counts[place];
    if (finding.outcome == Finding::Outcome::open) open[finding.id] = place;
    if (!incident.cable) return;
    Week& week = weeks.try_emplace(place, Week{*incident.cable}).first->second;
    week.incidents.push_back(finding.ended.value_or(now));
    if (finding.outcome == Finding::Outcome::repaired)
      week.mended = std::max(week.mended, incident.proved.value_or(0));
  });
  ports.for_each_with_downs([&](const PortPast& port) {
    if (port.downs.back() < now - kWeekSeconds) return;
    if (const std::optional<Cable> cable = Cable::at(fabric, port.place))
      weeks.try_emplace(cable->key(), Week{*cable});
  });

  Recurrences found;
  for (const auto& [id, place] : open) {
    if (counts[place] > 1) found.times[id] = counts[place];
  }
  for (const auto& [place, week] : weeks) {
    if (auto suspect = suspect_of(week, ports, now)) found.suspects.push_back(std::move(*suspect));
  }
  std::ranges::stable_sort(found.suspects, std::greater(),
                           [](const SuspectCable& it) { return it.incidents + it.link_downs; });
  return found;
}

}  // namespace graylink::service
