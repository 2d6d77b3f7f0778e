#include "service/wan/rollups.hpp"

#include <absl/container/flat_hash_map.h>
#include <absl/container/inlined_vector.h>
#include <fmt/core.h>

#include "service/protocol/stored.hpp"
#include "wan/rows.hpp"

namespace graylink::wan {
namespace {

namespace codec = service::codec;

// Which end counts a byte depends on this many slots either side.
constexpr int64_t kSlotsReached = 2;
// So that other writers wait for well under a second.
constexpr int64_t kSlotsAtOnce = 4;
constexpr size_t kMaxHourRows = 200'000;

enum RollupKind { kSlotByPair, kSlotByAll, kHourButHosts };

std::vector<std::string> rollup_keys(int kind) {
  if (kind == kSlotByPair) return {"from_site", "to_site"};
  std::vector<std::string> keys;
  const Labels blank;
  Labels::each(blank, [&](const char* name, const std::string&) { keys.emplace_back(name); });
  if (kind == kHourButHosts) std::erase(keys, "host");
  return keys;
}

bool serves(int kind, const Query& query) {
  const std::vector<std::string> keys = rollup_keys(kind);
  const auto has = [&](const std::string& key) { return std::ranges::count(keys, key) > 0; };
  return std::ranges::all_of(query.keys, has) &&
         std::ranges::all_of(query.filters, [&](const auto& it) { return has(it.first); });
}

// Gives each distinct name a number, from 0.
class Numbering {
 public:
  uint32_t number_of(const std::string& name) {
    const auto [entry, is_new] = numbers_.try_emplace(name, names_.size());
    if (is_new) names_.push_back(name);
    return entry->second;
  }
  const std::vector<std::string>& names() const { return names_; }

 private:
  absl::flat_hash_map<std::string, uint32_t> numbers_;
  std::vector<std::string> names_;
};

// Adds up rollups by a query's keys, as numbers.
class RollupSum {
 public:
  explicit RollupSum(const Query& query) : query_(query), numberings_(query.keys.size()) {}

  void add(int kind, int64_t t, std::string_view stored) {
    codec::Owned<pb::Rollup> rollup;
    service::parse_stored(stored, "upgrade graylink to use this WAN ledger", rollup);
    const int rows = rollup->bytes_size();
    const std::vector<std::string> keys = rollup_keys(kind);
    codec::require(std::cmp_equal(rollup->columns_size(), keys.size()) &&
                       (rollup->variances_size() == 0 || rollup->variances_size() == rows),
                   "a sum of the WAN ledger is cut short");
    // Each row's value of a column, as `convert` gives it for the column's names.
    const auto column_as = [&](const std::string& key, const auto& convert) {
      const codec::Owned<pb::Rollup::Column> column;
      const auto index = static_cast<int>(std::ranges::find(keys, key) - keys.begin());
      codec::require(column->ParseFromString(rollup->columns(index)) && column->rows_size() == rows,
                     "a sum of the WAN ledger is damaged");
      const std::vector<uint32_t> values = codec::list_of(column->names(), convert);
      return codec::list_of(column->rows(), [&](uint32_t name) { return values.at(name); });
    };
    std::vector<std::vector<uint32_t>> passes;
    passes.reserve(query_.filters.size());
    for (const auto& [key, values] : query_.filters) {
      passes.push_back(column_as(key, [&wanted = values](const std::string& name) -> uint32_t {
        return wanted.contains(name) ? 1 : 0;
      }));
    }
    std::vector<std::vector<uint32_t>> numbers;
    numbers.reserve(query_.keys.size());
    for (size_t i = 0; i < query_.keys.size(); ++i)
      numbers.push_back(
          column_as(query_.keys[i], std::bind_front(&Numbering::number_of, &numberings_[i])));

    auto& sums = sums_[step_of(t, query_.step_s)];
    Key key(numbers.size());
    for (int row = 0; row < rows; ++row) {
      if (std::ranges::any_of(passes, [&](const auto& it) { return it[row] == 0; })) continue;
      for (size_t i = 0; i < key.size(); ++i) key[i] = numbers[i][row];
      Amount& sum = sums[key];
      sum.bytes += static_cast<double>(rollup->bytes(row));
      if (rollup->variances_size() > 0) sum.variance += rollup->variances(row);
    }
  }

