#include <algorithm>

#include <fmt/core.h>

#include "core/evidence/parameters.hpp"
#include "core/findings/causes/causes.hpp"
#include "core/findings/passes/passes.hpp"
#include "core/util/text.hpp"

namespace graylink::passes {
namespace {

constexpr size_t kMaxPlacesNoted = 3;

void assign_cause(Candidate& c, std::span<const Candidate> all, const Context& context) {
  if (c.finding.cause == Cause::undetermined) {
    causes::Fit best;
    for (size_t i = 0; i < causes::kProfiles.size(); ++i) {
      const auto signature = causes::kProfiles[i]->signature;
      causes::Fit fit = signature == nullptr ? causes::Fit{} : signature(c, all, context);
      if (fit.strength <= best.strength) continue;
      best = std::move(fit);
      c.finding.cause = static_cast<Cause>(i);
    }
    if (best.fact) c.facts.push_back(std::move(*best.fact));
  }
  if (const auto complete = causes::profile_of(c.finding.cause).complete) complete(c, context);
}

}  // namespace

void confirm_queues(Candidates& candidates, const Context& context) {
  for (Candidate& c : candidates) {
    if (c.pattern != Pattern::sporadic_queue) continue;
    if (c.finding.cause != Cause::congestion) {
      auto load = causes::sign_of_load(c.finding, context.ports, kParams.causes.sporadic_load);
      if (!load) continue;
      c.facts.push_back(std::move(*load));
    }
    c.pattern = Pattern::queue;
  }
  std::erase_if(candidates,
                [](const Candidate& c) { return c.pattern == Pattern::sporadic_queue; });
}

void drop_ordinary_queues(Candidates& candidates, const Context& context) {
  std::vector<std::string> places;
  std::erase_if(candidates, [&](const Candidate& c) {
    if (c.queueing != Queueing::ordinary) return false;
    if (c.is_significant()) places.push_back(c.finding.suspect.label());
    return true;
  });
  if (places.empty()) return;
  context.notes.push_back(fmt::format("Queues come and go at {}, as they do under any job.",
                                      list_some(places, kMaxPlacesNoted)));
}

void assign_causes(Candidates& candidates, const Context& context) {
  for (const Symptom symptom : {Symptom::delay, Symptom::loss}) {
    for (Candidate& c : candidates) {
      if (c.finding.symptom == symptom) assign_cause(c, candidates, context);
    }
  }
}

}  // namespace graylink::passes
