#include "service/hub/alerts.hpp"

#include <absl/time/time.h>
#include <fmt/format.h>

#include "core/headline.hpp"
#include "service/export/link_states.hpp"

namespace graylink::service {
namespace {

constexpr double kRefreshSeconds = 30;

std::string rfc_3339(double t) {
  return absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", absl::UnixEpoch() + absl::Seconds(t),
                          absl::UTCTimeZone());
}

Json labels_of(const Finding& finding) {
  return {{"alertname", "GraylinkFinding"},
          {"severity", is_helped_by_draining(finding) ? "critical" : "warning"},
          {"finding", std::to_string(finding.id)},
          {"suspect", finding.suspect.label()},
          {"symptom", name_of(finding.symptom)},
          {"cause", name_of(finding.cause)}};
}

}  // namespace

std::optional<std::string> Alerts::update(const HubView& view, bool is_waiting, double uptime) {
  std::map<uint64_t, Json> ended = std::exchange(firing_, {});
  std::vector<const Finding*> open;
  bool has_changed = false;
  for (const Finding& finding : view.verdict->findings) {
    if (silence_of(view, finding) != nullptr) continue;
    open.push_back(&finding);
    // Other labels would make another alert, so they stay as they first were.
    auto known = ended.extract(finding.id);
    has_changed = has_changed || !known;
    firing_[finding.id] = known ? std::move(known.mapped()) : Json{{"labels", labels_of(finding)}};
  }
  const bool is_due = !open.empty() && !is_waiting && uptime >= next_refresh_;
  if (!has_changed && ended.empty() && !is_due) return std::nullopt;
  next_refresh_ = uptime + kRefreshSeconds;

  Json alerts = Json::array();
  for (const Finding* finding : open) {
    Json& alert = firing_[finding->id];
    alert["annotations"] = {
        {"summary", headline_of(*finding)},
        {"description", fmt::format("{}", fmt::join(evidence_of(view, *finding), "\n"))},
        {"next_steps", fmt::format("{}", fmt::join(finding->next_steps, "\n"))}};
    alert["startsAt"] = rfc_3339(std::min(finding->began.value_or(view.now), view.now - 1));
    alert["endsAt"] = rfc_3339(view.now + 4 * kRefreshSeconds);
    alerts.push_back(alert);
  }
  for (auto& [id, alert] : ended) {
    const auto closed = std::ranges::find(view.closed, id, &Finding::id);
    alert["annotations"]["outcome"] =
        closed == view.closed.end() ? "silenced" : name_of(closed->outcome);
    alert["endsAt"] = rfc_3339(view.now);
    alerts.push_back(std::move(alert));
  }
  return dump(alerts);
}

}  // namespace graylink::service
