#include "service/export/link_totals.hpp"

#include <cmath>
#include <tuple>

#include <absl/container/flat_hash_map.h>

namespace graylink::service {
namespace {

// Below this weight, a link has no recent readings.
constexpr float kMinWeight = 0.05F;

using LinkKey = std::tuple<std::string_view, std::string_view, std::string_view, std::string_view>;

LinkKey key_of(const Topology& fabric, LinkId link) {
  const Port& from = fabric.from(link);
  const Port& to = fabric.to(link);
  return {fabric.node(from.node).name, fabric.node(to.node).name, port_label(from), port_label(to)};
}

void add_reading(LinkSums& sums, const LinkReading& reading, float kept) {
  const float timed = reading.timed ? std::max(reading.packets, 1.0F) : 0;
  sums.packets += reading.packets;
  sums.lost += reading.lost;
  sums.recent_packets = sums.recent_packets * kept + reading.packets;
  sums.recent_lost = sums.recent_lost * kept + reading.lost;
  sums.recent_timed = sums.recent_timed * kept + timed;
  sums.recent_delay_us = sums.recent_delay_us * kept + timed * reading.delay_us;
  // Decayed losses below this count as 0, or an old loss would show as a rate for ever.
  if (sums.recent_lost < kMinWeight && reading.lost == 0) sums.recent_lost = 0;
}

}  // namespace

const std::string& port_label(const Port& port) {
  return port.name.empty() ? port.address : port.name;
}

std::optional<double> LinkSums::loss_rate() const {
  if (recent_packets < kMinWeight) return std::nullopt;
  return recent_lost / recent_packets;
}

std::optional<double> LinkSums::delay_us() const {
  if (recent_timed < kMinWeight) return std::nullopt;
  return recent_delay_us / recent_timed;
}

void LinkTotals::add(const Verdict& verdict) {
  if (verdict.fabric != fabric_) move_to(verdict.fabric);
  for (const Period& period : verdict.periods) {
    if ((end_ && period.end <= *end_) || period.links.size() != links_.size()) continue;
    const auto kept =
        static_cast<float>(std::exp((end_.value_or(period.end) - period.end) / fade_seconds_));
    for (size_t link = 0; link < links_.size(); ++link) {
      add_reading(links_[link], period.links[link], kept);
    }
    end_ = period.end;
  }
}

void LinkTotals::move_to(const std::shared_ptr<const Topology>& fabric) {
  absl::flat_hash_map<LinkKey, LinkId> before;
  before.reserve(links_.size());
  for (LinkId link = 0; link < links_.size(); ++link) before.emplace(key_of(*fabric_, link), link);
  std::vector<LinkSums> moved(fabric->link_count());
  for (LinkId link = 0; link < moved.size(); ++link) {
    const auto found = before.find(key_of(*fabric, link));
    if (found != before.end()) moved[link] = links_[found->second];
  }
  links_ = std::move(moved);
  fabric_ = fabric;
}

}  // namespace graylink::service
