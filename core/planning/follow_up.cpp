#include "core/planning/follow_up.hpp"

#include <algorithm>
#include <map>
#include <ranges>

#include "core/planning/probe_map.hpp"

namespace graylink {
namespace {

constexpr size_t kMaxQuestions = 64;
constexpr size_t kMaxSuspects = 16;  // of one question

// Several, because each is limited by its NICs' packets and has other links that could be at fault.
constexpr size_t kFlowsPerSuspect = 8;
constexpr double kMinSeparating = 3;  // with fewer flows to choose from, new ones are tried
constexpr double kMaxCrossing = 24;   // unless this many have been tried in vain
constexpr size_t kMaxGuesses = 8;     // for one suspect in one call
constexpr double kMinWorth = 1.0 / 64;
constexpr int kSharingRounds = 3;
constexpr double kMaxBusyShare = 0.1;     // of a slow link's time, that follow-ups may take
constexpr double kMaxHiddenSlowness = 4;  // a slower link shows in the delay of large probes

bool leaves_a_choice(const Finding& finding, const Topology& fabric) {
  if (finding.alternatives.empty()) return false;
  if (finding.suspect.kind != Suspect::Kind::link || !finding.names_one_cable()) return true;
  if (finding.cause == Cause::reduced_rate) return false;  // it is slow both ways
  // No round trip tells which way a NIC's own cable is slow.
  const LinkId link = finding.suspect.id;
  return finding.symptom == Symptom::loss || (!fabric.node(fabric.from(link).node).is_nic() &&
                                              !fabric.node(fabric.to(link).node).is_nic());
}

// A queue is often the first sign of a link that has lost rate, so trains go wherever one may
// stand.
bool asks_for_trains(const Finding& finding, const Verdict& verdict) {
  return finding.symptom == Symptom::rate ||
         (verdict.sending_us && finding.symptom == Symptom::delay &&
          finding.cause != Cause::reduced_rate && finding.suspect.is_fabric_link() &&
          hosts_of(finding.suspect, *verdict.fabric).empty());
}

// What more probes could settle, the most pressing first.
std::vector<const Finding*> questions_of(const Verdict& verdict) {
  std::vector<const Finding*> questions;
  const auto shows_in_probes = [](const Finding& finding) {
    return finding.suspect.kind != Suspect::Kind::host &&
           (finding.added_delay_us || finding.symptom == Symptom::delay ||
            finding.symptom == Symptom::loss);
  };
  for (const Finding& finding : verdict.findings) {
    const bool may_be_slow = finding.symptom == Symptom::delay && asks_for_trains(finding, verdict);
    if (may_be_slow || (shows_in_probes(finding) && leaves_a_choice(finding, *verdict.fabric))) {
      questions.push_back(&finding);
    }
  }
  for (const Finding& doubt : verdict.doubts) {
    if (shows_in_probes(doubt)) questions.push_back(&doubt);
  }
  std::ranges::stable_sort(questions, std::greater{}, &Finding::confidence);
  questions.resize(std::min(questions.size(), kMaxQuestions));
  return questions;
}

// Shares each NIC's packets among its flows by their weights, which come in as their rates. What
// one end leaves unused because the other is full goes to its other flows in the next round.
void share_packets(std::vector<FollowUp>& flows, std::vector<double> left) {
  std::vector<double> weights;
  weights.reserve(flows.size());
  for (FollowUp& flow : flows) weights.push_back(std::exchange(flow.probes_per_second, 0));
  for (int round = 0; round < kSharingRounds; ++round) {
    std::vector<double> claims(left.size());
    for (size_t i = 0; i < flows.size(); ++i) {
      const PlannedFlow& flow = flows[i].flow;
      if (std::min(left[flow.src], left[flow.dst]) < 1e-6) weights[i] = 0;
      claims[flow.src] += weights[i];
      claims[flow.dst] += weights[i];
    }
    const std::vector<double> before = left;
    for (size_t i = 0; i < flows.size(); ++i) {
      if (weights[i] == 0) continue;
      const PlannedFlow& flow = flows[i].flow;
      const double more = weights[i] * std::min(before[flow.src] / claims[flow.src],
                                                before[flow.dst] / claims[flow.dst]);
      flows[i].probes_per_second += more;
      left[flow.src] -= more;
      left[flow.dst] -= more;
    }
  }
  std::erase_if(flows, [](const FollowUp& flow) { return flow.probes_per_second <= 0; });
}

class Investigator {
 public:
  Investigator(const Topology& fabric, std::span<const ProbeEndpoint> endpoints,
               std::span<const PlannedFlow> plan, const PathLookup& traced)
      : endpoints_(endpoints),
        plan_(plan),
        map_(fabric, endpoints, plan, traced),
        router_(map_.router()),
        flows_at_(endpoints.size()) {
    for (uint32_t i = 0; i < plan.size(); ++i) {
      flows_at_[plan[i].src].push_back(i);
      if (plan[i].dst != plan[i].src) flows_at_[plan[i].dst].push_back(i);
    }
  }

