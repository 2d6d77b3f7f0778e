#include "sim/baselines.hpp"

#include <algorithm>
#include <map>

namespace graylink::sim {
namespace {

constexpr double kSlowUs = 1.5;  // over the median of flows that cross as many links
constexpr double kLossy = 0.001;
constexpr double kMinShareOfVoters = 0.01;
constexpr double kMinVoters = 3;

float middle(std::vector<float> values) {
  const auto half = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, half);
  return *half;
}

}  // namespace

void Baselines::add(size_t flow, const Observation& observation) {
  seen_.resize(flows_.size());
  Seen& seen = seen_[flow];
  seen.sent += observation.sent;
  seen.lost += observation.lost;
  if (observation.rtt_us.empty()) return;
  seen.rtt_us.at(observation.size == kSizes[1] ? 1 : 0)
      .push_back(static_cast<float>(std::ranges::min(observation.rtt_us)));
}

std::vector<LinkId> Baselines::links_of(size_t flow) const {
  std::vector<LinkId> links;
  const auto add_leg = [&](const Leg& leg) {
    if (leg.told.empty() && leg.src != leg.dst) {
      links.push_back(fabric_.links_from(leg.src).front());
      links.push_back(reverse(fabric_.links_from(leg.dst).front()));
    }
    links.insert(links.end(), leg.told.begin(), leg.told.end());
  };
  const Flow& known = flows_[flow];
  add_leg(known.out);
  if (known.back) add_leg(*known.back);
  return links;
}

std::vector<bool> Baselines::slow_flows() const {
  std::vector<bool> slow(seen_.size());
  for (const size_t size : {0, 1}) {
    std::map<size_t, std::vector<size_t>> by_length;  // which the topology gives away
    for (size_t flow = 0; flow < seen_.size(); ++flow) {
      if (seen_[flow].rtt_us.at(size).empty()) continue;
      by_length[flows_[flow].out.taken.size()].push_back(flow);
    }
    for (const auto& [length, peers] : by_length) {
      std::vector<float> times;
      times.reserve(peers.size());
      for (const size_t flow : peers) times.push_back(middle(seen_[flow].rtt_us.at(size)));
      const double limit = middle(times) + kSlowUs;
      for (size_t i = 0; i < peers.size(); ++i) slow[peers[i]] = slow[peers[i]] || times[i] > limit;
    }
  }
  return slow;
}

std::vector<Finding> Baselines::blame(const std::vector<LinkId>& links) const {
  std::vector<Finding> findings;
  findings.reserve(links.size());
  for (const LinkId link : links) {
    findings.push_back({.suspect = Suspect::of_link(fabric_, link), .confidence = 1});
  }
  return findings;
}

std::vector<Finding> Baselines::threshold() const {
  const std::vector<bool> slow = slow_flows();
  std::vector<int> balance(fabric_.link_count());  // bad flows less good ones
  for (size_t flow = 0; flow < seen_.size(); ++flow) {
    const Seen& seen = seen_[flow];
    if (seen.sent == 0) continue;
    const bool lossy = static_cast<double>(seen.lost) > kLossy * static_cast<double>(seen.sent);
    for (const LinkId link : links_of(flow)) balance[link] += lossy || slow[flow] ? 1 : -1;
  }
  std::vector<LinkId> blamed;
  for (LinkId link = 0; link < balance.size(); ++link) {
    if (balance[link] > 0) blamed.push_back(link);
  }
  return blame(blamed);
}

std::vector<Finding> Baselines::voting() const {
  const std::vector<bool> slow = slow_flows();
  std::vector<std::vector<LinkId>> ballots;
  for (size_t flow = 0; flow < seen_.size(); ++flow) {
    if (seen_[flow].lost > 0 || slow[flow]) ballots.push_back(links_of(flow));
  }
  const double least = kMinShareOfVoters * static_cast<double>(ballots.size());
  std::vector<LinkId> blamed;
  for (;;) {
    std::vector<double> votes(fabric_.link_count());
    for (const auto& ballot : ballots) {
      for (const LinkId link : ballot) votes[link] += 1.0 / static_cast<double>(ballot.size());
    }
    const auto top = static_cast<LinkId>(std::ranges::max_element(votes) - votes.begin());
    const size_t voters =
        std::erase_if(ballots, [&](const auto& ballot) { return std::ranges::count(ballot, top); });
    if (static_cast<double>(voters) < std::max(least, kMinVoters)) return blame(blamed);
    blamed.push_back(top);
  }
}

}  // namespace graylink::sim
