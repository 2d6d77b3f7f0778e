#pragma once

#include <array>
#include <functional>

#include "core/findings/context.hpp"

// The rules that refine what the searches found, until each fault has one candidate.
namespace graylink::passes {

using Candidates = std::vector<Candidate>;

// Prefers several faulty links in one window to a black hole on their switch in another.
void split_black_holes(Candidates& candidates, const Context& context);
// Keeps the strongest of the candidates that different searches found in the same flows.
void merge_windows(Candidates& candidates, const Context& context);
// Testing several windows inflates the odds, so this divides them.
void correct_for_windows(Candidates& candidates, const Context& context);
// Drops a black hole whose flows may really cross a dead link, on paths that have gone stale.
void drop_stale_paths(Candidates& candidates, const Context& context);
// Drops a steady delay, both ways or untraced, that may be the length of a cable that is not yet
// fitted.
void drop_long_cables(Candidates& candidates, const Context& context);
// Joins what counters show to the candidate that it bears on, or adds it as one of its own.
void join_counters(Candidates& candidates, const Context& context);
// Drops a sporadic queue unless counters show congestion there.
void confirm_queues(Candidates& candidates, const Context& context);
// Gives each loss and delay the cause whose signature fits best.
void assign_causes(Candidates& candidates, const Context& context);
// Sequence gaps may be reordering, so this lowers the odds of a loss that probes should have met.
void weigh_gaps(Candidates& candidates, const Context& context);
// Drops what a faulty host or NIC does to its cable, and a faulty cable to its host's agent.
void fold_into_hosts(Candidates& candidates, const Context& context);
// Adds a slow cable where a queue stands for longer than its traffic would need at the full rate.
void weigh_standing_queues(Candidates& candidates, const Context& context);
// Makes the queues at a slow cable, and those that feed them, its evidence.
void fold_into_slow_cables(Candidates& candidates, const Context& context);
// Says of a congested cable that it has its full rate, if that was measured.
void clear_full_cables(Candidates& candidates, const Context& context);
// Drops the queues behind the root of a pause storm.
void fold_pause_victims(Candidates& candidates, const Context& context);
// Drops the queues that come and go as a job's do.
void drop_ordinary_queues(Candidates& candidates, const Context& context);
// Without pause counters, folds the queues that feed a longer one into it.
void fold_back_pressure(Candidates& candidates, const Context& context);
// Makes one candidate of a cable's two directions, for a fault that must be of both.
void join_directions(Candidates& candidates, const Context& context);
// Drops the delay of a link that has outages: the fastest of a few round trips is slow.
void drop_outage_delay(Candidates& candidates, const Context& context);
// Drops the loss of large packets that a sender's cached path MTU spreads to other links.
void drop_cached_mtu(Candidates& candidates, const Context& context);
// Turns probes that one agent left unanswered into a note.
void drop_agent_restarts(Candidates& candidates, const Context& context);

struct Pass {
  std::string_view name;
  void (*run)(Candidates& candidates, const Context& context);
};

inline constexpr std::array kPasses{
    Pass{"split-black-holes", split_black_holes},
    Pass{"merge-windows", merge_windows},
    Pass{"correct-for-windows", correct_for_windows},
    Pass{"drop-stale-paths", drop_stale_paths},
    Pass{"drop-long-cables", drop_long_cables},
    Pass{"join-counters", join_counters},
    Pass{"confirm-queues", confirm_queues},
    Pass{"assign-causes", assign_causes},
    Pass{"weigh-gaps", weigh_gaps},
    Pass{"fold-into-hosts", fold_into_hosts},
    Pass{"weigh-standing-queues", weigh_standing_queues},
    Pass{"fold-into-slow-cables", fold_into_slow_cables},
    Pass{"fold-pause-victims", fold_pause_victims},
    Pass{"drop-ordinary-queues", drop_ordinary_queues},
    Pass{"fold-back-pressure", fold_back_pressure},
    Pass{"clear-full-cables", clear_full_cables},
    Pass{"join-directions", join_directions},
    Pass{"drop-outage-delay", drop_outage_delay},
    Pass{"drop-cached-mtu", drop_cached_mtu},
    Pass{"drop-agent-restarts", drop_agent_restarts},
};

// Is told the candidates after each pass, and first under the name "search".
using Observer = std::function<void(std::string_view pass, std::span<const Candidate> candidates)>;

void run_all(Candidates& candidates, const Context& context, const Observer& observer = {});

// Drops each candidate for which `gives_way(candidate, other)` holds of a significant other that
// stays.
void drop_if(Candidates& candidates,
             const std::function<bool(const Candidate&, const Candidate&)>& gives_way);

// The log odds that counters add to the priors of the suspects of one family of symptoms.
inference::Hints hints_from(std::span<const Candidate> counters, Family family,
                            const inference::Incidence& incidence);

}  // namespace graylink::passes
