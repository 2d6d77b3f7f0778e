#include "service/wan/ledger.hpp"

#include <fmt/format.h>

#include "core/error.hpp"
#include "core/text.hpp"
#include "service/wire.hpp"
#include "wan/log_lines.hpp"
#include "wan/pending.hpp"

namespace graylink::service::wire {

void fields(auto& io, Is<wan::Link> auto& it) {
  io(it.circuit, it.from_site, it.to_site);
}

void fields(auto& io, Is<wan::SitePair> auto& it) {
  io(it.first, it.second);
}

void fields(auto& io, Is<wan::Circuit> auto& it) {
  io(it.name, it.a, it.b, it.bits_per_second, it.mtu, it.header_bytes);
}

void fields(auto& io, Is<wan::Layout> auto& it) {
  io(it.slot_s, it.sites, it.circuits, it.routes);
}

}  // namespace graylink::service::wire

namespace graylink::wan {
namespace {

using service::Tables;

constexpr uint32_t kSchemaVersion = 1;
constexpr size_t kIdsAtOnce = 5000;  // a statement may have 256 KiB

struct StoredLayout {
  int64_t t = 0;
  double written = 0;
  std::string bytes;

  static void each(auto& it, auto&& visit) {
    visit("t", it.t);
    visit("written", it.written);
    visit("bytes", it.bytes);
  }
};

template <class T>
Tables::Row row_of(const T& item) {
  Tables::Row row;
  T::each(item, [&](const char*, const auto& value) { row.emplace_back(value); });
  return row;
}

template <class T>
void create(Tables& tables, const std::string& table) {
  std::vector<Tables::Column> columns;
  const T blank;
  T::each(blank, [&](const char* name, const auto& value) { columns.push_back({name, value}); });
  tables.create(table, columns, table == "wan_batches" || table == "wan_transfers" ? "id" : "t");
}

// Reads rows of a table, summing the columns in `summed` over those that are `left_out`.
template <class T>
std::vector<T> read(Tables& tables, const std::string& table, const std::string& condition,
                    const std::set<std::string_view>& summed = {},
                    const std::set<std::string_view>& left_out = {}) {
  std::vector<std::string> columns;
  std::vector<std::string> groups;
  const T blank;
  T::each(blank, [&](const char* name, const auto&) {
    const bool is_group = !summed.contains(name) && !left_out.contains(name);
    const char* form = summed.contains(name) ? "sum(`{}`)" : "min(`{}`)";
    columns.push_back(fmt::format(fmt::runtime(is_group ? "`{}`" : form), name));
    if (is_group) groups.push_back(columns.back());
  });
  std::string sql =
      fmt::format("{} FROM {} WHERE {}", fmt::join(columns, ", "), tables.name(table), condition);
  if (!summed.empty()) sql += fmt::format(" GROUP BY {}", fmt::join(groups, ", "));
  std::vector<T> items;
  tables.select(sql, row_of(blank), [&](Tables::Row& row) {
    auto cell = row.begin();
    T::each(items.emplace_back(),
            [&]<class V>(const char*, V& value) { value = std::move(std::get<V>(*cell++)); });
  });
  return items;
}

std::string within(Range range) {
  return fmt::format("t >= {} AND t < {}", range.since, range.until);
}

int64_t step_of(int64_t t, int64_t step_s) {
  return step_s == 0 ? 0 : t - t % step_s;
}

std::optional<Group> group_of(const Labels& labels, const Query& query) {
  Group group(query.keys.size());
  bool passes = true;
  Labels::each(labels, [&](const char* name, const std::string& value) {
    for (size_t i = 0; i < group.size(); ++i) {
      if (query.keys[i] == name) group[i] = value;
    }
    for (const auto& [key, wanted] : query.filters) passes &= key != name || value == wanted;
  });
  return passes ? std::optional(group) : std::nullopt;
}

std::optional<Layout> stored_layout(Tables& tables) {
  if (!tables.has("wan_layout")) return std::nullopt;
  const auto last = read<StoredLayout>(tables, "wan_layout", "1 ORDER BY written DESC LIMIT 1");
  if (last.empty()) return std::nullopt;
  return service::wire::decode<Layout>(kSchemaVersion, last[0].bytes,
                                       "upgrade graylink to use this WAN ledger");
}

}  // namespace

Ledger::Ledger(const service::StoreSettings& store, Layout layout)
    : tables_(open_tables(store, service::Access::write)), layout_(std::move(layout)) {
  const std::optional<Layout> before = stored_layout(*tables_);
  const std::string bytes = service::wire::encode(kSchemaVersion, layout_);
  if (before && service::wire::encode(kSchemaVersion, *before) == bytes) return;
  if (before && before->slot_s != layout_.slot_s) {
    throw Error("the ledger in --db has slots of {0} s; set `slot: {0}s`, or begin another",
                before->slot_s);
  }
  tables_->transact([&] {
    const Batch blank;
    Batch::each_list(blank, [&]<class T>(const std::string& list, const std::vector<T>&) {
      create<T>(*tables_, "wan_" + list);
    });
    create<Claim>(*tables_, "wan_batches");
    create<Action>(*tables_, "wan_actions");
    create<StoredLayout>(*tables_, "wan_layout");
    tables_->insert("wan_layout", std::array{row_of(StoredLayout{0, unix_now(), bytes})});
  });
}

Ledger::Ledger(const service::StoreSettings& store)
    : tables_(open_tables(store, service::Access::read)) {
  const std::optional<Layout> layout = stored_layout(*tables_);
  if (!layout)
    throw Error("--db has no WAN ledger; run `wan record` on it, or the hub with --sites");
  layout_ = *layout;
}

const Circuit& Ledger::circuit(const Link& link) const {
  return *std::ranges::find(layout_.circuits, link.circuit, &Circuit::name);
}

std::set<int64_t> Ledger::known(const std::string& table, const std::vector<int64_t>& ids) {
  std::set<int64_t> found;
  for (size_t first = 0; first < ids.size(); first += kIdsAtOnce) {
    const auto some = std::span(ids).subspan(first, std::min(kIdsAtOnce, ids.size() - first));
    tables_->select(
        fmt::format("id FROM {} WHERE id IN ({})", tables_->name(table), fmt::join(some, ",")),
        {int64_t{0}}, [&](Tables::Row& row) { found.insert(std::get<int64_t>(row[0])); });
  }
  return found;
}

// Where a failure leaves some tables written, the rest are kept, and written before anything else.
void Ledger::flush() {
  if (unwritten_.empty()) return;
  try {
    tables_->transact([&] {
      for (; !unwritten_.empty(); unwritten_.erase(unwritten_.begin())) {
        const auto& [table, rows] = unwritten_.front();
        if (!rows.empty()) tables_->insert(table, rows);
      }
    });
  } catch (...) {
    if (tables_->is_atomic()) unwritten_.clear();
    throw;
  }
}

void Ledger::add(std::span<const Batch> batches) {
  flush();
  std::vector<int64_t> batch_ids;
  std::vector<int64_t> transfer_ids;
  for (const Batch& batch : batches) {
    batch_ids.push_back(batch.id);
    for (const Transfer& transfer : batch.transfers) transfer_ids.push_back(transfer.id);
  }
  std::set<int64_t> old_batches = known("wan_batches", batch_ids);
  std::set<int64_t> old_transfers = known("wan_transfers", transfer_ids);

  std::map<std::string, std::vector<Tables::Row>> rows;  // so claims come before what yields
  std::vector<Tables::Row> receipts;
  for (const Batch& batch : batches) {
    if (!old_batches.insert(batch.id).second) continue;
    receipts.push_back(row_of(Claim{batch.t, batch.id}));
    Batch::each_list(batch, [&]<class T>(const std::string& list, const std::vector<T>& items) {
      for (const T& item : items) {
        if constexpr (std::same_as<T, Transfer>) {
          if (!old_transfers.insert(item.id).second) continue;
        }
        rows["wan_" + list].push_back(row_of(item));
      }
    });
  }
  for (auto& [table, some] : rows) unwritten_.emplace_back(table, std::move(some));
  unwritten_.emplace_back("wan_batches", std::move(receipts));
  flush();
}

void Ledger::add(const Action& action) {
  tables_->insert("wan_actions", std::array{row_of(action)});
}

void Ledger::prune(int64_t before) {
  const Batch blank;
  Batch::each_list(blank, [&](const std::string& list, const auto&) {
    // Rows that had yielded would count again if their claims went first.
    tables_->prune("wan_" + list, list == "claims" ? before - 86'400 : before);
  });
  tables_->prune("wan_batches", before);
}

std::string Ledger::counted(Range range) const {
  return fmt::format("{0} AND yields_to NOT IN (SELECT id FROM {1} WHERE {0})", within(range),
                     tables_->name("wan_claims"));
}

void Ledger::add_usage(const Query& query, Totals& totals) {
  std::vector<std::string> groups;
  Tables::Row shape{int64_t{0}, 0.0};
  for (const std::string& key : query.keys) {
    groups.push_back('`' + key + '`');
    shape.emplace_back(std::string());
  }
  if (query.step_s > 0) {
    groups.push_back(fmt::format("t - t % {}", query.step_s));
    shape.emplace_back(int64_t{0});
  }
  std::string condition = counted(query.range);
  for (const auto& [key, value] : query.filters) {
    condition += fmt::format(" AND `{}` = {}", key, tables_->literal(value));
  }
  const std::string sql =
      fmt::format("sum(bytes), sum(variance), {0} FROM {1} WHERE {2} GROUP BY {0}",
                  fmt::join(groups, ", "), tables_->name("wan_usage"), condition);
  tables_->select(sql, shape, [&](Tables::Row& row) {
    Group group;
    for (size_t i = 0; i < query.keys.size(); ++i)
      group.push_back(std::get<std::string>(row[2 + i]));
    totals[{query.step_s > 0 ? std::get<int64_t>(row.back()) : 0, group}] = {
        static_cast<double>(std::get<int64_t>(row[0])), std::get<double>(row[1])};
  });
}

void Ledger::add_services(const Query& query, Totals& totals) {
  const auto [since, until] = query.range;
  const int64_t slot_s = layout_.slot_s;
  const int64_t slack = slot_s + std::llround(kLogSlackS);
  const std::vector<Transfer> transfers = read<Transfer>(
      *tables_, "wan_transfers",
      fmt::format(
          "{} AND began < {}",
          within({since - slack, until + slack + std::llround(LogLines::kLongestTransferS)}),
          until + slack));
  Range touched = query.range;
  for (const Transfer& transfer : transfers) {
    touched = {std::min(touched.since, slot_of(transfer.began, slot_s)),
               std::max(touched.until, transfer.t + slot_s)};
    const std::optional<Group> group = group_of(transfer.labels, query);
    const int64_t last = std::min(until - 1, transfer.t);
    for (int64_t t = std::max(since, slot_of(transfer.began, slot_s)); group && t <= last;) {
      const int64_t step = step_of(t, query.step_s);
      const int64_t next = query.step_s == 0 ? until : std::min(until, step + query.step_s);
      totals[{step, *group}].bytes +=
          static_cast<double>(transfer.bytes) * share_between(transfer, t, next);
      t = next;
    }
  }

  std::vector<Usage> pending =
      read<Usage>(*tables_, "wan_pending", counted(touched), {"bytes", "variance"},
                  {"yields_to", "peer", "port", "outbound"});
  explain(pending, transfers, slot_s);
  for (const Usage& row : pending) {
    const std::optional<Group> group = group_of(row.labels, query);
    if (!group || row.bytes == 0 || row.t < since || row.t >= until) continue;
    Amount& amount = totals[{step_of(row.t, query.step_s), *group}];
    amount.bytes += static_cast<double>(row.bytes);
    amount.variance += row.variance;
  }
}

Totals Ledger::totals(const Query& query) {
  Totals totals;
  add_usage(query, totals);
  add_services(query, totals);
  std::erase_if(totals, [](const auto& it) { return it.second.bytes <= 0; });
  return totals;
}

Loads Ledger::loads(Range range, int64_t step_s) {
  std::map<std::pair<Link, int64_t>, double> payloads;
  for (const auto& [key, amount] : totals({range, {"from_site", "to_site"}, {}, layout_.slot_s})) {
    const auto route = layout_.routes.find({key.second[0], key.second[1]});
    if (route == layout_.routes.end()) continue;
    for (const Link& link : route->second) payloads[{link, key.first}] += amount.bytes;
  }
  Loads loads;
  const auto slot_s = static_cast<double>(layout_.slot_s);
  for (const Octets& row : read<Octets>(*tables_, "wan_octets", within(range),
                                        {"seconds", "octets"}, {"bits_per_second"})) {
    const auto it = std::ranges::find(layout_.circuits, row.circuit, &Circuit::name);
    if (it == layout_.circuits.end() || row.seconds <= 0) continue;
    const Link link{it->name, row.from_site, row.from_site == it->a ? it->b : it->a};
    Load& load = loads[link][step_of(row.t, step_s)];
    const double once = std::min(1.0, slot_s / row.seconds);  // if several have polled the switch
    load.seconds += once * row.seconds;
    load.octets += once * row.octets;
    load.bits_per_second = it->bits_per_second > 0 ? it->bits_per_second : row.bits_per_second;
    load.payload += payloads[{link, row.t}];
    load.reverse_payload += payloads[{link.reversed(), row.t}];
  }
  return loads;
}

std::vector<PathSample> Ledger::paths(Range range) {
  return read<PathSample>(*tables_, "wan_paths", within(range));
}

std::vector<Action> Ledger::actions(Range range) {
  return read<Action>(*tables_, "wan_actions", within(range) + " ORDER BY t");
}

std::vector<Usage> Ledger::peers(const std::string& program, Range range) {
  std::vector<Usage> all;
  for (const char* table : {"wan_usage", "wan_pending", "wan_nearby"}) {
    std::ranges::move(
        read<Usage>(*tables_, table, within(range) + " AND program = " + tables_->literal(program),
                    {"bytes", "variance"},
                    {"t", "yields_to", "user", "workflow", "host", "server", "mount", "file"}),
        std::back_inserter(all));
  }
  return all;
}

}  // namespace graylink::wan
