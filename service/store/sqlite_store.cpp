#include <algorithm>
#include <unordered_map>

#include <fcntl.h>
#include <sys/file.h>

#include "base/entropy.hpp"
#include "base/fd.hpp"
#include "base/os_error.hpp"
#include "core/util/error.hpp"
#include "service/http/gzip.hpp"
#include "service/store/sqlite_room.hpp"
#include "service/store/store.hpp"

namespace graylink::service {
namespace {

constexpr int32_t kApplication = 0x474C'4842;  // "GLHB"
constexpr int kSchemaVersion = 1;

// Readings are ordered by period, so that writing one appends to the file and does not touch a page
// for every link. One link's history then takes a seek for each period.
constexpr const char* kSchema = R"(
CREATE TABLE state (name TEXT PRIMARY KEY, value BLOB NOT NULL);
CREATE TABLE batches (uptime REAL NOT NULL, t REAL NOT NULL, kind INTEGER NOT NULL,
                      key TEXT NOT NULL, body BLOB NOT NULL);
CREATE INDEX batches_by_uptime ON batches (uptime, t, kind);
CREATE UNIQUE INDEX batches_by_key ON batches (key) WHERE key != '';
CREATE TABLE findings (uptime REAL NOT NULL, t REAL NOT NULL, id INTEGER NOT NULL,
                       event TEXT NOT NULL, suspect TEXT NOT NULL, symptom TEXT NOT NULL,
                       cause TEXT NOT NULL, json TEXT NOT NULL);
CREATE INDEX findings_by_uptime ON findings (uptime);
CREATE TABLE verdicts (uptime REAL NOT NULL, t REAL NOT NULL, json BLOB NOT NULL);
CREATE INDEX verdicts_by_uptime ON verdicts (uptime);
CREATE INDEX verdicts_by_time ON verdicts (t);
CREATE TABLE links (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE);
CREATE TABLE periods (id INTEGER PRIMARY KEY, uptime REAL NOT NULL, t REAL NOT NULL);
CREATE INDEX periods_by_time ON periods (t);
CREATE TABLE readings (period INTEGER NOT NULL, link INTEGER NOT NULL, seconds REAL NOT NULL,
                       packets REAL NOT NULL, lost REAL NOT NULL, delay_us REAL,
                       PRIMARY KEY (period, link)) WITHOUT ROWID;
CREATE VIEW link_history AS
  SELECT t, name AS link, seconds, packets, lost, delay_us
  FROM links CROSS JOIN periods CROSS JOIN readings ON period = periods.id AND link = links.id)";

// A file of any age gains this table, and every release ignores tables that it does not know.
constexpr const char* kJobsSchema = R"(
CREATE TABLE IF NOT EXISTS jobs (uptime REAL NOT NULL, t REAL NOT NULL, key TEXT NOT NULL UNIQUE,
                                 names TEXT NOT NULL, json BLOB NOT NULL);
CREATE INDEX IF NOT EXISTS jobs_by_uptime ON jobs (uptime, names))";

