#include "service/hub/announcer.hpp"

#include <algorithm>

#include "core/report/groups.hpp"
#include "service/export/link_states.hpp"
#include "service/hub/documents.hpp"

namespace graylink::service {
namespace {

constexpr double kSettledSeconds = 3;
constexpr double kLongestWaitSeconds = 15;

void add_calls(std::span<const Finding* const> findings, const HubView& view,
               std::vector<std::string>& calls) {
  const size_t each = findings.size() >= kMinGroup ? findings.size() : 1;
  for (; !findings.empty(); findings = findings.subspan(each))
    calls.push_back(webhook_json(findings.first(each), view));
}

}  // namespace

bool Announcer::should_wait(Symptom symptom, size_t findings, const Verdict& verdict,
                            double uptime) {
  const auto is_likely = [&](const Finding& it) {
    return it.symptom == symptom && it.confidence > 0.5;
  };
  if (findings + std::ranges::count_if(verdict.doubts, is_likely) < kMinGroup) return false;
  Wait& wait = waits_.try_emplace(symptom, Wait{.began = uptime}).first->second;
  if (std::exchange(wait.findings, findings) < findings) wait.last_grew = uptime;
  return uptime < std::min(wait.last_grew + kSettledSeconds, wait.began + kLongestWaitSeconds);
}

// A finding that opens under a silence is announced if it outlasts it.
std::vector<std::string> Announcer::calls(std::vector<FindingLog::Entry>& open,
                                          std::span<const FindingLog::Entry> closed,
                                          const HubView& view, double uptime) {
  std::map<Symptom, std::vector<FindingLog::Entry*>> due;
  for (FindingLog::Entry& entry : open) {
    if (!entry.announced && silence_of(view, entry.finding) == nullptr)
      due[entry.finding.symptom].push_back(&entry);
  }
  std::erase_if(waits_, [&](const auto& it) { return !due.contains(it.first); });
  std::vector<std::string> calls;
  for (const auto& [symptom, entries] : due) {
    if (should_wait(symptom, entries.size(), *view.verdict, uptime)) continue;
    waits_.erase(symptom);
    std::vector<const Finding*> findings;
    for (FindingLog::Entry* entry : entries) {
      entry->announced = true;
      findings.push_back(&entry->finding);
    }
    add_calls(findings, view, calls);
  }

  std::map<std::pair<Symptom, Finding::Outcome>, std::vector<const Finding*>> ended;
  for (const auto& [finding, was_announced] : closed) {
    if (was_announced) ended[{finding.symptom, finding.outcome}].push_back(&finding);
  }
  for (const auto& [kind, findings] : ended) add_calls(findings, view, calls);
  return calls;
}

}  // namespace graylink::service
