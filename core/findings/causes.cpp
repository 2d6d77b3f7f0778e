#include "core/findings/causes.hpp"

#include <algorithm>
#include <map>

#include <fmt/core.h>

#include "core/findings/counters/clues.hpp"
#include "core/findings/round_trips.hpp"
#include "core/util/statistics.hpp"
#include "core/util/text.hpp"

namespace graylink {
namespace {

constexpr double kSureHint = 9;  // in log odds
constexpr double kWeakHint = 3;

// Counted errors or discards explain a loss if they come to this share of it. The port sees all
// the packets on the link, and the flows only some.
constexpr double kExplainingShare = 0.3;
constexpr double kFewLosses = 12;  // may all be of large packets by chance
constexpr double kAllButAFew = 0.95;
constexpr double kFull = 0.8;  // of a link's rate
constexpr double kOftenFull = 0.45;
constexpr double kHeavyOverUsual = 5;

bool is_sure(const Finding& clue) {
  return clue.confidence >= kLeastConfidence;
}

// Gaps and NAKs tell of a loss somewhere between two NICs, and ports tell where and why.
bool is_from_transport(const Finding& clue) {
  return clue.cause == Cause::undetermined && clue.symptom == Symptom::loss;
}

// The links that a fault on this suspect would lose packets on the way into.
std::vector<LinkId> links_into(const Topology& fabric, const Finding& finding) {
  const Suspect& suspect = finding.suspect;
  if (suspect.kind == Suspect::Kind::host) return {};
  if (suspect.kind == Suspect::Kind::link) {
    return finding.direction_is_known() ? std::vector{suspect.id}
                                        : std::vector{suspect.id, reverse(suspect.id)};
  }
  std::vector<LinkId> links;
  for (const LinkId link : fabric.links_from(suspect.id)) links.push_back(reverse(link));
  return links;
}

// Among many alternatives some will always have a clue, which may be of another fault. So a clue
// must be about the first suspect, or its cable, unless the case is only a doubt.
bool is_about(const Finding& clue, const Case& c) {
  if (family_of(clue.symptom) != family_of(c.finding.symptom) || !overlap(clue, c.finding))
    return false;
  const auto is_first = [&](const Suspect& suspect) { return is_same(suspect, c.finding.suspect); };
  return is_first(clue.suspect) || clue.suspect.is_reverse_of(c.finding.suspect) ||
         std::ranges::any_of(clue.alternatives, is_first) || (is_sure(clue) && !c.convicts());
}

// A hint counts only if its counters are large enough to be the reason for the case.
bool explains(const Finding& clue, const Case& c, const Ports& ports) {
  if (is_sure(clue) || c.finding.symptom != Symptom::loss ||
      clue.suspect.kind != Suspect::Kind::link)
    return true;
  if (clue.cause == Cause::corruption)
    return ports.at_head(clue.suspect.id)->damage() >= kExplainingShare * c.lost;
  if (clue.cause != Cause::congestion) return true;
  return (!c.spares_small || c.lost < kFewLosses) &&
         ports.at_tail(clue.suspect.id)->recent[Count::tx_discards] >= kExplainingShare * c.lost;
}

// Whether packets were discarded on a link just before this one, or just after it.
bool is_beside_discards(const Suspect& suspect, std::span<const Finding> clues) {
  return suspect.is_fabric_link() && std::ranges::any_of(clues, [&](const Finding& clue) {
           return clue.symptom == Symptom::loss && clue.cause == Cause::congestion &&
                  (clue.suspect.to == suspect.from || clue.suspect.from == suspect.to);
         });
}

// A job's packets go missing where probes only wait: one full queue is likelier than two faults.
bool is_overflow_of(const Finding& gaps, const Case& c) {
  const Finding& delay = c.finding;
  return delay.symptom == Symptom::delay && delay.suspect.kind == Suspect::Kind::link &&
         is_sure(delay) && (c.is_queue || !delay.large_packets) && overlap(gaps, delay);
}

// Which cause prevails when clues disagree: a broken link also drops and queues.
int rank_of(Cause cause) {
  constexpr std::array kOrder{Cause::undetermined, Cause::congestion, Cause::reduced_rate,
                              Cause::small_mtu,    Cause::corruption, Cause::flap,
                              Cause::driver,       Cause::pause_storm};
  return static_cast<int>(std::ranges::find(kOrder, cause) - kOrder.begin());
}

void take_up(Case& c, const Finding& clue) {
  Finding& finding = c.finding;
  if (is_sure(clue) && !c.convicts()) {  // the counters are the better witness
    std::vector<std::string> evidence = std::move(finding.evidence);
    const std::optional<double> loss_rate = finding.loss_rate;
    c = {.finding = clue, .gain = INFINITY, .agreeing = 2};
    finding.evidence.insert(finding.evidence.end(), evidence.begin(), evidence.end());
    if (!finding.loss_rate && finding.symptom == Symptom::loss) finding.loss_rate = loss_rate;
    return;
  }
  for (const std::string& line : clue.evidence) {
    if (std::ranges::count(finding.evidence, line) == 0) finding.evidence.push_back(line);
  }
  if (is_sure(clue) && clue.cause == Cause::corruption && clue.alternatives.empty() &&
      is_same(clue.suspect, finding.suspect)) {  // the port that counted the damage settles it
    finding.alternatives.clear();
    finding.suspect.probability = finding.confidence;
  }
  // Marks on a slow link's packets are its effect, if the delay grows with size.
  const bool is_effect =
      clue.cause == Cause::congestion && finding.symptom == Symptom::delay && finding.large_packets;
  // A hint does not overrule counters that are sure.
  const bool may_decide =
      is_sure(clue) || finding.cause == Cause::undetermined || finding.cause == Cause::congestion;
  if (may_decide && rank_of(clue.cause) > rank_of(finding.cause) && !is_effect)
    finding.cause = clue.cause;
}

// In favour of the first suspect.
void rule_out_switches(Finding& finding) {
  const auto is_switch = [](const Suspect& other) {
    return other.kind == Suspect::Kind::network_switch;
  };
  for (const Suspect& other : finding.alternatives)
    finding.suspect.probability += is_switch(other) ? other.probability : 0;
  std::erase_if(finding.alternatives, is_switch);
}

class Causes {
 public:
  Causes(const Ports& ports, const inference::Incidence& incidence, const Window& window)
      : ports_(ports), table_(ports.table()), incidence_(incidence), window_(window) {}

