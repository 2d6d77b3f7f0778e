#include "service/store/spool.hpp"

#include <bit>
#include <filesystem>
#include <utility>

#include "base/log.hpp"

namespace graylink::service {
namespace {

constexpr int32_t kSpoolApplication = 0x474C'5350;  // "GLSP"
constexpr int kSpoolVersion = 1;
constexpr uint64_t kPageBytes = 4096;
constexpr uint64_t kEmptyPages = 3;

constexpr const char* kSpoolSchema =
    "CREATE TABLE batches (id INTEGER PRIMARY KEY AUTOINCREMENT, key TEXT NOT NULL, "
    "t REAL NOT NULL, body BLOB NOT NULL)";

}  // namespace

Spool::Spool(const std::string& path, uint64_t most_bytes) : most_bytes_(most_bytes) {
  try {
    if (!path.empty()) open(path);
  } catch (const std::runtime_error& error) {
    log::warn("the spool will not outlive this process: {}", error.what());
    db_.reset();
  }
}

// The exclusive lock keeps a second agent out, and the journal open once privileges are gone.
void Spool::open(const std::string& path) {
  if (!path.empty() && !std::filesystem::exists(path)) make_private(path);
  const Sqlite& db = db_.emplace(path, path.empty() ? "the temporary spool" : path);
  db.run(fmt::format(
      "PRAGMA page_size = {}; PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = TRUNCATE; "
      "PRAGMA cache_size = 64; PRAGMA secure_delete = ON",
      kPageBytes));
  db.require_schema(kSpoolApplication, kSpoolVersion, kSpoolSchema);
  if (!path.empty()) make_private(path);
  // The first release left what it had delivered in the free pages.
  if (db.whole("PRAGMA freelist_count") > 0 && db.whole("SELECT count(*) FROM batches") == 0) {
    db.run("PRAGMA temp_store = MEMORY; VACUUM");
  }
  db.run(
      fmt::format("PRAGMA max_page_count = {}; BEGIN EXCLUSIVE; COMMIT", most_bytes_ / kPageBytes));
  bytes_ = db.whole("SELECT total(length(body)) FROM batches");
}

bool Spool::attempt(const auto& work) {
  try {
    if (!db_) open("");
    if (db_) work(*db_);
    return true;
  } catch (const std::runtime_error& error) {
    if (!std::exchange(warned_, true)) log::warn("cannot spool: {}", error.what());
    return false;
  }
}

Spool::Outcome Spool::push_if_room(const Entry& entry) {
  Outcome outcome = Outcome::failed;
  attempt([&](const Sqlite& db) {
    // Each batch may leave most of a page unused, and the tables need a few.
    const uint64_t used = db.whole("PRAGMA page_count") - db.whole("PRAGMA freelist_count");
    const uint64_t needed = 4 * kPageBytes + entry.body.size() * 101 / 100;
    if (used * kPageBytes + needed > most_bytes_) {
      if (kEmptyPages * kPageBytes + needed <= most_bytes_) outcome = Outcome::full;
      return;
    }
    db.prepare("INSERT INTO batches (key, t, body) VALUES (?, ?, ?)")
        .with(entry.key, entry.t, Sqlite::Blob{entry.body})
        .step();
    bytes_ += entry.body.size();
    outcome = Outcome::stored;
  });
  return outcome;
}

void Spool::push(const Entry& entry) {
  for (Outcome outcome{}; (outcome = push_if_room(entry)) != Outcome::stored;) {
    const std::optional<Entry> first = outcome == Outcome::full ? oldest() : std::nullopt;
    if (!first) {
      count_drop();
      return;
    }
    drop(first->id);
  }
}

void Spool::count_drop() {
  if (std::has_single_bit(++dropped_)) {
    log::warn(
        "the spool has dropped a batch, which makes {}; mend the hub, or raise --spool.max-bytes",
        dropped_);
  }
}

void Spool::drop(int64_t id) {
  remove(id);
  count_drop();
}

std::vector<std::pair<int64_t, std::string>> Spool::keys() {
  std::vector<std::pair<int64_t, std::string>> all;
  attempt([&](const Sqlite& db) {
    auto query = db.prepare("SELECT id, key FROM batches WHERE id > ? ORDER BY id");
    for (query.with(removed_); query.step();) all.emplace_back(query.whole(0), query.bytes(1));
  });
  return all;
}

bool Spool::replace(std::span<const int64_t> ids, const Entry& entry) {
  return attempt([&](const Sqlite& db) {
    db.transact([&] {
      for (const int64_t id : ids) db.prepare("DELETE FROM batches WHERE id = ?").with(id).step();
      db.prepare("INSERT INTO batches VALUES (?, ?, ?, ?)")
          .with(ids.front(), entry.key, entry.t, Sqlite::Blob{entry.body})
          .step();
    });
    bytes_ = db.whole("SELECT total(length(body)) FROM batches");
  });
}

std::optional<Spool::Entry> Spool::oldest(int64_t after) {
  std::optional<Entry> entry;
  if (bytes_ == 0) return entry;
  attempt([&](const Sqlite& db) {
    auto query =
        db.prepare("SELECT id, key, t, body FROM batches WHERE id > ? ORDER BY id LIMIT 1");
    if (query.with(std::max(removed_, after)).step()) {
      entry = {query.whole(0), query.bytes(1), query.number(2), query.bytes(3)};
    }
  });
  return entry;
}

void Spool::remove(int64_t id) {
  removed_ = id;
  attempt([&](const Sqlite& db) {
    {
      auto size = db.prepare("SELECT length(body) FROM batches WHERE id = ?");
      if (size.with(id).step()) bytes_ -= std::min<uint64_t>(bytes_, size.whole(0));
    }
    db.prepare("DELETE FROM batches WHERE id <= ?").with(id).step();
  });
}

}  // namespace graylink::service