  void add_to(Totals& totals) const {
    for (const auto& [step, sums] : sums_) {
      for (const auto& [key, amount] : sums) {
        Group group(key.size());
        for (size_t i = 0; i < key.size(); ++i) group[i] = numberings_[i].names()[key[i]];
        Amount& total = totals[{step, std::move(group)}];
        total.bytes += amount.bytes;
        total.variance += amount.variance;
      }
    }
  }

 private:
  using Key = absl::InlinedVector<uint32_t, 10>;

  const Query& query_;
  std::vector<Numbering> numberings_;
  std::map<int64_t, absl::flat_hash_map<Key, Amount>> sums_;  // by step
};

}  // namespace

// A slot that `spreads` makes those that it reaches stale too.
void Rollups::create(const service::Sqlite& db, int64_t slot_s) {
  db.transact([&] {
    if (exist(db)) return;
    db.run(
        "CREATE TABLE rollups (kind INTEGER, t INTEGER, sums BLOB NOT NULL, PRIMARY KEY (kind, "
        "t)); "
        "CREATE TABLE stale_slots (t INTEGER PRIMARY KEY, spreads INTEGER NOT NULL)");
    for (const char* table : {"wan_usage", "wan_pending", "wan_claims", "wan_partials"}) {
      db.run(
          fmt::format("INSERT OR IGNORE INTO stale_slots SELECT DISTINCT t - t % {1}, 1 FROM {0}",
                      table, slot_s));
      for (const auto& [event, row] : {std::pair{"INSERT", "NEW"}, {"DELETE", "OLD"}}) {
        db.run(fmt::format(
            "CREATE TRIGGER {0}_{1} AFTER {1} ON {0} BEGIN INSERT INTO stale_slots VALUES "
            "({2}.t - {2}.t % {3}, 1) ON CONFLICT DO UPDATE SET spreads = 1 WHERE spreads = 0; END",
            table, event, row, slot_s));
      }
    }
  });
}

bool Rollups::exist(const service::Sqlite& db) {
  return db.whole("SELECT count(*) FROM sqlite_master WHERE name = 'stale_slots'") > 0;
}

Rollups::Rollups(const service::Sqlite& db, int64_t slot_s, Summer from_rows)
    : db_(db),
      slot_s_(slot_s),
      hour_s_(slot_s * std::max<int64_t>(1, 3600 / slot_s)),
      from_rows_(std::move(from_rows)) {}

std::set<int64_t> Rollups::stale_slots(Range range) const {
  const int64_t reach_s = kSlotsReached * slot_s_;
  std::set<int64_t> slots;
  auto marks = db_.prepare("SELECT t, spreads FROM stale_slots WHERE t >= ? AND t < ?");
  for (marks.with(range.since - reach_s, range.until + reach_s); marks.step();) {
    const int64_t own_s = marks.whole(1) * reach_s;
    for (int64_t t = marks.whole(0) - own_s; t <= marks.whole(0) + own_s; t += slot_s_) {
      if (t >= range.since && t < range.until) slots.insert(t);
    }
  }
  return slots;
}

void Rollups::add(const Query& query, Totals& totals) const {
  const std::set<int64_t> stale = stale_slots(query.range);
  const int slot_kind = serves(kSlotByPair, query) ? kSlotByPair : kSlotByAll;
  RollupSum sum(query);
  auto list = db_.prepare("SELECT t FROM rollups WHERE kind = ? AND t >= ? AND t < ? ORDER BY t");
  auto read = db_.prepare("SELECT sums FROM rollups WHERE kind = ? AND t = ?");
  const auto take = [&](int kind, int64_t t) {
    const bool is_there = read.with(int64_t{kind}, t).step();
    if (is_there) sum.add(kind, t, read.bytes(0));
    return is_there;
  };
  const bool takes_hours =
      slot_kind == kSlotByAll && serves(kHourButHosts, query) && query.step_s % hour_s_ == 0;
  int64_t taken_until = query.range.since;
  for (list.with(int64_t{slot_kind}, query.range.since, query.range.until); list.step();) {
    const int64_t t = list.whole(0);
    if (t < taken_until || stale.contains(t)) continue;
    const int64_t hour = step_of(t, hour_s_);
    const bool is_whole = takes_hours && hour >= taken_until &&
                          hour + hour_s_ <= query.range.until &&
                          stale.lower_bound(hour) == stale.lower_bound(hour + hour_s_);
    if (is_whole && take(kHourButHosts, hour)) {
      taken_until = hour + hour_s_;
    } else {
      take(slot_kind, t);
      taken_until = t + slot_s_;
    }
  }
  sum.add_to(totals);

  Query run = query;
  for (auto slot = stale.begin(); slot != stale.end();) {
    run.range = {*slot, *slot};
    for (; slot != stale.end() && *slot == run.range.until; ++slot) run.range.until += slot_s_;
    from_rows_(run, totals);
  }
}

void Rollups::write(int kind, int64_t t, const Totals& totals) const {
  std::vector<Numbering> numberings(rollup_keys(kind).size());
  std::vector<pb::Rollup::Column> columns(numberings.size());
  pb::Rollup rollup;
  bool is_sampled = false;
  for (auto it = totals.lower_bound({t, {}}); it != totals.end() && it->first.first == t; ++it) {
    const auto& [key, amount] = *it;
    for (size_t i = 0; i < columns.size(); ++i)
      columns[i].add_rows(numberings[i].number_of(key.second[i]));
    rollup.add_bytes(std::llround(amount.bytes));
    rollup.add_variances(amount.variance);
    is_sampled = is_sampled || amount.variance > 0;
  }
  db_.prepare("DELETE FROM rollups WHERE kind = ? AND t = ?").with(int64_t{kind}, t).step();
  if (rollup.bytes_size() == 0) return;
  if (!is_sampled) rollup.clear_variances();
  for (size_t i = 0; i < columns.size(); ++i) {
    for (const std::string& name : numberings[i].names()) columns[i].add_names(name);
    rollup.add_columns(columns[i].SerializeAsString());
  }
  const std::string stored = codec::serialize(service::kStoredVersion, rollup);
  db_.prepare("INSERT INTO rollups VALUES (?, ?, ?)")
      .with(int64_t{kind}, t, service::Sqlite::Blob{stored})
      .step();
}

void Rollups::sum_hour(int64_t t) const {
  write(kHourButHosts, t, {});
  const Query query{{t, t + hour_s_}, rollup_keys(kHourButHosts), {}, hour_s_};
  if (!stale_slots(query.range).empty()) return;
  Totals totals;
  add(query, totals);
  // Where nearly every row has labels of its own, the slots' sums serve as well.
  if (totals.size() <= kMaxHourRows) write(kHourButHosts, t, totals);
}

bool Rollups::refresh(Range kept_open) const {
  auto first = db_.prepare("SELECT t FROM stale_slots WHERE t < ? OR t >= ? ORDER BY t LIMIT 1");
  const auto find_first = [&]() -> std::optional<int64_t> {
    const bool is_there = first.with(kept_open.since, kept_open.until).step();
    const int64_t t = is_there ? first.whole(0) : 0;
    first.with(int64_t{0}, int64_t{0});
    return is_there ? std::optional(t) : std::nullopt;
  };
  if (!find_first()) return false;
  db_.transact([&] {
    for (int64_t offset = -kSlotsReached; offset <= kSlotsReached; ++offset) {
      db_.prepare(
             "INSERT OR IGNORE INTO stale_slots SELECT t + ?, 0 FROM stale_slots WHERE spreads")
          .with(offset * slot_s_)
          .step();
    }
    db_.run(
        "UPDATE stale_slots SET spreads = 0 WHERE spreads; DELETE FROM stale_slots WHERE t < 0");
    const std::optional<int64_t> since = find_first();
    if (!since) return;
    const int64_t hour = step_of(*since, hour_s_);
    const Range range{*since, std::min(*since + kSlotsAtOnce * slot_s_, hour + hour_s_)};
    const std::vector<std::string> keys = rollup_keys(kSlotByAll);
    Totals totals;
    from_rows_({range, keys, {}, slot_s_}, totals);
    Totals pairs;
    const auto from = std::ranges::find(keys, "from_site") - keys.begin();
    for (const auto& [key, amount] : totals) {
      Amount& pair = pairs[{key.first, {key.second[from], key.second[from + 1]}}];
      pair.bytes += amount.bytes;
      pair.variance += amount.variance;
    }
    for (int64_t t = range.since; t < range.until; t += slot_s_) {
      write(kSlotByAll, t, totals);
      write(kSlotByPair, t, pairs);
    }
    db_.prepare("DELETE FROM stale_slots WHERE t >= ? AND t < ?")
        .with(range.since, range.until)
        .step();
    sum_hour(hour);
  });
  return true;
}

}  // namespace graylink::wan