  void decide_delay(Case& c) const {
    Finding& finding = c.finding;
    const Suspect::Kind kind = finding.suspect.kind;
    if (c.is_faint)
      c.is_faint = finding.cause != Cause::congestion && !shows_congestion(finding, kOftenFull);
    if (finding.cause == Cause::undetermined) {
      if (finding.large_packets) {
        finding.cause = Cause::reduced_rate;
      } else if (kind == Suspect::Kind::nic || kind == Suspect::Kind::host) {
        const bool may_be_cpu = c.of_agent || c.is_queue || has_software_stamps(window_, c.flows);
        finding.cause = may_be_cpu ? Cause::slow_host : Cause::added_delay;
      } else {
        finding.cause =
            c.is_queue || shows_congestion(finding, kFull) ? Cause::congestion : Cause::added_delay;
      }
    }
    if (finding.cause == Cause::congestion && kind == Suspect::Kind::link && c.convicts())
      name_senders(finding);
  }

  void decide_loss(Case& c, std::span<const Case> all) const {
    Finding& finding = c.finding;
    if (finding.cause != Cause::undetermined) return;
    const auto is_its_queue = [&](const Case& other) {
      return other.finding.symptom == Symptom::delay && other.finding.cause == Cause::congestion &&
             other.convicts() && overlap(other.finding, finding);
    };
    // Corruption also hits large packets hardest, but not most of them while sparing the small.
    const bool is_filter = c.is_selective || (c.spares_small && finding.loss_rate > 0.5);
    if (c.spares_small && !c.is_selective && finding.loss_rate >= kAllButAFew) {
      finding.cause = Cause::small_mtu;
    } else if (std::ranges::any_of(all, is_its_queue)) {
      finding.cause = Cause::congestion;
    } else if (c.flows.empty() && probes_only_wait(finding.suspect)) {
      finding.cause = Cause::congestion;
      finding.evidence.emplace_back("probes over it wait longer than others and lose nothing");
      rule_out_switches(finding);
    } else if (c.in_outages && !c.is_selective && !counts_no_flap(finding)) {
      finding.cause = Cause::flap;
    } else if (has_clean_counters(finding)) {
      finding.cause = Cause::silent_drop;
      finding.evidence.emplace_back(
          "the error counters where the packets should arrive do not account for it");
    } else if (is_filter) {
      finding.cause = Cause::silent_drop;
    } else if (c.is_queued && finding.suspect.kind == Suspect::Kind::link) {
      finding.cause = Cause::congestion;
      finding.evidence.emplace_back(
          "the same flows wait in a queue, which drops what it cannot hold");
    }
  }

