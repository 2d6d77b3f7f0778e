// A link is sent more than it can carry.
#include <algorithm>
#include <map>

#include "core/evidence/parameters.hpp"
#include "core/findings/causes/causes.hpp"
#include "core/findings/round_trips.hpp"
#include "core/util/statistics.hpp"

namespace graylink::causes {
namespace {

bool probes_only_wait(const Suspect& suspect, const Context& context) {
  if (suspect.kind != Suspect::Kind::link) return false;
  std::vector<uint32_t> probes;
  for (const inference::Incidence::Passage passage : context.incidence.passages(suspect.id)) {
    if (context.table().flows[passage.flow].is_probe()) probes.push_back(passage.flow);
  }
  return !probes.empty() &&
         only_wait(Window(context.latest).widen(context.latest.timeline().span.begin), probes);
}

Fit fits_congestion(const Candidate& c, std::span<const Candidate> all, const Context& context) {
  const Finding& finding = c.finding;
  if (finding.symptom == Symptom::delay) {
    if (c.is_queue()) return {Fit::good};
    // A queue is that steady only if it never empties.
    const double min_load = c.pattern == Pattern::fixed_delay ? kParams.causes.saturated_load
                                                              : kParams.causes.full_load;
    std::optional<Fact> load = sign_of_load(finding, context.ports, min_load);
    return {load ? Fit::good : Fit::none, std::move(load)};
  }
  const auto is_its_queue = [&](const Candidate& other) {
    return other.finding.symptom == Symptom::delay && other.finding.cause == Cause::congestion &&
           other.is_significant() && overlap(other.finding, finding);
  };
  if (std::ranges::any_of(all, is_its_queue)) return {Fit::good};
  if (c.flows.empty() && probes_only_wait(finding.suspect, context))
    return {Fit::good, fact::Sign::probes_only_wait};
  if (c.pattern == Pattern::loss_in_queue && c.is_link())
    return {Fit::weak, fact::Sign::flows_also_queue};
  return {};
}

// The packets that each NIC sends over a link, as far as its flows or else its counters tell.
std::map<NodeId, double> senders_over(LinkId link, const Context& context) {
  const Ports& ports = context.ports;
  std::map<NodeId, double> senders;
  for (const inference::Incidence::Passage passage : context.incidence.passages(link)) {
    const Flow& flow = context.table().flows[passage.flow];
    if (flow.loses_both_ways() || passage.back == 1) continue;
    for (const Tally& tally : context.latest[passage.flow]) senders[flow.src] += tally.sent;
  }
  if (!senders.empty()) return senders;

  Router& router = context.router();
  const bool any_slowed = std::ranges::any_of(
      ports.all(), [](const PortView& port) { return port.recent[Count::cnp_received] > 0; });
  const Count measure = any_slowed ? Count::cnp_received : Count::tx_packets;
  std::vector<double> all;
  for (const PortView& port : ports.all()) {
    if (port.is_nic()) all.push_back(port.recent[measure]);
  }
  const double usual = median(std::move(all));
  for (const PortView& port : ports.all()) {
    if (port.is_nic() && port.recent[measure] > kParams.causes.heavy_sender_ratio * usual &&
        router.distance(port.node, router.head(link)) >
            router.distance(port.node, router.tail(link))) {
      senders[port.node] = port.recent[measure];
    }
  }
  return senders;
}

void name_senders(Candidate& c, const Context& context) {
  std::vector<std::pair<NodeId, double>> senders;
  for (const LinkId link : c.finding.suspect_links())
    std::ranges::copy(senders_over(link, context), std::back_inserter(senders));
  std::ranges::stable_sort(senders, std::greater(), &std::pair<NodeId, double>::second);
  fact::HeavySenders heavy;
  for (const auto& [nic, packets] : senders) {
    if (packets > senders.front().second / 10)
      heavy.nics.push_back(context.table().fabric->node(nic).name);
  }
  if (!heavy.nics.empty()) c.facts.emplace_back(std::move(heavy));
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

void complete_congestion(Candidate& c, const Context& context) {
  if (c.finding.symptom == Symptom::delay && c.is_significant()) name_senders(c, context);
  // The probes that wait are those over the link, and not all through its switch.
  const auto* sign = c.facts.empty() ? nullptr : std::get_if<fact::Sign>(&c.facts.back());
  if (sign != nullptr && *sign == fact::Sign::probes_only_wait) rule_out_switches(c.finding);
}

Advice congestion_advice(const Finding& /*finding*/) {
  return {
      .link = {"More is sent to it than it carries. Spread or move the traffic of "
               "its heaviest senders, for example with more queue pairs for each connection.",
               "Check the ECN thresholds at {sender}."},
      .network_switch =
          "No cable is at fault: read the queue depths of {name} to see which ports are full, and "
          "spread their traffic."};
}

}  // namespace

std::optional<Fact> sign_of_load(const Finding& finding, const Ports& ports, double min_load) {
  for (const LinkId link : finding.suspect_links()) {
    const PortView* sender = ports.at_tail(link);
    if (sender == nullptr) continue;
    const double full_gbps = sender->state().rate_gbps.value_or(0);
    const double load = full_gbps > 0 ? ports.busiest_gbps(link).value_or(0) / full_gbps : 0;
    if (load >= min_load) return fact::PortLoad{ports.name_of(*sender), std::min(load, 1.0)};
    if (sender->is_paused())
      return fact::Pauses{fact::Pauses::Role::held_up, ports.name_of(*sender)};
  }
  return std::nullopt;
}

constinit const Profile congestion{.precedence = 1,
                                   .signature = fits_congestion,
                                   .complete = complete_congestion,
                                   .advice = congestion_advice};

}  // namespace graylink::causes
