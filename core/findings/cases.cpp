#include "core/findings/cases.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "core/findings/affected_flows.hpp"
#include "core/findings/round_trips.hpp"
#include "core/util/statistics.hpp"
#include "core/util/text.hpp"

namespace graylink {
namespace {

using inference::FaultEstimate;
using inference::Incidence;
using inference::SuspectId;
using inference::SuspectKind;

constexpr double kLeastDoubt = 0.03;
constexpr size_t kLeastWitnesses = 2;  // one odd flow convicts nothing

constexpr double kQueueVariation = 0.2;  // of the delay, from its low quantile to its median
constexpr Tick kLongestSingleFlap = 5 * kTicksPerSecond;
constexpr double kPlainQueueFloors = 4;
constexpr double kLeastLateRate = 0.5;
constexpr double kMostSlowBystanders = 0.1;

Suspect suspect_of(const Incidence& incidence, SuspectId id, double probability) {
  const FlowTable& table = incidence.table();
  const uint32_t index = incidence.index_of(id);
  Suspect suspect;
  switch (incidence.kind_of(id)) {
    case SuspectKind::link:
      suspect = Suspect::of_link(*table.fabric, index);
      break;
    case SuspectKind::agent:
    case SuspectKind::host:
      suspect = {.kind = Suspect::Kind::host, .name = table.hosts[index].name};
      break;
    default:
      suspect = Suspect::of_node(*table.fabric, index);
  }
  suspect.probability = probability * kMostConfidence;
  return suspect;
}

Case open_case(const Window& window, const Incidence& incidence, const FaultEstimate& accusation,
               const Witnesses& seen, Symptom symptom) {
  const inference::Fault& fault = accusation.fault;
  Case opened{.finding = {.suspect = suspect_of(incidence, fault.suspect, accusation.probability),
                          .symptom = symptom,
                          .confidence = accusation.confidence * kMostConfidence,
                          .large_packets = fault.shape.size_dependence > 0},
              .flows = seen.flows,
              .witnesses = seen.tuples,
              .gain = fault.gain,
              .is_selective = fault.shape.reach < 1,
              .spares_small = fault.shape.size_dependence == 1,
              .is_untraced = seen.maybe.affected > seen.over.affected,
              .of_agent = incidence.kind_of(fault.suspect) == SuspectKind::agent};
  Finding& finding = opened.finding;
  for (const inference::Rival& rival : accusation.alternatives) {
    // Loss that came and went may be a restart, until the host's own probes rule that out.
    if (symptom == Symptom::loss && seen.course.began &&
        incidence.kind_of(rival.suspect) == SuspectKind::agent) {
      finding.confidence = std::min(finding.confidence, kLeastConfidence / 2);
    }
    Suspect other = suspect_of(incidence, rival.suspect, rival.probability);
    if (is_same(other, finding.suspect)) {  // a host and its agent
      finding.suspect.probability += other.probability;
    } else {
      finding.alternatives.push_back(std::move(other));
    }
  }
  if (seen.course.began) finding.began = window.timeline().seconds_at(*seen.course.began);
  if (seen.course.ended) finding.ended = window.timeline().seconds_at(*seen.course.ended);
  return opened;
}

template <class Analysis, class Describe>
std::vector<Case> cases_of(const Window& window, const Incidence& incidence,
                           const Analysis& analysis, Symptom symptom, Describe describe) {
  std::vector<Case> cases;
  std::optional<Bystanders> bystanders;
  for (const FaultEstimate& accusation : analysis.found.accusations) {
    if (accusation.confidence < kLeastDoubt) continue;
    if (!bystanders) bystanders.emplace(analysis.model, analysis.found);
    const Witnesses seen(window, incidence, analysis.model, analysis.found, accusation.fault);
    Case opened = open_case(window, incidence, accusation, seen, symptom);
    describe(opened, accusation.fault, seen, bystanders->against(accusation.fault.magnitude));
    if (opened.flows.empty()) continue;
    if (opened.finding.suspect.kind == Suspect::Kind::nic) {
      opened.finding.evidence.emplace_back(
          "its probes to itself, which cross no cable, show the same");
    }
    cases.push_back(std::move(opened));
  }
  return cases;
}

std::string place_of(const Case& c) {
  switch (c.finding.suspect.kind) {
    case Suspect::Kind::link:
      return "over this link";
    case Suspect::Kind::network_switch:
      return "through this switch";
    case Suspect::Kind::nic:
      return "of this NIC";
    default:
      return c.of_agent ? "that this host answers" : "of this host";
  }
}

std::string share_of_flows(const Group& group) {
  return fmt::format("{} of {}", format_count(group.affected), count_of(group.flows, "flow"));
}

std::string share_lost(const Group& group) {
  return fmt::format("{} of {}", format_count(static_cast<uint64_t>(group.lost)),
                     count_of(static_cast<uint64_t>(group.sent), "packet"));
}

void describe_loss(Case& c, const inference::Fault& fault, const Witnesses& seen,
                   const Group& clear) {
  Finding& finding = c.finding;
  const Course& course = seen.course;
  const bool is_brief =
      course.began && course.ended && *course.ended - *course.began <= kLongestSingleFlap;
  c.lost = seen.over.lost + seen.maybe.lost + seen.small.lost;
  c.is_cut = course.lost_in_outages > course.lost / 2 && !c.is_selective && !c.spares_small;
  c.in_outages = course.outages > 1 || (course.outages == 1 && (is_brief || !course.ended));
  // The window that it was fitted in may be longer or shorter than the fault.
  const bool came_or_went = (course.began || course.ended || c.in_outages) && course.lost > 0;
  finding.loss_rate =
      came_or_went ? course.lost / course.sent : inference::LossModel::rate_of(fault.magnitude);

  const auto say = [&](const Group& group, fmt::format_string<std::string> sentence) {
    if (group.sent > 0) finding.evidence.push_back(fmt::format(sentence, share_lost(group)));
  };
  if (seen.over.lost > 0) {
    finding.evidence.push_back(fmt::format("{} {} were lost, on {}", share_lost(seen.over),
                                           place_of(c), share_of_flows(seen.over)));
  }
  if (seen.maybe.lost > 0) {
    finding.evidence.push_back(fmt::format("{} with untraced paths that may run {} lost packets",
                                           share_of_flows(seen.maybe), place_of(c)));
  }
  if (c.is_selective) finding.evidence.emplace_back("it drops some 5-tuples and spares the others");
  if (fault.shape.sprayed)
    finding.evidence.emplace_back("they lose alike, as when each packet takes a path of its own");
  if (c.in_outages)
    finding.evidence.push_back("the loss came in " + count_of(course.outages, "outage"));
  say(seen.small, "small packets do better: {} were lost");
  say(seen.opposite, "the other way along this cable, {} were lost");
  say(clear, "elsewhere {} were lost");
}

void describe_delay(Case& c, const Witnesses& seen, const Group& clear, double typical_us) {
  std::vector<std::string>& evidence = c.finding.evidence;
  if (!seen.over.excesses.empty()) {
    evidence.push_back(fmt::format("{} {} are {} slower than their peers",
                                   share_of_flows(seen.over), place_of(c),
                                   format_microseconds(median(seen.over.excesses))));
  }
  if (!seen.maybe.excesses.empty()) {
    evidence.push_back(fmt::format("{} with untraced paths that may run {} are {} slower",
                                   share_of_flows(seen.maybe), place_of(c),
                                   format_microseconds(median(seen.maybe.excesses))));
  }
  if (c.finding.large_packets && !seen.small.excesses.empty()) {
    evidence.push_back(
        fmt::format("small packets are only {} slower, so the delay grows with size",
                    format_microseconds(std::max(0.0, median(seen.small.excesses)))));
  }
  if (seen.opposite.flows > 0) {
    evidence.push_back(fmt::format("the other way along this cable, {} are that slow",
                                   share_of_flows(seen.opposite)));
  }
  if (clear.flows > 0) {
    evidence.push_back(fmt::format("elsewhere {} are that slow, and a round trip takes {}",
                                   share_of_flows(clear), format_microseconds(typical_us)));
  }
  if (c.is_queue) evidence.emplace_back("the delay varies from packet to packet, as in a queue");
}

// Busy hosts make some flows slow all over the fabric, and by chance most of those over one link.
bool is_common_elsewhere(const Group& clear) {
  return static_cast<double>(clear.affected) >
         kMostSlowBystanders * static_cast<double>(clear.flows);
}

}  // namespace

bool Case::convicts() const {
  return finding.confidence >= kLeastConfidence && !is_faint &&
         (flows.empty() || witnesses >= kLeastWitnesses);
}

std::vector<Case> loss_cases(const Window& window, const Incidence& incidence,
                             const inference::LossAnalysis& loss) {
  std::vector<Case> cases = cases_of(window, incidence, loss, Symptom::loss, describe_loss);
  for (Case& c : cases) {
    const Suspect& suspect = c.finding.suspect;
    c.is_queued = c.convicts() && wait_in_a_queue(window, c.flows);
    c.may_be_nic = suspect.kind == Suspect::Kind::link && incidence.has_nic_as_rival(suspect.id);
  }
  return cases;
}

std::vector<Case> delay_cases(const Window& window, const Incidence& incidence,
                              const inference::DelayAnalysis& delay) {
  return cases_of(
      window, incidence, delay, Symptom::delay,
      [&](Case& c, const inference::Fault& fault, const Witnesses& seen, const Group& clear) {
        const double usual = delay.model.calm_spread_us();
        const double added = typical(window, c.flows, &Tally::spread_us, &Tally::timed) - usual;
        c.is_queue = added > std::max(kQueueVariation * fault.magnitude, 3 * usual);
        if (c.finding.large_packets) {
          c.is_queue = !medians_part_by_size(window, delay.model, c.flows,
                                             fault.shape.size_dependence * fault.magnitude);
          c.finding.large_packets = !c.is_queue;
        }
        c.finding.added_delay_us = fault.magnitude + (c.is_queue ? added : 0);
        c.is_glimpsed = are_glimpsed(window, c.flows, c.finding.large_packets) ||
                        (is_common_elsewhere(clear) && has_software_stamps(window, c.flows));
        describe_delay(c, seen, clear, delay.model.typical_us().value_or(0));
      });
}

std::vector<Case> queue_cases(const Window& window, const Incidence& incidence,
                              const inference::DelayAnalysis& waiting) {
  return cases_of(
      window, incidence, waiting, Symptom::delay,
      [&](Case& c, const inference::Fault& fault, const Witnesses& seen, const Group& clear) {
        c.is_queue = true;
        const double median_us = typical(window, c.flows, &Tally::spread_us, &Tally::timed) -
                                 waiting.model.calm_spread_us();
        // At a NIC's cable, late packets may also be the work of its host.
        const bool is_plain = c.finding.suspect.kind == Suspect::Kind::link &&
                              window.table().router->joins_switches(c.finding.suspect.id) &&
                              fault.magnitude > kPlainQueueFloors * waiting.model.floor();
        c.is_faint =
            !is_plain && median_us < std::max(2 * waiting.model.floor(), fault.magnitude / 2);
        c.finding.added_delay_us = fault.magnitude;
        describe_delay(c, seen, clear, waiting.model.typical_us().value_or(0));
      });
}

std::vector<Case> sprayed_delay_cases(const Window& window, const Incidence& incidence,
                                      const inference::LossAnalysis& late) {
  return cases_of(
      window, incidence, late, Symptom::delay,
      [&](Case& c, const inference::Fault& fault, const Witnesses& seen, const Group& clear) {
        // On a traced link, late packets are an ordinary queue, and the other models judge it.
        if (seen.maybe.sent < seen.over.sent ||
            inference::LossModel::rate_of(fault.magnitude) < kLeastLateRate) {
          c.flows.clear();
          return;
        }
        c.finding.added_delay_us = typical(window, c.flows, &Tally::late_us, &Tally::late);
        c.finding.evidence = {
            fmt::format("{} of the packets of {} that may run {} are late, against {} elsewhere",
                        format_percent(seen.maybe.lost / seen.maybe.sent),
                        count_of(seen.maybe.flows, "flow"), place_of(c),
                        format_percent(clear.lost / std::max(clear.sent, 1.0))),
            "that is its share of them if each packet takes a path of its own"};
      });
}

Family family_of(Symptom symptom) {
  switch (symptom) {
    case Symptom::delay:
    case Symptom::rate:
    case Symptom::pause:
    case Symptom::straggler:
    case Symptom::bandwidth:
      return Family::slow;
    case Symptom::unreachable:
    case Symptom::absent:
      return Family::missing;
    default:
      return Family::lossy;
  }
}

bool is_same(const Suspect& a, const Suspect& b) {
  return std::tie(a.kind, a.name, a.from, a.to, a.from_port, a.to_port) ==
         std::tie(b.kind, b.name, b.from, b.to, b.from_port, b.to_port);
}

bool overlap(const Finding& a, const Finding& b) {
  const auto lists = [](const Finding& finding, const Suspect& suspect) {
    return std::ranges::any_of(finding.alternatives,
                               [&](const Suspect& other) { return is_same(other, suspect); });
  };
  return is_same(a.suspect, b.suspect) || lists(a, b.suspect) || lists(b, a.suspect);
}

}  // namespace graylink
