#include "core/inference/bottlenecks.hpp"

#include <algorithm>
#include <set>

#include <fmt/core.h>

#include "core/evidence/logs.hpp"
#include "core/evidence/parameters.hpp"
#include "core/findings/sources/sources.hpp"
#include "core/util/statistics.hpp"
#include "core/util/text.hpp"

namespace graylink::sources {
namespace {

double line_rate(const drift::Leg& leg, const Ports& ports) {
  double least = 0;
  const auto limit = [&](double gbps) {
    least = gbps > 0 && (least == 0 || gbps < least) ? gbps : least;
  };
  for (const NodeId nic : {leg.src, leg.dst}) {
    if (const PortView* port = ports.of_nic(nic)) limit(port->state().rate_gbps.value_or(0));
  }
  drift::for_each_link(leg.route, ports.table().router->groups(), [&](LinkId link, GroupId) {
    limit(ports.table().fabric->from(link).rate_gbps);
  });
  return least;
}

Candidate bottleneck_candidate(const drift::Bottleneck& neck, const Topology& fabric) {
  using Reference = fact::Throughput::Reference;
  std::vector<Suspect> suspects;
  std::ranges::transform(neck.links, std::back_inserter(suspects),
                         [&](LinkId link) { return Suspect::of_link(fabric, link); });
  std::vector<double> rates;
  std::ranges::transform(neck.results, std::back_inserter(rates), &drift::TransferResult::gbps);
  const fact::Throughput carried{suspects.front().label(), rates.size(), median(rates),
                                 neck.is_expectation ? Reference::expectation : Reference::siblings,
                                 neck.wanted_gbps};
  const auto& p = kParams.confidence;
  return direct_candidate(std::move(suspects), Symptom::bandwidth, Cause::reduced_rate,
                          posterior_after(rates.size() > p.min_flows ? p.conclusive : p.strong),
                          {carried});
}

// A NIC that is slow both ways is held back by its bus, its port or its cable.
void join_at_nics(Candidates& found, const Topology& fabric) {
  for (Candidate& c : found) {
    Finding& finding = c.finding;
    if (!c.is_link() || !finding.alternatives.empty()) continue;
    const NodeId nic = fabric.from(finding.suspect.id).node;
    const auto twin = std::ranges::find_if(found, [&](const Candidate& other) {
      return other.finding.suspect.is_reverse_of(finding.suspect) &&
             other.finding.alternatives.empty();
    });
    if (!fabric.node(nic).is_nic() || twin == found.end()) continue;
    finding.suspect = Suspect::of_node(fabric, nic);
    finding.suspect.probability = finding.confidence;
    c.facts.push_back(twin->facts.front());
    twin->finding.confidence = 0;
  }
  std::erase_if(found, [](const Candidate& c) { return c.finding.confidence == 0; });
}

}  // namespace

void add_bottlenecks(const Evidence& evidence, const Ports& ports, Candidates& found,
                     Notes& notes) {
  const std::vector<drift::Transfer>& transfers = evidence.logs().drift.transfers();
  if (transfers.empty()) return;
  const FlowTable& table = ports.table();
  const Topology& fabric = *table.fabric;
  std::map<std::tuple<NodeId, NodeId, std::optional<uint16_t>>, drift::Leg> legs;
  for (const drift::Leg& leg : drift::legs_of(evidence, table))
    legs[{leg.src, leg.dst, leg.sport}] = leg;

  std::vector<drift::TransferResult> results;
  std::vector<double> rates;
  for (const drift::Transfer& transfer : transfers) {
    const auto src = fabric.find(transfer.src);
    const auto dst = fabric.find(transfer.dst);
    const auto untraced = src && dst ? table.router->route(*src, *dst) : std::nullopt;
    if (!untraced) continue;
    const auto [entry, is_new] = legs.try_emplace({*src, *dst, transfer.sport});
    drift::Leg& leg = entry->second;
    if (is_new) {
      std::tie(leg.src, leg.dst) = std::pair(*src, *dst);
      leg.route = *untraced;
    }
    results.push_back({&leg, transfer.gbps, line_rate(leg, ports)});
    rates.push_back(transfer.gbps);
  }
  const EcmpGroups& groups = table.router->groups();
  std::set<LinkId> loaded;
  for (const drift::TransferResult& result : results) {
    for (const GroupId group : result.leg->route) {
      if (groups.is_link(group)) loaded.insert(group);
    }
  }
  notes.push_back(
      fmt::format("Under load, {} carried a median of {}, and are known to have crossed {} of {}.",
                  count_of(results.size(), "transfer"), drift::format_gbps(median(rates)),
                  format_count(loaded.size()), count_of(fabric.link_count(), "link")));

  Candidates necks;
  for (const auto& neck : drift::bottlenecks(results, groups, transfers.back().expected_gbps)) {
    if (neck.results.size() >= kParams.confidence.min_flows)
      necks.push_back(bottleneck_candidate(neck, fabric));
  }
  join_at_nics(necks, fabric);
  std::ranges::move(necks, std::back_inserter(found));
}

}  // namespace graylink::sources
