#include "wan/budget.hpp"

#include <algorithm>

#include <fmt/core.h>
#include <fnmatch.h>

#include "core/util/text.hpp"

namespace graylink::wan {
namespace {

constexpr double kHysteresis = 0.1;

bool matches_any(const std::set<std::string>& patterns, const std::string& name) {
  return std::ranges::any_of(
      patterns, [&](const std::string& it) { return fnmatch(it.c_str(), name.c_str(), 0) == 0; });
}

}  // namespace

bool Budget::spares(const LinkState::Filler& filler) const {
  const auto holds_it = [&](const auto& link) {
    const std::optional<Action>& throttle = link.second.throttle;
    return throttle && throttle->user == filler.user && throttle->workflow == filler.workflow;
  };
  return filler.workflow.empty() || matches_any(rules_.exempt_users, filler.user) ||
         matches_any(rules_.exempt_workflows, filler.workflow) ||
         std::ranges::any_of(links_, holds_it);
}

Action Budget::choose(int64_t now, const LinkState& state) const {
  Action action{now, "refrain", state.link.circuit, state.link.from_site, state.link.to_site};
  const std::string full = fmt::format(
      "{} full for {} s", format_percent(state.utilisation.value_or(0)), rules_.after_s);
  // Coverage above 100% shows a wrong ledger just as coverage below it does.
  if (std::abs(state.coverage - 1) > 1 - rules_.least_coverage) {
    action.reason = fmt::format("{}, but coverage is {}", full, format_percent(state.coverage));
    return action;
  }
  const auto top = std::ranges::find_if(state.fillers, [&](const auto& it) { return !spares(it); });
  if (top == state.fillers.end() || top->share < rules_.least_share) {
    action.reason = fmt::format("{}, but no workflow that may be throttled has {} of it", full,
                                format_percent(rules_.least_share));
    return action;
  }
  action.action = "throttle";
  action.user = top->user;
  action.workflow = top->workflow;
  action.reason = fmt::format("{}, and this is {} of it", full, format_percent(top->share));
  if (!rules_.acts) action.outcome = kDryRun;
  return action;
}

// A release needs no coverage. A throttle that failed may have half worked, so it is released too.
std::optional<Action> Budget::release(int64_t now, const LinkState& state, Action throttle) const {
  const int64_t held_s = now - throttle.t;
  if (held_s >= rules_.longest_hold_s) {
    throttle.reason = fmt::format("held for {} s, the longest allowed", rules_.longest_hold_s);
  } else if (held_s >= rules_.hold_s && state.utilisation &&
             *state.utilisation < rules_.saturated - kHysteresis) {
    throttle.reason = fmt::format("down to {} full", format_percent(*state.utilisation));
  } else {
    return std::nullopt;
  }
  throttle.t = now;
  throttle.action = "release";
  if (throttle.outcome != kDryRun) throttle.outcome.clear();
  return throttle;
}

std::optional<Action> Budget::decide(int64_t now, const LinkState& state) const {
  const auto known = links_.find(state.link);
  const Memory memory = known == links_.end() ? Memory() : known->second;
  if (memory.throttle) return release(now, state, *memory.throttle);
  if (now < memory.free_at || state.utilisation.value_or(0) < rules_.saturated) return std::nullopt;
  Action action = choose(now, state);
  if (action.action != "refrain") return action;
  action.outcome = kDone;
  const bool is_repeat =
      memory.last && memory.last->action == "refrain" && now - memory.last->t < rules_.cool_down_s;
  return is_repeat ? std::nullopt : std::optional(action);
}

void Budget::note(const Action& action) {
  Memory& memory = links_[{action.circuit, action.from_site, action.to_site}];
  memory.last = action;
  if (action.action == "throttle") memory.throttle = action;
  if (action.action == "release" && (action.outcome == kDone || action.outcome == kDryRun)) {
    memory.throttle.reset();
    memory.free_at = action.t + rules_.cool_down_s;
  }
}

std::vector<Link> Budget::held() const {
  std::vector<Link> links;
  for (const auto& [link, memory] : links_) {
    if (memory.throttle) links.push_back(link);
  }
  return links;
}

}  // namespace graylink::wan
