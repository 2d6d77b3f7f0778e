#include "service/store/sqlite_room.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <vector>

#include <sys/statvfs.h>

#include "base/log.hpp"
#include "core/util/text.hpp"
#include "service/store/store.hpp"

namespace graylink::service {
namespace {

constexpr double kMaxOfRoom = 0.8;
constexpr double kStep = 0.005;  // of the time that the rows span, in one transaction

struct Table {
  std::string name;
  std::string deletable = "1";
};

std::vector<Table> tables_of_history(const Sqlite& db) {
  std::vector<Table> tables{
      {"batches", fmt::format("kind != {}", static_cast<int>(Batch::Kind::lasting))},
      {"verdicts"},
      {"jobs"},
      {"periods"}};
  auto query = db.prepare(
      "SELECT name FROM sqlite_master WHERE type = 'table' AND name GLOB 'wan_*' "
      "AND name NOT IN ('wan_layout', 'wan_actions')");
  while (query.step()) tables.push_back({query.bytes(0)});
  return tables;
}

// Returns false if there is nothing to delete.
bool delete_oldest(const Sqlite& db, const std::vector<Table>& tables) {
  double oldest = HUGE_VAL;
  double newest = -HUGE_VAL;
  for (const auto& [name, deletable] : tables) {
    auto query = db.prepare(
        fmt::format("SELECT (SELECT min(t) FROM {0} WHERE {1}), (SELECT max(t) FROM {0} WHERE {1})",
                    name, deletable));
    if (!query.step() || query.is_null(0)) continue;
    oldest = std::min(oldest, query.number(0));
    newest = std::max(newest, query.number(1));
  }
  if (oldest >= newest) return false;
  const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
  const double until = oldest + kStep * (std::clamp(now.count(), oldest, newest) - oldest);
  db.transact([&] {
    db.prepare("DELETE FROM readings WHERE period IN (SELECT id FROM periods WHERE t <= ?)")
        .with(until)
        .step();
    for (const auto& [name, deletable] : tables) {
      db.prepare(fmt::format("DELETE FROM {} WHERE t <= ? AND {}", name, deletable))
          .with(until)
          .step();
    }
  });
  return true;
}

}  // namespace

void make_room(const Sqlite& db, const std::string& path, std::optional<int64_t> max_bytes) {
  const int64_t page = db.whole("PRAGMA page_size");
  const auto used = [&] {
    return page * (db.whole("PRAGMA page_count") - db.whole("PRAGMA freelist_count"));
  };
  int64_t most = max_bytes.value_or(INT64_MAX);
  if (struct statvfs disk{}; statvfs(path.c_str(), &disk) == 0 && disk.f_blocks > 0) {
    const double room = static_cast<double>(disk.f_bavail) * static_cast<double>(disk.f_frsize) +
                        static_cast<double>(page * db.whole("PRAGMA page_count"));
    most = std::min<int64_t>(most, std::llround(kMaxOfRoom * room));
  }
  // The empty tables take about this much, and to delete less would free nothing worth having.
  most = std::max<int64_t>(most, 1 << 20);
  if (used() <= most) return;

  const std::vector<Table> tables = tables_of_history(db);
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(1);
  const int64_t before = used();
  while (used() > most - most / 100 && std::chrono::steady_clock::now() < deadline &&
         delete_oldest(db, tables)) {
  }
  if (const int64_t freed = before - used(); freed > 0) {
    log::warn(
        "deleted the oldest {} of history, to keep {} within {}; give it more room to keep all "
        "of --db.retention",
        count_of(freed, "byte"), path, count_of(most, "byte"));
  }
}

}  // namespace graylink::service
