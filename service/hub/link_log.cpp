#include "service/hub/link_log.hpp"

#include <algorithm>
#include <cmath>
#include <set>
#include <unordered_map>
#include <utility>

#include <fmt/core.h>

namespace graylink::service {
namespace {

std::set<LinkId> suspect_links(const Verdict& verdict) {
  std::set<LinkId> links;
  const auto add = [&](const Suspect& suspect) {
    if (suspect.is_fabric_link()) links.insert({suspect.id, reverse(suspect.id)});
  };
  for (const Finding& finding : verdict.findings) {
    add(finding.suspect);
    std::ranges::for_each(finding.alternatives, add);
  }
  return links;
}

}  // namespace

std::string stored_name(const Topology& fabric, LinkId link) {
  const auto end = [&](const Port& port) {
    const std::string& node = fabric.node(port.node).name;
    const std::string& name = port.name.empty() ? port.address : port.name;
    return name.empty() ? node : fmt::format("{}[{}]", node, name);
  };
  return end(fabric.from(link)) + ">" + end(fabric.to(link));
}

void LinkLog::move_to(const std::shared_ptr<const Topology>& fabric, double now) {
  std::unordered_map<std::string, Sum> named;
  for (LinkId link = 0; link < sums_.size(); ++link) {
    if (sums_[link].packets > 0) named[stored_name(*fabric_, link)] = sums_[link];
  }
  fabric_ = fabric;
  sums_.assign(fabric->link_count(), {.since = now});
  for (LinkId link = 0; link < sums_.size() && !named.empty(); ++link) {
    if (auto sum = named.extract(stored_name(*fabric, link))) sums_[link] = sum.mapped();
  }
}

std::vector<LinkRow> LinkLog::add(const Verdict& verdict, double now, bool last) {
  if (verdict.fabric != fabric_) move_to(verdict.fabric, now - 1);
  for (const Period& period : verdict.periods) {
    for (LinkId link = 0; link < std::min(period.links.size(), sums_.size()); ++link) {
      const LinkReading& reading = period.links[link];
      Sum& sum = sums_[link];
      sum.packets += reading.packets;
      sum.lost += reading.lost;
      sum.delay_us += reading.timed ? reading.delay_us : 0;
      sum.timed += reading.timed ? 1 : 0;
    }
  }

  std::vector<LinkRow> rows;
  if (now - last_look_ < kShortestSeconds - 0.5 && !last) return rows;
  // Each look takes its share of the links, so that no one write is large.
  const auto links = static_cast<double>(sums_.size());
  const auto looks = static_cast<uint64_t>(
      std::ceil(std::clamp(links / kRowsPerSecond, 1.0, kLongestSeconds) / kShortestSeconds));
  const uint64_t turn = looks_++ % looks;
  last_look_ = now;
  const std::set<LinkId> suspects = suspect_links(verdict);
  for (LinkId link = 0; link < sums_.size(); ++link) {
    if (link * looks / sums_.size() != turn && !last && !suspects.contains(link)) continue;
    const Sum sum = std::exchange(sums_[link], {.since = now});
    if (sum.packets == 0 && sum.timed == 0) continue;
    rows.push_back({stored_name(*fabric_, link),
                    static_cast<float>(now - sum.since),
                    {static_cast<float>(sum.packets), static_cast<float>(sum.lost),
                     static_cast<float>(sum.delay_us / std::max(sum.timed, 1.0)), sum.timed > 0}});
  }
  return rows;
}

}  // namespace graylink::service