  void ask(const Finding& question, bool wants_trains) {
    std::vector<const Suspect*> suspects{&question.suspect};
    for (const Suspect& other : question.alternatives) {
      if (other.kind != Suspect::Kind::host && suspects.size() < kMaxSuspects) {
        suspects.push_back(&other);
      }
    }
    const double weight =
        std::max(question.confidence, 0.01) / static_cast<double>(suspects.size());
    for (const Suspect* suspect : suspects) test(*suspect, suspects, weight, wants_trains);
  }

  // With weights for rates.
  std::vector<FollowUp> chosen() const {
    std::vector<FollowUp> flows;
    flows.reserve(chosen_.size());
    for (const auto& [flow, follow_up] : chosen_) flows.push_back(follow_up);
    return flows;
  }

  // Slows the flows over a suspect, so that they build no queue there. It may take several times as
  // long over a probe as a typical link. The delay of a slow one is all that time, and a queue's
  // may be where no link's time is known.
  void spare(const Finding& slow, double typical_us, std::vector<FollowUp>& flows) {
    const double delay_us = slow.added_delay_us.value_or(0);
    double probe_us = slow.large_packets ? delay_us : 0;
    if (slow.cause == Cause::congestion)
      probe_us = typical_us > 0 ? std::min(delay_us, kMaxHiddenSlowness * typical_us) : delay_us;
    probe_us = std::max(probe_us, 2 * typical_us);
    if (probe_us == 0) return;
    const auto crosses = [&](const FollowUp& it) {
      return appraise(it.flow, slow.suspect, {}).crosses;
    };
    double busy = 0;
    for (const FollowUp& it : flows) busy += crosses(it) * it.probes_per_second * probe_us * 1e-6;
    if (busy <= kMaxBusyShare) return;
    for (FollowUp& it : flows) it.probes_per_second *= crosses(it) > 0 ? kMaxBusyShare / busy : 1;
  }

 private:
  struct Candidate {
    PlannedFlow flow;
    double crosses = 0;  // the chance that it meets the suspect
    double alone = 0;    // and none of the others

    // One that meets the others too still shows whether there is a fault at all.
    double worth() const { return alone + crosses / 8; }
  };

  void test(const Suspect& suspect, std::span<const Suspect* const> suspects, double weight,
            bool wants_trains) {
    std::vector<Candidate> candidates;
    double crossing = 0;
    double separating = 0;
    const auto consider = [&](const PlannedFlow& flow) {
      const Candidate candidate = appraise(flow, suspect, suspects);
      crossing += candidate.crosses;
      separating += candidate.alone;
      if (candidate.crosses > 0) candidates.push_back(candidate);
    };
    const std::vector<uint32_t> nearby = flows_near(suspect);
    for (const uint32_t index : nearby) consider(plan_[index]);

    // Where nothing can be traced, a new flow is no better than those there are.
    const bool may_guess = suspect.kind == Suspect::Kind::link &&
                           (nearby.empty() || map_.has_seen_a_trace()) &&
                           (crossing < 1 || router_.joins_switches(suspect.id));
    for (size_t i = 0; may_guess && i < kMaxGuesses; ++i) {
      if (separating >= kMinSeparating || crossing >= kMaxCrossing) break;
      const auto ends = map_.ends_over(suspect.id);
      if (!ends || appraise_new(*ends, suspect, suspects).crosses < kMinWorth) break;
      if (const auto flow = map_.add_between(ends->first, ends->second)) consider(*flow);
    }

    std::ranges::stable_sort(candidates, std::greater{}, &Candidate::worth);
    candidates.resize(std::min(candidates.size(), kFlowsPerSuspect + kMaxGuesses));
    for (size_t i = 0; i < candidates.size(); ++i) {
      const Candidate& candidate = candidates[i];
      // A guess is kept however little it promises, so that it gets traced.
      if ((i < kFlowsPerSuspect && candidate.crosses >= kMinWorth) || candidate.crosses < 1) {
        FollowUp& chosen = chosen_[candidate.flow];
        chosen = {candidate.flow, chosen.probes_per_second + weight * candidate.worth(),
                  chosen.wants_trains || wants_trains};
      }
    }
  }

  // The flows with an end under the suspect, which in a Clos fabric are all that can cross it.
  std::vector<uint32_t> flows_near(const Suspect& suspect) {
    constexpr size_t kEnough = 20'000;
    NodeId low = suspect.id;
    if (suspect.kind == Suspect::Kind::link) {
      low = std::min(router_.tail(suspect.id), router_.head(suspect.id),
                     [&](NodeId a, NodeId b) { return router_.tier(a) < router_.tier(b); });
    }
    if (router_.is_nic(low)) {
      const auto endpoint = map_.endpoint_at(low);
      return endpoint ? flows_at_[*endpoint] : std::vector<uint32_t>{};
    }
    std::vector<uint32_t> flows;
    for (const uint32_t edge : map_.nearest_edges(low)) {
      for (const uint32_t id : map_.edges()[edge].members) {
        flows.insert(flows.end(), flows_at_[id].begin(), flows_at_[id].end());
      }
      if (flows.size() > kEnough) break;
    }
    std::ranges::sort(flows);
    flows.erase(std::ranges::unique(flows).begin(), flows.end());
    return flows;
  }