 private:
  bool probes_only_wait(const Suspect& suspect) const {
    if (suspect.kind != Suspect::Kind::link) return false;
    std::vector<uint32_t> probes;
    for (const inference::Incidence::Passage passage : incidence_.passages(suspect.id)) {
      if (table_.flows[passage.flow].is_probe()) probes.push_back(passage.flow);
    }
    return !probes.empty() &&
           only_wait(Window(window_).widen(window_.timeline().span.begin), probes);
  }

  bool has_clean_counters(const Finding& finding) const {
    const std::vector<LinkId> links = links_into(*table_.fabric, finding);
    const auto counts = [&](LinkId link) {
      return ports_.at_head(link) != nullptr && ports_.at_head(link)->counts_damage();
    };
    return finding.suspect.kind == Suspect::Kind::link ? std::ranges::all_of(links, counts)
                                                       : std::ranges::any_of(links, counts);
  }

  // A port that counts link-downs and has counted none did not go down.
  bool counts_no_flap(const Finding& finding) const {
    if (finding.suspect.kind != Suspect::Kind::link) return false;
    const LinkId link = finding.suspect.id;
    return std::ranges::any_of(std::array{ports_.at_head(link), ports_.at_tail(link)},
                               [](const PortView* port) {
                                 return port != nullptr && port->whole.has(Count::link_downs) &&
                                        port->whole[Count::link_downs] == 0;
                               });
  }

  bool shows_congestion(Finding& finding, double least_load) const {
    if (finding.suspect.kind != Suspect::Kind::link) return false;
    for (const LinkId link : links_into(*table_.fabric, finding)) {
      const PortView* sender = ports_.at_tail(link);
      if (sender == nullptr) continue;
      double load = 0;  // in its busiest interval
      for (const Slice<Counts>& slice : sender->raw->series.slices()) {
        const double capacity = sender->state().rate_gbps.value_or(0) * 1e9 / 8 * slice.sum.seconds;
        if (capacity > 0) load = std::max(load, slice.sum[Count::tx_bytes] / capacity);
      }
      if (load >= least_load) {
        finding.evidence.push_back(fmt::format("{} sends at up to {} of its rate",
                                               ports_.name_of(*sender),
                                               format_percent(std::min(load, 1.0))));
        return true;
      }
      if (clues::is_paused(*sender)) {
        finding.evidence.push_back(ports_.name_of(*sender) + " is held up by pause frames");
        return true;
      }
    }
    return false;
  }

  // The packets that each NIC sends over a link, as far as its flows or else its counters tell.
  std::map<NodeId, double> senders_over(LinkId link) const {
    std::map<NodeId, double> senders;
    for (const inference::Incidence::Passage passage : incidence_.passages(link)) {
      const Flow& flow = table_.flows[passage.flow];
      if (flow.is_probe() || passage.back == 1) continue;
      for (const Tally& tally : window_[passage.flow]) senders[flow.src] += tally.sent;
    }
    if (!senders.empty()) return senders;

    Router& router = *table_.router;
    const bool any_slowed = std::ranges::any_of(
        ports_.all(), [](const PortView& port) { return port.recent[Count::cnp_received] > 0; });
    const Count measure = any_slowed ? Count::cnp_received : Count::tx_packets;
    std::vector<double> all;
    for (const PortView& port : ports_.all()) {
      if (port.is_nic()) all.push_back(port.recent[measure]);
    }
    const double usual = median(std::move(all));
    for (const PortView& port : ports_.all()) {
      if (port.is_nic() && port.recent[measure] > kHeavyOverUsual * usual &&
          router.distance(port.node, router.head(link)) >
              router.distance(port.node, router.tail(link))) {
        senders[port.node] = port.recent[measure];
      }
    }
    return senders;
  }

