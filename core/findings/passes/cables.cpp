#include <algorithm>

#include "core/evidence/parameters.hpp"
#include "core/findings/passes/passes.hpp"

namespace graylink::passes {
namespace {

std::vector<Suspect> suspects_of(const Finding& finding) {
  std::vector<Suspect> all{finding.suspect};
  all.insert(all.end(), finding.alternatives.begin(), finding.alternatives.end());
  return all;
}

bool lists_reverse_of(const Suspect& link, const Finding& finding) {
  return std::ranges::any_of(suspects_of(finding),
                             [&](const Suspect& it) { return it.is_reverse_of(link); });
}

// Each direction brings its own alternatives, such as the parallel links of an untraced hop. Only
// a cable that both list can be the fault of both.
void add_way_back(Finding& finding, const Finding& back) {
  std::vector<Suspect> all;
  for (const auto& [side, other] : {std::pair{&std::as_const(finding), &back}, {&back, &finding}}) {
    for (const Suspect& suspect : suspects_of(*side)) {
      const auto is_it = [&](const Suspect& held) { return is_same(held, suspect); };
      if (std::ranges::none_of(all, is_it) &&
          (suspect.kind != Suspect::Kind::link || lists_reverse_of(suspect, *other)))
        all.push_back(suspect);
    }
  }
  std::stable_partition(all.begin() + 1, all.end(),
                        [&](const Suspect& it) { return it.is_reverse_of(finding.suspect); });
  double total = 0;
  for (const Suspect& suspect : all) total += suspect.probability;
  for (Suspect& suspect : all) suspect.probability *= finding.confidence / total;
  finding.suspect = all.front();
  finding.alternatives.assign(all.begin() + 1, all.end());
}

bool is_of_opposite_direction(const Fact& fact) {
  const fact::Flows* flows = std::get_if<fact::Loss>(&fact);
  if (flows == nullptr) flows = std::get_if<fact::Delay>(&fact);
  return flows != nullptr && flows->group == fact::Flows::Group::opposite;
}

bool has_outages(const Candidate& c) {
  return c.finding.cause == Cause::flap || c.pattern == Pattern::outage;
}

// A cable goes down in both directions, and negotiates one rate for both.
bool is_of_cable(const Candidate& c) {
  return c.is_significant() && (has_outages(c) || c.finding.cause == Cause::small_mtu ||
                                c.finding.cause == Cause::reduced_rate);
}

// One direction's flows may be too few to show the outages that the other's do.
bool is_flap_behind(const Candidate& c, const Candidate& back) {
  return c.is_significant() && c.finding.cause == Cause::flap && back.is_significant() &&
         back.finding.cause == Cause::undetermined &&
         (back.pattern == Pattern::random_loss || back.pattern == Pattern::outage);
}

bool are_one_fault(const Candidate& a, const Candidate& b) {
  return (is_of_cable(a) && is_of_cable(b) && a.finding.cause == b.finding.cause) ||
         is_flap_behind(a, b) || is_flap_behind(b, a);
}

}  // namespace

void drop_long_cables(Candidates& candidates, const Context& context) {
  const auto steady_delay = [](const Candidate& c) {
    const bool is_steady = !c.is_queue() && !c.finding.large_packets && !c.finding.began;
    return is_steady ? c.finding.added_delay_us.value_or(0) : 0;
  };
  // No length can be fitted to the cables of a hop that is not traced.
  std::erase_if(candidates, [&](const Candidate& c) {
    return c.model_probability == kParams.confidence.model_without_paths && steady_delay(c) > 0 &&
           steady_delay(c) <= kParams.cables.max_us;
  });
  std::vector<LinkId> long_cables;
  for (const Candidate& c : candidates) {
    const double delay = steady_delay(c);
    if (delay == 0 || !c.is_link() || !context.router().joins_switches(c.finding.suspect.id))
      continue;
    const inference::Cables::Cable& cable = context.cables.all()[c.finding.suspect.id / 2];
    const auto mirrors = [&](const Candidate& other) {
      return other.finding.suspect.is_reverse_of(c.finding.suspect) &&
             std::abs(steady_delay(other) - delay) < 0.5;
    };
    // Where every uplink of a leaf is long, round trips put the whole length in either direction.
    // That is believed of a fabric that has other long cables.
    const auto is_as_long = [&](const auto& other) { return other.offset_us[kSmall] > delay / 4; };
    const bool is_unsplit = c.finding.names_one_cable() && !c.finding.direction_is_known() &&
                            std::ranges::any_of(context.cables.all(), is_as_long);
    const double room = cable.ceiling_us - cable.offset_us[kSmall];
    if (is_unsplit ? delay / 2 <= room : delay <= room && std::ranges::any_of(candidates, mirrors))
      long_cables.push_back(c.finding.suspect.id);
  }
  std::erase_if(candidates, [&](const Candidate& c) {
    return c.is_link() && steady_delay(c) > 0 &&
           std::ranges::count(long_cables, c.finding.suspect.id) > 0;
  });
}

void join_directions(Candidates& candidates, const Context& /*context*/) {
  for (size_t i = 0; i < candidates.size(); ++i) {
    const auto twin =
        std::find_if(candidates.begin() + static_cast<ptrdiff_t>(i) + 1, candidates.end(),
                     [&](const Candidate& other) {
                       return are_one_fault(candidates[i], other) &&
                              lists_reverse_of(candidates[i].finding.suspect, other.finding);
                     });
    if (twin == candidates.end()) continue;
    if (is_flap_behind(*twin, candidates[i])) std::swap(*twin, candidates[i]);
    add_way_back(candidates[i].finding, twin->finding);
    std::erase_if(candidates[i].facts, is_of_opposite_direction);
    candidates[i].flows.insert(candidates[i].flows.end(), twin->flows.begin(), twin->flows.end());
    candidates.erase(twin);
  }
}

void drop_outage_delay(Candidates& candidates, const Context& /*context*/) {
  drop_if(candidates, [](const Candidate& c, const Candidate& cable) {
    return c.finding.symptom == Symptom::delay && c.is_link() && has_outages(cable) &&
           (overlap(c.finding, cable.finding) ||
            c.finding.suspect.is_reverse_of(cable.finding.suspect));
  });
}

}  // namespace graylink::passes
