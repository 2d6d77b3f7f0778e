#include "service/hub/finding_log.hpp"

#include <algorithm>
#include <map>
#include <utility>

namespace graylink::service {
namespace {

bool is_unmeasured(const Finding& finding) {
  return finding.outcome == Finding::Outcome::unmeasured;
}

}  // namespace

void FindingLog::restore(Monitor& monitor, double uptime) const {
  std::vector<Finding> findings;
  std::ranges::transform(state_.open, std::back_inserter(findings), &Entry::finding);
  std::ranges::copy_if(state_.closed, std::back_inserter(findings), is_unmeasured);
  monitor.restore(state_.last_id, findings, uptime);
}

FindingLog::News FindingLog::update(Monitor::Update& update, const Stamp& now) {
  const auto entry_of = [&](const Finding& finding) {
    return std::ranges::find(state_.open, finding.id,
                             [](const Entry& it) { return it.finding.id; });
  };
  News news;
  for (Finding& finding : update.verdict.findings) {
    if (const auto known = entry_of(finding); known != state_.open.end()) {
      finding.began = known->finding.began;
      if (std::ranges::count(update.unconfirmed, finding.id) == 0) {
        known->finding = finding;
      } else {
        finding.evidence.emplace_back(
            "this was open when the hub last stopped, and new evidence has yet to confirm it");
      }
      continue;
    }
    finding.began = now.t - now.uptime + finding.began.value_or(now.uptime);
    state_.last_id = std::max(state_.last_id, finding.id);
    state_.open.push_back({finding});
    news.opened.push_back(finding);
  }
  for (const Finding& finding : update.closed) {
    const auto known = entry_of(finding);
    if (known != state_.open.end()) {
      known->finding.ended = now.t;
      known->finding.outcome = finding.outcome;
      state_.closed.insert(state_.closed.begin(), known->finding);
      news.closed.push_back(std::move(*known));
      state_.open.erase(known);
    } else if (const auto earlier = std::ranges::find(state_.closed, finding.id, &Finding::id);
               earlier != state_.closed.end()) {
      earlier->outcome = finding.outcome;
      news.closed.push_back({*earlier, true});
    }
  }
  size_t recovered = 0;
  size_t unmeasured = 0;
  std::erase_if(state_.closed, [&](const Finding& it) {
    return is_unmeasured(it) ? ++unmeasured > kUnmeasuredKept : ++recovered > kClosedKept;
  });
  return news;
}

}  // namespace graylink::service
