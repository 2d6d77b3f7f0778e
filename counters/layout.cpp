#include "counters/layout.hpp"

#include <algorithm>
#include <array>
#include <mutex>
#include <unordered_map>
#include <unordered_set>

#include "counters/meanings.hpp"
#include "counters/words.hpp"

namespace graylink::counters {
namespace {

constexpr auto kSourceNames = std::to_array<std::string_view>(
    {"state", "counters", "counters_ext", "hw_counters", "device_counters", "qp_sets", "netdev",
     "ethtool", "fec", "module", "snmp", "prometheus", "settings", "mlxlink", "switch_table"});

constexpr auto kGauges = std::to_array<std::string_view>(
    {"active_*", "watermark_*", "outbound_pci_stalled_rd", "outbound_pci_stalled_wr",
     "peer_ifindex", "*x Queue*", "*_status", "*_status.nic"});

constexpr auto kPerQueue = std::to_array<std::string_view>(
    {"rx#_*", "tx#_*", "ch#_*", "qos_tx#_*", "[#]*", "rx-#.*", "tx-#.*", "rx_#_*", "tx_#_*",
     "rx_queue_#_*", "tx_queue_#_*", "queue_#_*"});

// InfiniBand's counters saturate at their largest value. The traffic counters may be 64 bits wide,
// and are then very unlikely to be read at exactly the 32-bit limit.
constexpr auto kWidths = std::to_array<std::pair<std::string_view, int>>({
    {"local_link_integrity_errors", 4},
    {"excessive_buffer_overrun_errors", 4},
    {"link_error_recovery", 8},
    {"link_downed", 8},
    {"port_*_constraint_errors", 8},
    {"symbol_error", 16},
    {"port_rcv_*errors", 16},
    {"port_*_discards", 16},
    {"VL15_dropped", 16},
    {"port_*", 32},
});

bool matches_any(std::span<const std::string_view> patterns, std::string_view name) {
  return std::ranges::any_of(patterns, [&](auto pattern) { return matches(pattern, name); });
}

std::optional<uint64_t> ceiling_of(std::string_view name) {
  for (const auto& [pattern, bits] : kWidths) {
    if (matches(pattern, name)) return (uint64_t{1} << bits) - 1;
  }
  return std::nullopt;
}

// Adds a number to repeated names, without colliding with a name that is unique.
std::vector<std::string> made_distinct(std::vector<std::string> names, char mark) {
  std::unordered_set<std::string> taken(names.begin(), names.end());
  std::unordered_map<std::string, size_t> last_number;
  for (std::string& name : names) {
    size_t& number = last_number[name];
    if (++number == 1) continue;
    while (!taken.insert(name + mark + std::to_string(number)).second) ++number;
    name += mark + std::to_string(number);
  }
  return names;
}

// "[3]: rx_ucast_bytes" gives "_3_rx_ucast_bytes", and "ifHCInOctets" "if_hc_in_octets".
std::string snake_case(std::string_view name) {
  const auto upper = [&](size_t i) { return i < name.size() && name[i] >= 'A' && name[i] <= 'Z'; };
  const auto lower = [&](size_t i) { return i < name.size() && name[i] >= 'a' && name[i] <= 'z'; };
  std::string snake;
  bool gap = false;
  for (size_t i = 0; i < name.size(); ++i) {
    const bool digit = name[i] >= '0' && name[i] <= '9';
    if (!upper(i) && !lower(i) && !digit) {
      gap = true;
      continue;
    }
    const bool starts_word = upper(i) && i > 0 && (lower(i - 1) || lower(i + 1));
    if (snake.empty() ? digit : gap || starts_word) snake += '_';
    snake += upper(i) ? static_cast<char>(name[i] - 'A' + 'a') : name[i];
    gap = false;
  }
  return snake.empty() ? "unnamed" : snake;
}

std::optional<uint8_t> priority_in(std::string_view pattern, std::string_view name) {
  const size_t place = pattern.find('#');
  if (place == std::string_view::npos) return std::nullopt;
  return static_cast<uint8_t>(name[place] - '0');
}

void add_terms(Layout& layout, uint16_t rule) {
  for (std::string_view pattern : split(rules()[rule].names, ",")) {
    const bool subtracted = pattern.starts_with('-');
    if (subtracted) pattern.remove_prefix(1);
    for (uint32_t i = 0; i < layout.counters.size(); ++i) {
      Counter& counter = layout.counters[i];
      if (counter.per_queue || !matches(pattern, counter.name)) continue;
      layout.terms.push_back({i, rule, subtracted, priority_in(pattern, counter.name)});
      counter.understood = counter.understood || !subtracted;
    }
  }
}

Layout work_out(Source source, const std::vector<std::string>& names) {
  std::vector<std::string> distinct = made_distinct(names, '#');
  std::vector<std::string> metrics = metric_names(names);
  Layout layout;
  layout.counters.reserve(names.size());
  for (size_t i = 0; i < names.size(); ++i) {
    layout.counters.push_back(
        {.name = std::move(distinct[i]),
         .metric = std::move(metrics[i]),
         .gauge = matches_any(kGauges, names[i]),
         .per_queue = source == Source::ethtool && is_per_queue(names[i]),
         .ceiling = source == Source::counters ? ceiling_of(names[i]) : std::nullopt});
  }
  for (size_t rule = 0; rule < rules().size(); ++rule) {
    if (rules()[rule].source == source) add_terms(layout, static_cast<uint16_t>(rule));
  }
  return layout;
}

}  // namespace

std::string_view name_of(Source source) {
  return kSourceNames.at(static_cast<size_t>(source));
}

std::vector<std::string> metric_names(const std::vector<std::string>& names) {
  std::vector<std::string> metrics(names.size());
  std::ranges::transform(names, metrics.begin(), snake_case);
  return made_distinct(std::move(metrics), '_');
}

bool is_per_queue(std::string_view ethtool_name) {
  return matches_any(kPerQueue, ethtool_name) && !ethtool_name.ends_with("_phy");
}

std::shared_ptr<const Layout> Layout::of(Source source, const std::vector<std::string>& names) {
  struct Cache {
    std::mutex mutex;
    std::unordered_map<std::string, std::weak_ptr<const Layout>> layouts;
  };
  // Never destroyed, because a read that was stuck may return while the process exits.
  static Cache& cache = *new Cache;

  std::string key(1, static_cast<char>(source));
  for (const std::string& name : names) key.append(std::to_string(name.size()) + ':' + name);
  const std::scoped_lock lock(cache.mutex);
  if (auto known = cache.layouts[key].lock()) return known;
  std::erase_if(cache.layouts, [](const auto& entry) { return entry.second.expired(); });
  auto layout = std::make_shared<const Layout>(work_out(source, names));
  cache.layouts[key] = layout;
  return layout;
}

}  // namespace graylink::counters
