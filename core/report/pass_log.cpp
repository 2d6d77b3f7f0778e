#include "core/report/pass_log.hpp"

#include <utility>

#include <fmt/format.h>

#include "core/util/text.hpp"

namespace graylink {

PassLog::Seen PassLog::seen_of(const Candidate& c) {
  const Finding& finding = c.finding;
  return {fmt::format("#{} {} on {}", c.serial, name_of(finding.symptom), finding.suspect.label()),
          {{"alternatives", std::to_string(finding.alternatives.size())},
           {"cause", std::string(name_of(finding.cause))},
           {"confidence", fmt::format("{:.3f}", finding.confidence)},
           {"facts", std::to_string(c.facts.size())},
           {"log odds", c.search && !c.flows.empty() ? fmt::format("{:.1f}", c.log_odds) : "none"},
           {"searches", std::to_string(c.search ? c.agreeing : 0)}}};
}

void PassLog::after(std::string_view pass, std::span<const Candidate> candidates) {
  std::map<uint32_t, Seen> before = std::exchange(seen_, {});
  const size_t heading = lines_.size();
  lines_.push_back(fmt::format("{}:", pass));
  for (const Candidate& c : candidates) {
    const Seen& now = seen_[c.serial] = seen_of(c);
    const auto earlier = before.extract(c.serial);
    std::vector<std::string> changes;
    for (const auto& [name, value] : now.properties) {
      if (!earlier) {
        changes.push_back(fmt::format("{} {}", name, value));
      } else if (const std::string& old = earlier.mapped().properties[name]; old != value) {
        changes.push_back(fmt::format("{} {} → {}", name, old, value));
      }
    }
    if (changes.empty()) continue;
    lines_.push_back(fmt::format("  {} {}: {}", earlier ? "changed" : "added", now.subject,
                                 fmt::join(changes, ", ")));
  }
  for (const auto& [serial, gone] : before) lines_.push_back("  dropped " + gone.subject);
  if (lines_.size() == heading + 1) lines_.back() += " no change";
}

}  // namespace graylink
