#include "service/wan/ledger.hpp"

#include <fmt/format.h>

#include "core/util/error.hpp"
#include "core/util/text.hpp"
#include "service/protocol/stored.hpp"
#include "service/wan/sql.hpp"

namespace graylink::wan {
namespace {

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

std::string encode_layout(const Layout& layout) {
  pb::WanLayout out;
  out.set_slot_s(layout.slot_s);
  for (const std::string& site : layout.sites) out.add_sites(site);
  for (const Circuit& circuit : layout.circuits) {
    pb::WanLayout::Circuit& item = *out.add_circuits();
    item.set_name(circuit.name);
    item.set_a(circuit.a);
    item.set_b(circuit.b);
    item.set_bits_per_second(circuit.bits_per_second);
    item.set_mtu(circuit.mtu);
    item.set_header_bytes(circuit.header_bytes);
  }
  for (const auto& [sites, links] : layout.routes) {
    pb::WanLayout::Route& route = *out.add_routes();
    route.set_from_site(sites.first);
    route.set_to_site(sites.second);
    for (const Link& link : links) {
      pb::WanLayout::Link& item = *route.add_links();
      item.set_circuit(link.circuit);
      item.set_from_site(link.from_site);
      item.set_to_site(link.to_site);
    }
  }
  return service::codec::serialize(service::kStoredVersion, out);
}

Layout decode_layout(std::string_view bytes) {
  service::codec::Owned<pb::WanLayout> in;
  service::parse_stored(bytes, "upgrade graylink to use this WAN ledger", in);
  service::codec::require(in->slot_s() > 0, "the WAN ledger has no length of slot");
  Layout layout{.slot_s = in->slot_s(), .sites = {in->sites().begin(), in->sites().end()}};
  for (const pb::WanLayout::Circuit& it : in->circuits()) {
    layout.circuits.push_back({it.name(), it.a(), it.b(),
                               service::codec::finite(it.bits_per_second()), it.mtu(),
                               it.header_bytes()});
  }
  for (const pb::WanLayout::Route& route : in->routes()) {
    std::vector<Link>& links = layout.routes[{route.from_site(), route.to_site()}];
    for (const pb::WanLayout::Link& it : route.links())
      links.push_back({it.circuit(), it.from_site(), it.to_site()});
  }
  return layout;
}

std::optional<Layout> stored_layout(Tables& tables) {
  if (!tables.has("wan_layout")) return std::nullopt;
  const auto last = read<StoredLayout>(tables, "wan_layout", "1 ORDER BY written DESC LIMIT 1");
  if (last.empty()) return std::nullopt;
  return decode_layout(last[0].bytes);
}

}  // namespace

Ledger::Ledger(const service::StoreSettings& store, Layout layout)
    : tables_(open_tables(store, service::Access::write)), layout_(std::move(layout)) {
  const std::optional<Layout> before = stored_layout(*tables_);
  const std::string bytes = encode_layout(layout_);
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
    if (before && encode_layout(*before) == bytes) return;
    tables_->insert("wan_layout", std::array{row_of(StoredLayout{0, unix_now(), bytes})});
  });
  if (const service::Sqlite* db = tables_->sqlite()) Rollups::create(*db, layout_.slot_s);
  open_rollups();
}

Ledger::Ledger(const service::StoreSettings& store)
    : tables_(open_tables(store, service::Access::read)) {
  const std::optional<Layout> layout = stored_layout(*tables_);
  if (!layout)
    throw Error("--db has no WAN ledger; run `wan record` on it, or the hub with --sites");
  layout_ = *layout;
  open_rollups();
}

void Ledger::open_rollups() {
  const service::Sqlite* db = tables_->sqlite();
  if (db != nullptr && Rollups::exist(*db))
    rollups_.emplace(*db, layout_.slot_s, std::bind_front(&Ledger::add_sockets, this));
}

Range Ledger::open_slots() const {
  const int64_t until = reported_until(unix_now());
  return {until - 2 * layout_.slot_s, until + 4 * layout_.slot_s};
}

int64_t Ledger::reported_until(double now) const {
  return slot_of(now - std::max(1.5, static_cast<double>(layout_.slot_s) / 2), layout_.slot_s);
}

bool Ledger::roll_up(Range kept_open) {
  return rollups_ && rollups_->refresh(kept_open);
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

// A line has another id once a line above it is removed, so the nth line that logs one transfer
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

std::optional<int64_t> Ledger::last_polled(Range range) {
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
