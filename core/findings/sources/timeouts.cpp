// A log tells which connections failed and not how many worked, so it gives no rate of loss. What
// it can show is a place that more of the failures meet than pairs of NICs drawn at random would.
#include <algorithm>
#include <map>
#include <set>

#include <fmt/core.h>

#include "core/evidence/job_log.hpp"
#include "core/evidence/parameters.hpp"
#include "core/findings/sources/sources.hpp"
#include "core/util/text.hpp"

namespace graylink::sources {
namespace {

constexpr size_t kMaxTimedOutPairs = 2000;  // that are weighed
constexpr size_t kMaxTimeoutPlaces = 16;
constexpr size_t kWidestTellingGroup = 64;

// A cable, a switch or a host. Those of one kind and tier are equally likely to be on a path.
struct Site {
  Suspect::Kind kind = Suspect::Kind::link;
  int tier = 0;
  uint32_t id = 0;

  auto operator<=>(const Site&) const = default;
  Site any_like_it() const { return {kind, tier, kNone}; }
};

class TimeoutLocator {
 public:
  TimeoutLocator(const FlowTable& table, std::span<const uint32_t> flows) : table_(table) {
    for (LinkId link = 0; link < table.fabric->link_count(); link += 2)
      ++sites_[cable(link).any_like_it()];
    for (NodeId node = 0; node < table.host_of.size(); ++node) {
      if (!table.router->is_nic(node)) ++sites_[network_switch(node).any_like_it()];
    }
    sites_[Site{Suspect::Kind::host}.any_like_it()] = static_cast<double>(table.hosts.size());
    for (const uint32_t flow : flows) add_pair(flow);
    left_.insert(flows.begin(), flows.end());
  }

  // The likeliest place for the pairs that are left, which then takes its own away.
  std::optional<Candidate> next() {
    std::vector<std::pair<Site, double>> odds;
    odds.reserve(chances_.size());
    for (const auto& [site, chances] : chances_) odds.emplace_back(site, odds_of(site));
    std::ranges::stable_sort(odds, std::greater(), &std::pair<Site, double>::second);
    if (left_.empty() || odds.empty()) return std::nullopt;
    const auto [best, best_odds] = odds.front();
    Candidate c{.finding = {.symptom = Symptom::loss}, .flows = flows_at(best)};
    c.tuples = c.flows.size();
    c.facts = {fact::Timeouts{c.tuples, all_}};
    c.model_probability = kParams.confidence.model_without_paths;

    // A place that explains other pairs is no rival, unless it is improbable by itself.
    std::erase_if(odds,
                  [&](const auto& it) { return it.second > 1 && !shares_most(it.first, c.flows); });
    double total = kParams.timeouts.unrelated_odds;
    for (const auto& [site, weight] : odds) total += weight;
    for (const auto& [site, weight] : odds) {
      if (weight * kParams.confidence.decisive_odds >= best_odds && shares_most(site, c.flows))
        add_suspects(site, c.model_probability * weight / total, c.finding);
    }
    if (c.tuples < 2 || c.finding.confidence < 0.5) return std::nullopt;
    c.finding.suspect = c.finding.alternatives.front();
    c.finding.alternatives.erase(c.finding.alternatives.begin());
    for (const uint32_t flow : c.flows) left_.erase(flow);
    return c;
  }

 private:
  Site cable(LinkId link) const {
    const Router& router = *table_.router;
    return {Suspect::Kind::link,
            std::min(router.tier(router.head(link)), router.tier(router.tail(link))), link & ~1U};
  }

  Site network_switch(NodeId node) const {
    return {Suspect::Kind::network_switch, table_.router->tier(node), node};
  }

  void add_pair(uint32_t id) {
    const Flow& flow = table_.flows[id];
    const Router& router = *table_.router;
    ++all_;
    const auto meet = [&](Site site, double chance) {
      chances_[site][id] += chance;
      met_[site.any_like_it()] += chance;
    };
    for (const GroupId group : flow.forward) {
      if (router.groups().links(group).size() > kWidestTellingGroup) continue;
      for (const LinkId link : router.groups().links(group)) {
        meet(cable(link), router.groups().share(group));
        if (!router.is_nic(router.head(link)))
          meet(network_switch(router.head(link)), router.groups().share(group));
      }
    }
    for (const NodeId nic : {flow.src, flow.dst}) {
      const uint32_t host = table_.host_of[nic];
      if (table_.hosts[host].nics.size() > 1) meet({Suspect::Kind::host, 0, host}, 1);
    }
  }