  Candidate appraise_new(std::pair<uint32_t, uint32_t> ends, const Suspect& suspect,
                         std::span<const Suspect* const> suspects) {
    return appraise({ends.first, ends.second, ProbeMap::kUntraced, ProbeMap::kUntraced}, suspect,
                    suspects);
  }

  Candidate appraise(const PlannedFlow& flow, const Suspect& suspect,
                     std::span<const Suspect* const> suspects) {
    const auto [entry, is_new] = routes_.try_emplace(flow);
    if (is_new) {
      for (const ProbeMap::Leg& leg : ProbeMap::legs_of(flow)) {
        for (const GroupId group : map_.route(leg)) entry->second.push_back(group);
      }
    }
    Candidate candidate{.flow = flow, .crosses = meets(flow, entry->second, suspect)};
    if (candidate.crosses == 0) return candidate;
    candidate.alone = candidate.crosses;
    for (const Suspect* other : suspects) {
      const bool inseparable = other->is_reverse_of(suspect) && !router_.joins_switches(suspect.id);
      if (other != &suspect && !inseparable)
        candidate.alone *= 1 - meets(flow, entry->second, *other);
    }
    return candidate;
  }

  double meets(const PlannedFlow& flow, std::span<const GroupId> groups,
               const Suspect& suspect) const {
    if (suspect.kind == Suspect::Kind::nic) {
      return endpoints_[flow.src].node == suspect.id || endpoints_[flow.dst].node == suspect.id ? 1
                                                                                                : 0;
    }
    double chance = 0;
    for (const GroupId group : groups) {
      const std::span<const LinkId> links = router_.groups().links(group);
      const auto enters = [&](LinkId link) { return router_.head(link) == suspect.id; };
      const ptrdiff_t ways = suspect.kind == Suspect::Kind::link
                                 ? std::ssize(std::ranges::equal_range(links, suspect.id))
                                 : std::ranges::count_if(links, enters);
      chance += static_cast<double>(ways) / static_cast<double>(links.size());
    }
    return std::min(chance, 1.0);
  }

  std::span<const ProbeEndpoint> endpoints_;
  std::span<const PlannedFlow> plan_;
  ProbeMap map_;
  const Router& router_;
  std::vector<std::vector<uint32_t>> flows_at_;         // by endpoint: indexes into the plan
  std::map<PlannedFlow, std::vector<GroupId>> routes_;  // there and back
  std::map<PlannedFlow, FollowUp> chosen_;
};

}  // namespace

bool has_questions(const Verdict& verdict) {
  return !verdict.to_test.empty() || !questions_of(verdict).empty();
}

std::vector<FollowUp> plan_follow_ups(const Verdict& verdict,
                                      std::span<const ProbeEndpoint> endpoints,
                                      std::span<const PlannedFlow> plan, const PathLookup& traced,
                                      double packets_per_second) {
  std::vector<Finding> tests;
  for (const LinkId cable : verdict.to_test | std::views::take(kMaxQuestions / 2)) {
    for (const LinkId link : {cable, reverse(cable)}) {
      tests.push_back({.suspect = Suspect::of_link(*verdict.fabric, link),
                       .symptom = Symptom::rate,
                       .confidence = 1});
    }
  }
  std::vector<const Finding*> questions = questions_of(verdict);
  for (const Finding& test : tests) questions.push_back(&test);
  if (questions.empty()) return {};
  Investigator investigator(*verdict.fabric, endpoints, plan, traced);
  for (const Finding* question : questions)
    investigator.ask(*question, asks_for_trains(*question, verdict));
  std::vector<FollowUp> flows = investigator.chosen();
  share_packets(flows, std::vector(endpoints.size(), packets_per_second));
  for (const Finding& finding : verdict.findings | std::views::take(kMaxQuestions))
    investigator.spare(finding, verdict.sending_us.value_or(0), flows);
  for (const Finding* question : questions)
    investigator.spare(*question, verdict.sending_us.value_or(0), flows);
  return flows;
}

std::vector<FollowUp> plan_sweep(size_t endpoints, std::span<const PlannedFlow> plan,
                                 std::span<const FollowUp> follow_ups, double packets_per_second) {
  std::vector<double> left(endpoints, packets_per_second);
  for (const auto& [flow, rate, wants_trains] : follow_ups) {
    left[flow.src] -= rate;
    left[flow.dst] -= rate;
  }
  std::vector<FollowUp> flows;
  for (const PlannedFlow& flow : plan) {
    if (flow.src != flow.dst) flows.push_back({flow, 1});
  }
  share_packets(flows, std::move(left));
  return flows;
}

}  // namespace graylink
