#include "service/wan/ledger.hpp"

#include <fmt/format.h>

#include "core/util/error.hpp"
#include "core/util/text.hpp"
#include "service/protocol/wire.hpp"
#include "service/wan/sql.hpp"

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
void create(Tables& tables, const std::string& table) {
  std::vector<Tables::Column> columns;
  const T blank;
  T::each(blank, [&](const char* name, const auto& value) { columns.push_back({name, value}); });
  tables.create(table, columns, table == "wan_batches" || table == "wan_transfers" ? "id" : "t");
}

// Gives `visit` the numbers as lists that fit in a statement.
void in_parts(std::span<const int64_t> numbers, const auto& visit) {
  for (size_t first = 0; first < numbers.size(); first += kIdsAtOnce) {
    const auto some = numbers.subspan(first, std::min(kIdsAtOnce, numbers.size() - first));
    visit(fmt::format("{}", fmt::join(some, ",")));
  }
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
  if (before && before->slot_s != layout_.slot_s) {
    throw Error("the ledger in --db has slots of {0} s; set `slot: {0}s`, or begin another",
                before->slot_s);
  }
  const Batch blank;
  Batch::each_list(blank, [&]<class T>(const std::string& list, const std::vector<T>&) {
    create<T>(*tables_, "wan_" + list);
  });
  create<Claim>(*tables_, "wan_batches");
  create<Action>(*tables_, "wan_actions");
  create<StoredLayout>(*tables_, "wan_layout");
  tables_->transact([&] {
    if (before && service::wire::encode(kSchemaVersion, *before) == bytes) return;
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
  in_parts(ids, [&](const std::string& list) {
    tables_->select(fmt::format("id FROM {} WHERE id IN ({})", tables_->name(table), list),
                    {int64_t{0}},
                    [&](Tables::Row& row) { found.insert(std::get<int64_t>(row[0])); });
  });
  return found;
}

// A line has another id once a line above it is removed, so the nth line that tells of one transfer
// is also known if the ledger has n such transfers.
std::vector<const Transfer*> Ledger::unknown_transfers(std::span<const Batch* const> batches) {
  std::vector<const Transfer*> transfers;
  std::vector<int64_t> ids;
  for (const Batch* batch : batches) {
    for (const Transfer& transfer : batch->transfers) {
      transfers.push_back(&transfer);
      ids.push_back(transfer.id);
    }
  }
  std::set<int64_t> old = known("wan_transfers", ids);
  std::erase_if(transfers, [&](const Transfer* it) { return !old.insert(it->id).second; });

  std::map<std::string, std::set<int64_t>> slots;  // by host
  for (const Transfer* it : transfers) {
    if (it->occurrence > 0) slots[it->labels.host].insert(it->t);
  }
  std::map<std::pair<std::string, int64_t>, int64_t> stored;  // by host and fingerprint
  for (const auto& [host, own] : slots) {
    in_parts(std::vector(own.begin(), own.end()), [&, &name = host](const std::string& list) {
      const std::string condition =
          fmt::format("t IN ({}) AND host = {}", list, tables_->literal(name));
      for (const Transfer& it : read<Transfer>(*tables_, "wan_transfers", condition)) {
        ++stored[{name, fingerprint(it)}];
      }
    });
  }
  std::erase_if(transfers, [&](const Transfer* it) {
    if (it->occurrence == 0) return false;
    int64_t& count = stored[{it->labels.host, fingerprint(*it)}];
    const bool is_known = count >= it->occurrence;
    count += is_known ? 0 : 1;
    return is_known;
  });
  return transfers;
}

void Ledger::add(std::span<const Batch> batches) {
  if (batches.empty()) return;
  tables_->transact([&] {
    std::vector<int64_t> ids;
    for (const Batch& batch : batches) ids.push_back(batch.id);
    std::set<int64_t> old = known("wan_batches", ids);
    std::vector<const Batch*> fresh;
    std::map<std::string, std::vector<Tables::Row>> rows;  // so claims come before what yields
    for (const Batch& batch : batches) {
      if (!old.insert(batch.id).second) continue;
      fresh.push_back(&batch);
      rows["wan_batches"].push_back(row_of(Claim{batch.t, batch.id}));
      Batch::each_list(batch, [&]<class T>(const std::string& list, const std::vector<T>& items) {
        if constexpr (!std::same_as<T, Transfer>) {
          for (const T& item : items) rows["wan_" + list].push_back(row_of(item));
        }
      });
    }
    for (const Transfer* it : unknown_transfers(fresh))
      rows["wan_transfers"].push_back(row_of(*it));
    for (const auto& [table, some] : rows) tables_->insert(table, some);
  });
}

// A write that is tried again adds it once.
void Ledger::add(const Action& action) {
  tables_->transact([&] {
    const Tables::Row row = row_of(action);
    const auto is_it = [&](const Action& other) { return row_of(other) == row; };
    if (std::ranges::none_of(actions({action.t, action.t + 1}), is_it)) {
      tables_->insert("wan_actions", std::array{row});
    }
  });
}

void Ledger::prune(int64_t before) {
  const Batch blank;
  Batch::each_list(blank, [&](const std::string& list, const auto&) {
    // Rows that had yielded would count again if their claims went first.
    tables_->prune("wan_" + list, list == "claims" ? before - 86'400 : before);
  });
  tables_->prune("wan_batches", before);
}

std::optional<int64_t> Ledger::last_metered(Range range) {
  const auto last =
      read<Octets>(*tables_, "wan_octets", within(range) + " ORDER BY t DESC LIMIT 1");
  return last.empty() ? std::nullopt : std::optional(last.front().t);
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