  void name_senders(Finding& finding) const {
    std::vector<std::pair<NodeId, double>> senders;
    for (const LinkId link : links_into(*table_.fabric, finding)) {
      std::ranges::copy(senders_over(link), std::back_inserter(senders));
    }
    std::ranges::stable_sort(senders, std::greater(), &std::pair<NodeId, double>::second);
    std::vector<std::string> names;
    for (const auto& [nic, packets] : senders) {
      if (packets > senders.front().second / 10) names.push_back(table_.fabric->node(nic).name);
    }
    if (!names.empty())
      finding.evidence.push_back("the heaviest senders that can fill it: " + list_some(names, 6));
  }

  const Ports& ports_;
  const FlowTable& table_;
  const inference::Incidence& incidence_;
  const Window& window_;
};

}  // namespace

inference::Hints hints_from(std::span<const Finding> clues, Family family,
                            const inference::Incidence& incidence) {
  inference::Hints hints;
  for (const Finding& clue : clues) {
    if (family_of(clue.symptom) != family) continue;
    const double strength = is_sure(clue) && !is_from_transport(clue) ? kSureHint : kWeakHint;
    const auto hint = [&](const Suspect& suspect) {
      const double share = suspect.probability / clue.suspect.probability;
      double& held =
          hints[suspect.kind == Suspect::Kind::link ? suspect.id : incidence.of_node(suspect.id)];
      held = std::max(held, strength + std::log(share));
    };
    hint(clue.suspect);
    std::ranges::for_each(clue.alternatives, hint);
  }
  return hints;
}

void find_causes(std::vector<Case>& cases, std::vector<Finding> clues, const Ports& ports,
                 const inference::Incidence& incidence, const Window& window) {
  const bool flows_show_loss = std::ranges::any_of(
      cases, [](const Case& c) { return c.convicts() && c.finding.symptom == Symptom::loss; });
  std::ranges::stable_sort(clues, std::greater(), [](const Finding& clue) {
    return std::pair(is_sure(clue), rank_of(clue.cause));
  });
  for (const Finding& clue : clues) {
    // Gaps and NAKs only repeat a loss that flows or ports have placed better.
    const bool is_repeat = is_from_transport(clue) &&
                           (flows_show_loss || is_beside_discards(clue.suspect, clues) ||
                            std::ranges::any_of(cases, [](const Case& c) {
                              return c.flows.empty() && c.finding.cause != Cause::undetermined &&
                                     family_of(c.finding.symptom) == Family::lossy;
                            }));
    bool is_taken = false;
    for (Case& c : cases) {
      if (!is_about(clue, c) || !explains(clue, c, ports) || (is_repeat && !c.convicts())) continue;
      take_up(c, clue);
      is_taken = true;
    }
    if (is_taken || is_repeat || clue.confidence <= clues::kHint) continue;
    const auto queue =
        std::ranges::find_if(cases, [&](const Case& c) { return is_overflow_of(clue, c); });
    if (is_from_transport(clue) && queue != cases.end()) {
      Finding overflow = clue;
      overflow.cause = Cause::congestion;
      queue->is_faint = false;
      take_up(*queue, overflow);
    } else {
      cases.push_back({.finding = clue, .gain = INFINITY, .agreeing = 2});
    }
  }

  const Causes causes(ports, incidence, window);
  for (Case& c : cases) {
    if (c.finding.symptom == Symptom::delay) causes.decide_delay(c);
  }
  for (Case& c : cases) {
    if (c.finding.symptom == Symptom::loss) causes.decide_loss(c, cases);
  }
}

}  // namespace graylink