  double odds_of(Site site) {
    const Site kind = site.any_like_it();
    const double by_chance = met_[kind] / static_cast<double>(all_) / sites_[kind];
    const std::vector<uint32_t> flows = flows_at(site);
    double odds = 0;
    for (const auto& [caused, prior] : kParams.timeouts.shares) {
      const size_t others = left_.size() - flows.size();
      double log_ratio = others == 0 ? 0 : static_cast<double>(others) * std::log1p(-caused);
      for (const uint32_t flow : flows)
        log_ratio += std::log(1 - caused + caused * chances_[site][flow] / by_chance);
      odds += prior * std::exp(std::min(log_ratio, 600.0));
    }
    const double cables = table_.fabric->link_count() / 2.0;
    return odds / cables * (site.kind == Suspect::Kind::link ? 1 : kParams.prior.node_over_link);
  }

  std::vector<uint32_t> flows_at(Site site) const {
    std::vector<uint32_t> flows;
    for (const auto& [flow, chance] : chances_.at(site)) {
      if (left_.contains(flow)) flows.push_back(flow);
    }
    return flows;
  }

  bool shares_most(Site site, std::span<const uint32_t> flows) const {
    const auto shared = std::ranges::count_if(
        flows, [&](uint32_t flow) { return chances_.at(site).contains(flow); });
    return static_cast<double>(shared) >=
           kParams.causes.shared_flows * static_cast<double>(flows.size());
  }

  void add_suspects(Site site, double probability, Finding& finding) const {
    const Topology& fabric = *table_.fabric;
    std::vector<Suspect> suspects;
    if (site.kind == Suspect::Kind::link) {
      suspects = {Suspect::of_link(fabric, site.id), Suspect::of_link(fabric, reverse(site.id))};
    } else if (site.kind == Suspect::Kind::host) {
      suspects = {Suspect::of_host(table_.hosts[site.id].name)};
    } else {
      suspects = {Suspect::of_node(fabric, site.id)};
    }
    for (Suspect& suspect : suspects)
      suspect.probability = probability / static_cast<double>(suspects.size());
    finding.alternatives.insert(finding.alternatives.end(), suspects.begin(), suspects.end());
    finding.confidence += probability;
  }

  const FlowTable& table_;
  std::map<Site, std::map<uint32_t, double>> chances_;  // that each pair meets it, by its flow
  std::map<Site, double> met_;                          // their sum over the sites of one kind
  std::map<Site, double> sites_;                        // the number of those
  std::set<uint32_t> left_;
  size_t all_ = 0;
};

}  // namespace

Candidates timeouts(const Window& whole, Troubles& troubles) {
  const FlowTable& table = whole.table();
  const Evidence& evidence = whole.evidence();
  std::set<std::pair<std::string_view, std::string_view>> names;  // also of those with no place
  std::set<std::pair<NodeId, NodeId>> pairs;
  std::vector<uint32_t> flows;  // one for each pair
  for (size_t raw = 0; raw < table.places.size(); ++raw) {
    const Evidence::Flow& told = evidence.flows()[raw];
    if (told.key.work_class != JobLog::kTimeoutOnly ||
        (evidence.is_live() && told.last_arrival < whole.span().begin))
      continue;
    names.insert(std::minmax<std::string_view>(
        {evidence.names()[told.key.src], evidence.names()[told.key.dst]}));
    const uint32_t id = table.places[raw];
    if (id != kNone && pairs.insert(std::minmax(table.flows[id].src, table.flows[id].dst)).second &&
        flows.size() < kMaxTimedOutPairs)
      flows.push_back(id);
  }
  if (names.empty()) return {};
  troubles.push_back(
      fmt::format("connections timed out between {} and {}{}, and no link can be singled out",
                  names.begin()->first, names.begin()->second,
                  names.size() > 1 ? " and " + count_of(names.size() - 1, "other NIC pair") : ""));
  Candidates found;
  TimeoutLocator locator(table, flows);
  while (found.size() < kMaxTimeoutPlaces) {
    std::optional<Candidate> c = locator.next();
    if (!c) break;
    found.push_back(std::move(*c));
  }
  return found;
}

}  // namespace graylink::sources
