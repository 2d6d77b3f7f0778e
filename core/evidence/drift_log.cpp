#include "core/evidence/drift_log.hpp"

#include <algorithm>
#include <ranges>
#include <tuple>

#include "core/evidence/parameters.hpp"
#include "core/util/error.hpp"
#include "core/util/text.hpp"

namespace graylink {
namespace {

void require_room(size_t held, size_t most, std::string_view what) {
  if (held < most) return;
  throw Error("there are more than {} {}; diagnose fewer at once", format_count(most), what);
}

// How many NICs have each value of one setting.
class Census {
 public:
  void add(std::string_view value) {
    const size_t count = ++counts_[value];
    ++size_;
    if (count > most_) std::tie(most_, usual_) = std::pair(count, value);
  }

  size_t size() const { return size_; }
  size_t most() const { return most_; }
  std::string_view usual() const { return usual_; }

  bool is_odd(std::string_view value) const {
    const size_t alike = counts_.at(value);
    return most_ >= kParams.counters.min_siblings && alike < most_ &&
           (alike == 1 || static_cast<double>(alike) <=
                              kParams.counters.max_odd_settings * static_cast<double>(most_));
  }

 private:
  absl::flat_hash_map<std::string_view, size_t> counts_;
  size_t size_ = 0;
  size_t most_ = 0;
  std::string_view usual_;
};

// A NIC's siblings are those of its model with its name on other hosts, since a host may give its
// NICs different work; failing those, all of its model.
std::vector<DriftLog::OddSetting> find_odd_settings(const std::vector<DriftLog::Nic>& nics) {
  absl::flat_hash_map<std::tuple<std::string_view, std::string_view, std::string_view>, Census> all;
  for (const DriftLog::Nic& nic : nics) {
    for (const auto& [key, value] : nic.settings.values) {
      all[{key, nic.settings.model, nic.settings.nic.device}].add(value);
      all[{key, nic.settings.model, ""}].add(value);
    }
  }
  std::vector<DriftLog::OddSetting> odd_settings;
  for (uint32_t id = 0; id < nics.size(); ++id) {
    const drift::Settings& settings = nics[id].settings;
    for (const auto& [key, value] : settings.values) {
      const Census& close = all.at({key, settings.model, settings.nic.device});
      const bool has_close = close.size() > kParams.counters.min_siblings ||
                             close.most() == kParams.counters.min_siblings;
      const Census& census = has_close ? close : all.at({key, settings.model, ""});
      // Of a kernel only its driver matters to the fabric.
      if (key != "kernel" && census.is_odd(value))
        odd_settings.push_back({id, key, std::string(census.usual()), census.most()});
    }
  }
  return odd_settings;
}

}  // namespace

void DriftLog::add(const DriftRecord& record, std::optional<Tick> now) {
  if (const auto* settings = std::get_if<drift::Settings>(&record.content)) {
    add_settings(*settings, now);
  } else if (const auto* routes = std::get_if<ForwardingTable>(&record.content)) {
    add_routes(*routes);
  } else if (now) {
    return;  // the rest is of one check, and would never age
  } else if (const auto* transfer = std::get_if<drift::Transfer>(&record.content)) {
    require_room(transfers_.size(), kMaxTransfers, "load records");
    transfers_.push_back(*transfer);
  } else {
    baseline_ = std::get<drift::Baseline>(record.content);
  }
}

void DriftLog::add_settings(const drift::Settings& told, std::optional<Tick> now) {
  const std::string name = name_key(told.nic.default_name());
  if (!nic_ids_.contains(name)) require_room(nics_.size(), kMaxNics, "NICs with settings");
  const auto [entry, is_new] = nic_ids_.try_emplace(name, nics_.size());
  if (is_new) nics_.emplace_back().settings.nic = told.nic;
  Nic& nic = nics_[entry->second];
  if (told.of_baseline) {
    nic.baseline = told.values;
    return;
  }

  // Files may be given in any order.
  const bool is_older = !now && told.t && told.t < nic.settings.t;
  const drift::Settings held = nic.settings;
  const drift::Settings& before = is_older ? told : held;
  const drift::Settings& after = is_older ? held : told;
  for (const auto& [key, value] : after.values) {
    const auto old = before.values.find(key);
    if (old == before.values.end() || old->second == value) continue;
    if (nic.changes.size() == kChangesKept) nic.changes.erase(nic.changes.begin());
    nic.changes.push_back({key, old->second, value, after.t, now});
  }
  if (is_older) return;

  // A port that is down shows no rate, and should be compared with the one that it had.
  nic.settings = told;
  for (const auto& value : held.values) {
    if (nic.settings.values.size() < drift::Settings::kMaxValues) nic.settings.values.insert(value);
  }
  if (nic.settings.values != held.values || told.model != held.model) odd_settings_.reset();
  add_aliases(entry->second);
}

// An alias outlives its pod, whose last flows are still to be placed, until another port has it.
void DriftLog::add_aliases(uint32_t nic) {
  for (const std::string& alias : nics_[nic].settings.aliases) {
    if (aliases_.size() == kMaxAliases) aliases_.clear();  // agents repeat those that are in use
    const auto [entry, is_new] = aliases_.try_emplace(name_key(alias), nic);
    if (std::exchange(entry->second, nic) != nic || is_new) ++aliases_revision_;
  }
}

void DriftLog::add_routes(const ForwardingTable& routes) {
  if (!tables_.contains(routes.guid))
    require_room(tables_.size(), ForwardingTable::kMaxTables, "forwarding tables");
  tables_[routes.guid] = routes.ports;
  for (const auto& [lid, guid] : std::views::reverse(routes.lids)) {
    if (!lids_.contains(guid)) require_room(lids_.size(), kMaxNics, "ports with LIDs");
    lids_[guid] = lid;
  }
  ++tables_revision_;
}

const std::vector<DriftLog::OddSetting>& DriftLog::odd_settings() const {
  if (!odd_settings_) odd_settings_ = find_odd_settings(nics_);
  return *odd_settings_;
}

}  // namespace graylink
