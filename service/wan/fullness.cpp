#include "service/wan/fullness.hpp"

#include <ranges>

#include "core/evidence/parameters.hpp"
#include "service/wan/circuits.hpp"

namespace graylink::wan {
namespace {

constexpr int64_t kRecentSlots = 3;
constexpr int64_t kSlotsCompared = 15;
constexpr double kLateSwitchS = 60;

}  // namespace

std::vector<Fullness> fullness_of(Ledger& ledger, Range range, Loads& loads) {
  const int64_t slot_s = ledger.layout().slot_s;
  const Totals pairs = ledger.totals({range, {"from_site", "to_site"}, {}, slot_s});
  const int64_t recent = range.until - kRecentSlots * slot_s - std::llround(kLateSwitchS);
  std::vector<Fullness> all;
  for (const Link& link : links_of(ledger.layout())) {
    const Circuit& circuit = ledger.circuit(link);
    Fullness& it =
        all.emplace_back(Fullness{.link = link, .bits_per_second = circuit.bits_per_second});
    std::map<int64_t, Load> slots = loads[link];
    const bool has_switch = !slots.empty();
    for (const auto& [key, amount] : pairs) {
      const auto& [t, sites] = key;
      if (!crosses(ledger.layout(), {sites[0], sites[1]}, link)) continue;
      it.bytes += amount.bytes;
      if (has_switch) continue;
      Load& load = slots.try_emplace(t, Load{static_cast<double>(slot_s), 0, it.bits_per_second})
                       .first->second;
      load.octets += Load{.payload = amount.bytes}.framed(circuit);
    }
    if (slots.empty()) continue;
    it.bits_per_second = slots.rbegin()->second.bits_per_second;
    if (slots.rbegin()->first < recent) continue;
    it.utilisation = slots.rbegin()->second.utilisation();
    if (it.utilisation < kParams.circuits.full) continue;
    for (const auto& [t, load] : slots | std::views::reverse) {
      if (load.utilisation() < kParams.circuits.still_full ||
          t < it.full_since.value_or(t) - kRecentSlots * slot_s)
        break;
      it.full_since = t;
    }
  }
  return all;
}

std::optional<Riser> riser_on(Ledger& ledger, const Link& link, int64_t full_since, int64_t until) {
  const int64_t length = std::min(until - full_since, kSlotsCompared * ledger.layout().slot_s);
  std::map<Group, double> rises;
  for (const int64_t since : {full_since - length, full_since}) {
    const Query query{{since, since + length}, {"from_site", "to_site", "user", "workflow"}};
    for (const auto& [key, amount] : ledger.totals(query)) {
      const Group& it = key.second;
      if (crosses(ledger.layout(), {it[0], it[1]}, link))
        rises[{it[2], it[3]}] += since == full_since ? amount.bytes : -amount.bytes;
    }
  }
  const auto most = std::ranges::max_element(rises, {}, [](const auto& it) { return it.second; });
  if (most == rises.end() || most->second <= 0) return std::nullopt;
  return Riser{most->first, 8 * most->second / static_cast<double>(length)};
}

}  // namespace graylink::wan
