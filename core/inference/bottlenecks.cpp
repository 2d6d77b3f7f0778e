#include "core/inference/bottlenecks.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "core/util/statistics.hpp"

namespace graylink::drift {
namespace {

constexpr size_t kMaxBottlenecks = 64;

std::optional<uint16_t> if_present(int32_t port) {
  return port == Evidence::kAbsent ? std::nullopt : std::optional(static_cast<uint16_t>(port));
}

// What each transfer should have carried. Its siblings have as many links and the same line rate.
class ExpectedRates {
 public:
  ExpectedRates(std::span<const TransferResult> results, std::optional<double> expected) {
    std::map<Kind, std::vector<double>> rates;
    size_t met = 0;
    for (const TransferResult& result : results) {
      rates[kind_of(result)].push_back(result.gbps);
      met += expected && meets(result.gbps, *expected) ? 1 : 0;
    }
    for (auto& [kind, gbps] : rates) {
      std::ranges::sort(gbps);
      usual_[kind] = quantile(gbps, 0.75);  // suspects are measured again, which drags the median
    }
    if (expected && 4 * met >= results.size()) expected_ = *expected;
  }

  double usual(const TransferResult& result) const { return usual_.at(kind_of(result)); }
  bool misses_expectation(const TransferResult& result) const {
    return !meets(result.gbps, expected_);
  }
  bool is_slow(const TransferResult& result) const {
    return misses_expectation(result) ||
           result.gbps < kParams.jobs.slow_transfer_ratio * usual(result);
  }

 private:
  using Kind = std::pair<size_t, double>;
  static Kind kind_of(const TransferResult& result) {
    return {result.leg->route.size(), result.line_gbps};
  }

  std::map<Kind, double> usual_;
  double expected_ = 0;
};

}  // namespace

std::vector<Leg> legs_of(const Evidence& evidence, const FlowTable& table) {
  std::vector<Leg> legs;
  std::set<std::tuple<NodeId, NodeId, std::optional<uint16_t>>> seen;
  const auto add = [&](Leg leg) {
    if (seen.emplace(leg.src, leg.dst, leg.sport).second) legs.push_back(std::move(leg));
  };
  for (const Flow& flow : table.flows) {
    const uint32_t source = flow.source[kLarge];
    if (!flow.is_probe() || flow.src == flow.dst || source == kNone) continue;
    const Evidence::Flow& raw = evidence.flows()[source];
    if (!raw.delivered) continue;
    const auto out = if_present(raw.key.sport);
    const auto back = if_present(raw.key.return_sport);
    add({flow.src, flow.dst, out, back, flow.forward, flow.back});
    add({flow.dst, flow.src, back, out, flow.back, flow.forward});
  }
  return legs;
}

std::vector<Bottleneck> bottlenecks(std::span<const TransferResult> results,
                                    const EcmpGroups& groups, std::optional<double> expected_gbps) {
  const ExpectedRates expected(results, expected_gbps);
  absl::flat_hash_map<LinkId, double> best;  // that each link is known to have carried
  for (const TransferResult& result : results) {
    for (const GroupId group : result.leg->route) {
      if (groups.is_link(group) && !expected.is_slow(result))
        best[group] = std::max(best[group], result.gbps);
    }
  }
  std::map<LinkId, std::vector<const TransferResult*>> unexplained;
  for (const TransferResult& result : results) {
    if (!expected.is_slow(result)) continue;
    for_each_link(result.leg->route, groups, [&](LinkId link, GroupId) {
      if (!best.contains(link)) unexplained[link].push_back(&result);
    });
  }

  std::vector<Bottleneck> found;
  while (!unexplained.empty() && found.size() < kMaxBottlenecks) {
    const auto most = std::ranges::max_element(unexplained, {},
                                               [](const auto& link) { return link.second.size(); });
    Bottleneck& neck = found.emplace_back();
    neck.results = most->second;
    neck.is_expectation = expected.misses_expectation(*neck.results.front());
    neck.wanted_gbps =
        neck.is_expectation ? expected_gbps.value_or(0) : expected.usual(*neck.results.front());
    for (auto& [link, slow] : unexplained) {
      if (slow == neck.results) neck.links.push_back(link);
      std::erase_if(slow, [&](const TransferResult* h) {
        return std::ranges::binary_search(neck.results, h);
      });
    }
    std::erase_if(unexplained, [](const auto& link) { return link.second.empty(); });
  }
  return found;
}

}  // namespace graylink::drift
