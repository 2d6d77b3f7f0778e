#include "service/agent/spool.hpp"

#include <utility>

#include "base/log.hpp"

namespace graylink::service {
namespace {

constexpr int32_t kApplication = 0x474C'5350;  // "GLSP"
constexpr int kSchemaVersion = 1;
constexpr uint64_t kPageBytes = 4096;

constexpr const char* kSchema =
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
  const Sqlite& db = db_.emplace(path, path.empty() ? "the temporary spool" : path);
  db.run(fmt::format(
      "PRAGMA page_size = {}; PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = TRUNCATE; "
      "PRAGMA cache_size = 64; PRAGMA secure_delete = OFF",
      kPageBytes));
  db.require_schema(kApplication, kSchemaVersion, kSchema);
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

void Spool::push(const Entry& entry) {
  // Each batch may leave most of a page unused, and the tables need a few.
  const auto has_room = [&](const Sqlite& db) {
    const uint64_t used = db.whole("PRAGMA page_count") - db.whole("PRAGMA freelist_count");
    return (used + 4) * kPageBytes + entry.body.size() * 101 / 100 <= most_bytes_;
  };
  const bool pushed = attempt([&](const Sqlite& db) {
    while (!has_room(db) && entry.body.size() < most_bytes_) {
      const std::optional<Entry> first = oldest();
      if (!first) break;
      remove(first->id);
      ++dropped_;
    }
    db.prepare("INSERT INTO batches (key, t, body) VALUES (?, ?, ?)")
        .with(entry.key, entry.t, Sqlite::Blob{entry.body})
        .step();
    bytes_ += entry.body.size();
  });
  if (!pushed) ++dropped_;
}

std::optional<Spool::Entry> Spool::oldest() {
  std::optional<Entry> entry;
  if (bytes_ == 0) return entry;
  attempt([&](const Sqlite& db) {
    auto query =
        db.prepare("SELECT id, key, t, body FROM batches WHERE id > ? ORDER BY id LIMIT 1");
    if (query.with(removed_).step()) {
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
