#pragma once

#include <algorithm>
#include <array>
#include <string_view>
#include <vector>

#include <fmt/core.h>

#include "service/export/views.hpp"

// How the metrics and the page both read a view.
namespace graylink::service {

// From best to worst. A `possible` link is one of several suspects that cannot be told apart.
enum class LinkState : uint8_t { healthy, unobserved, possible, faulty };

inline bool is_suspect(LinkState state) {
  return state >= LinkState::possible;
}

inline std::string_view name_of(LinkState state) {
  return std::array{"healthy", "unobserved", "possible", "faulty"}.at(static_cast<size_t>(state));
}

inline std::string_view name_of(AgentHealth::State state) {
  return std::array{"reporting", "troubled", "silent"}.at(static_cast<size_t>(state));
}

// Calls `visit(suspect, state, finding)` for every suspect of every finding.
template <class Visit>
void each_suspect(const Verdict& verdict, Visit visit) {
  for (const Finding& finding : verdict.findings) {
    const LinkState state = finding.alternatives.empty() ? LinkState::faulty : LinkState::possible;
    visit(finding.suspect, state, finding);
    for (const Suspect& other : finding.alternatives) visit(other, state, finding);
  }
}

inline std::vector<LinkState> link_states(const Verdict& verdict) {
  std::vector<LinkState> states(verdict.fabric->link_count(), LinkState::healthy);
  for (const LinkId link : verdict.unobserved) states[link] = LinkState::unobserved;
  each_suspect(verdict, [&](const Suspect& suspect, LinkState state, const Finding&) {
    if (!suspect.is_fabric_link()) return;
    states[suspect.id] = std::max(states[suspect.id], state);
  });
  return states;
}

// A finding's own evidence, after what the hub remembers of its place.
inline std::vector<std::string> evidence_of(const HubView& view, const Finding& finding) {
  std::vector<std::string> evidence = finding.evidence;
  const auto known = view.times_this_week.find(finding.id);
  if (known == view.times_this_week.end()) return evidence;
  constexpr std::array kOrdinals{"second", "third", "fourth", "fifth"};
  const size_t times = known->second;
  evidence.insert(evidence.begin(),
                  times - 2 < kOrdinals.size()
                      ? fmt::format("this is the {} time this week", kOrdinals.at(times - 2))
                      : fmt::format("this has happened {} times this week", times));
  return evidence;
}

inline const SilenceView* silence_of(const HubView& view, const Finding& finding) {
  const auto found = std::ranges::find_if(view.silences, [&](const SilenceView& silence) {
    return std::ranges::count(silence.findings, finding.id) > 0;
  });
  return found == view.silences.end() ? nullptr : &*found;
}

}  // namespace graylink::service