// Two hubs on one file would each count the other's batches as seen.
Fd lock(const std::string& path) {
  Fd fd(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (!fd) throw OsError(errno, "open " + path, "give --db a file that this user may write");
  if (flock(fd.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    throw Error("{}: another hub is using it; stop that one, or give --db another file", path);
  }
  return fd;
}

class SqliteStore final : public Store {
 public:
  SqliteStore(std::string path, bool is_uri, Fd lock, std::optional<int64_t> max_bytes = {})
      : path_(std::move(path)),
        is_uri_(is_uri),
        max_bytes_(max_bytes),
        lock_(std::move(lock)),
        db_(path_, is_uri ? ":memory:" : path_, is_uri) {}

  void set_up() const { set_up_sqlite(db_); }

  std::unique_ptr<Store> reader() const override {
    return std::make_unique<SqliteStore>(path_, is_uri_, Fd());
  }

  void write(Changes& changes) override {
    try {
      db_.transact([&] {
        insert(changes);
        for (const LinkPeriod& period : changes.periods) insert(period);
      });
    } catch (...) {
      link_ids_.clear();  // some may have been rolled back
      throw;
    }
    changes = {};
  }

  // A little at a time, so that no batch waits long behind it.
  void prune(double uptime) override {
    db_.transact([&] {
      for (const char* table : {"batches", "findings", "verdicts", "jobs"}) {
        db_.prepare(fmt::format("DELETE FROM {0} WHERE rowid IN "
                                "(SELECT rowid FROM {0} WHERE uptime < ? LIMIT 50000)",
                                table))
            .with(uptime)
            .step();
      }
      auto last = db_.prepare(
          "SELECT max(id) FROM (SELECT id, uptime FROM periods ORDER BY id LIMIT 16) "
          "WHERE uptime < ?");
      const int64_t id = last.with(uptime).step() ? last.whole(0) : 0;
      db_.prepare("DELETE FROM readings WHERE period <= ?").with(id).step();
      db_.prepare("DELETE FROM periods WHERE id <= ?").with(id).step();
    });
  }

  void keep_within_size() override {
    if (!is_uri_) make_room(db_, path_, max_bytes_);
  }

  std::optional<double> time_at(double uptime) override {
    auto query =
        db_.prepare("SELECT t FROM verdicts WHERE uptime <= ? ORDER BY uptime DESC LIMIT 1");
    return query.with(uptime).step() ? std::optional(query.number(0)) : std::nullopt;
  }

  std::optional<std::string> state(const std::string& name) override {
    auto query = db_.prepare("SELECT value FROM state WHERE name = ?");
    return query.with(name).step() ? std::optional(query.bytes(0)) : std::nullopt;
  }

  double latest_batch_uptime() override {
    auto query = db_.prepare("SELECT max(uptime) FROM batches");
    return query.step() ? query.number(0) : 0;
  }

  std::set<std::string> known_keys(std::span<const std::string> keys) override {
    std::set<std::string> known;
    auto query = db_.prepare("SELECT 1 FROM batches WHERE key = ? AND key != ''");
    for (const std::string& key : keys) {
      if (query.with(key).step()) known.insert(key);
    }
    return known;
  }

  BatchList batches(const BatchQuery& wanted) override {
    int64_t kinds = 0;
    for (const Batch::Kind kind : wanted.kinds) kinds |= 1 << static_cast<int>(kind);
    auto query = db_.prepare(
        "SELECT uptime, t, kind, body FROM batches "
        "WHERE uptime >= ? AND t BETWEEN ? AND ? AND (1 << kind) & ? ORDER BY uptime DESC");
    query.with(wanted.from_uptime, wanted.since, wanted.until, kinds);
    BatchList list;
    for (size_t bytes = 0; list.complete && query.step();) {
      Batch batch{.at = {query.number(0), query.number(1)},
                  .kind = static_cast<Batch::Kind>(query.whole(2)),
                  .gzipped = query.bytes(3)};
      list.complete = (bytes += batch.gzipped.size()) <= wanted.most_bytes;
      if (list.complete) list.batches.push_back(std::move(batch));
    }
    std::ranges::reverse(list.batches);
    return list;
  }

  std::optional<StoredVerdict> verdict_between(double since, double until) override {
    auto query = db_.prepare(
        "SELECT uptime, t, json FROM verdicts WHERE t BETWEEN ? AND ? ORDER BY t DESC LIMIT 1");
    if (!query.with(since, until).step()) return std::nullopt;
    return {{{query.number(0), query.number(1)}, gunzip(query.bytes(2), SIZE_MAX).value_or("")}};
  }

  std::vector<std::string> jobs_named(const std::string& name) override {
    auto query =
        db_.prepare("SELECT json FROM jobs WHERE instr(names, ?) ORDER BY uptime DESC LIMIT ?");
    const std::string wanted = '\n' + name + '\n';
    std::vector<std::string> jobs;
    for (query.with(wanted, int64_t{kMaxJobsRead}); query.step();)
      jobs.push_back(gunzip(query.bytes(0), SIZE_MAX).value_or(""));
    return jobs;
  }

  std::vector<std::pair<double, LinkRow>> link_history(const std::string& link,
                                                       double since) override {
    auto query = db_.prepare(
        "SELECT t, seconds, packets, lost, delay_us FROM link_history "
        "WHERE link = ? AND t >= ? ORDER BY t");
    const auto number = [&](int column) { return static_cast<float>(query.number(column)); };
    std::vector<std::pair<double, LinkRow>> rows;
    for (query.with(link, since); query.step();) {
      rows.emplace_back(
          query.number(0),
          LinkRow{"", number(1), {number(2), number(3), number(4), !query.is_null(4)}});
    }
    return rows;
  }

 private:
  void insert(const Changes& changes) {
    auto batch = db_.prepare("INSERT INTO batches VALUES (?, ?, ?, ?, ?)");
    for (const auto& [at, kind, key, body] : changes.batches) {
      batch.with(at.uptime, at.t, static_cast<int64_t>(kind), key, Sqlite::Blob{body}).step();
    }
    for (const auto& [name, value] : changes.state) {
      db_.prepare("REPLACE INTO state VALUES (?, ?)").with(name, Sqlite::Blob{value}).step();
    }
    for (const FindingRow& row : changes.findings) {
      db_.prepare("INSERT INTO findings VALUES (?, ?, ?, ?, ?, ?, ?, ?)")
          .with(row.at.uptime, row.at.t, static_cast<int64_t>(row.id), row.event, row.suspect,
                row.symptom, row.cause, row.json)
          .step();
    }
    for (const auto& [at, key, names, json] : changes.jobs) {
      db_.prepare("REPLACE INTO jobs VALUES (?, ?, ?, ?, ?)")
          .with(at.uptime, at.t, key, names, Sqlite::Blob{gzip(json)})
          .step();
    }
    for (const auto& [at, json] : changes.verdicts) {
      db_.prepare("INSERT INTO verdicts VALUES (?, ?, ?)")
          .with(at.uptime, at.t, Sqlite::Blob{gzip(json)})
          .step();
    }
  }

  void insert(const LinkPeriod& period) {
    db_.prepare("INSERT INTO periods (uptime, t) VALUES (?, ?)")
        .with(period.at.uptime, period.at.t)
        .step();
    const int64_t id = db_.whole("SELECT last_insert_rowid()");
    auto name = db_.prepare(
        "INSERT INTO links (name) VALUES (?) ON CONFLICT DO UPDATE SET id = id RETURNING id");
    auto reading = db_.prepare("REPLACE INTO readings VALUES (?, ?, ?, ?, ?, ?)");
    for (const auto& [link, seconds, it] : period.rows) {
      int64_t& link_id = link_ids_[link];
      if (link_id == 0) {
        for (name.with(link); name.step();) link_id = name.whole(0);
      }
      const std::optional<double> delay = it.timed ? std::optional(it.delay_us) : std::nullopt;
      reading.with(id, link_id, double{seconds}, double{it.packets}, double{it.lost}, delay).step();
    }
  }

  std::string path_;
  bool is_uri_;
  std::optional<int64_t> max_bytes_;
  Fd lock_;  // closing any descriptor of the file drops SQLite's own locks, so this goes last
  Sqlite db_;
  std::unordered_map<std::string, int64_t> link_ids_;
};

}  // namespace

void set_up_sqlite(const Sqlite& db) {
  db.require_schema(kApplication, kSchemaVersion, kSchema);
  db.run(kJobsSchema);
  db.run(
      "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; "
      "PRAGMA journal_size_limit = 67108864");
}

std::unique_ptr<Store> open_sqlite(const StoreSettings& settings) {
  const std::string& path = settings.place;
  auto store =
      path == ":memory:"
          ? std::make_unique<SqliteStore>(fmt::format("file:/{}?vfs=memdb", entropy()), true, Fd())
          : std::make_unique<SqliteStore>(path, false, lock(path), settings.max_bytes);
  store->set_up();
  if (path != ":memory:") make_private(path);  // only once it is known to be a hub's
  return store;
}

}  // namespace graylink::service
