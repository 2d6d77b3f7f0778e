#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "core/report/verdict.hpp"
#include "service/store/sqlite.hpp"

// What a hub keeps. docs/hub.md describes the tables.
namespace graylink::service {

// Queries use Unix time, which can step. Order and expiry go by `uptime`, which cannot:
// the seconds for which a hub has run on this database.
struct Stamp {
  double uptime = 0;
  double t = 0;
};

// Observation lines, as they were posted.
struct Batch {
  enum class Kind : uint8_t {
    current,
    lasting,  // also current, and has a topology or a NIC, which hold until they are replaced
    history,  // it is about the past, and never counts towards the current verdict
  };

  Stamp at;
  Kind kind = Kind::current;
  std::string key;  // its Idempotency-Key, or empty
  std::string gzipped;
};

struct StoredVerdict {
  Stamp at;
  std::string json;
};

struct FindingRow {
  Stamp at;
  uint64_t id = 0;
  std::string event;  // "opened" or "closed"
  std::string suspect;
  std::string symptom;
  std::string cause;
  std::string json;
};

// A job as the hub last knew it. A later row with the same key replaces it.
struct JobRow {
  Stamp at;
  std::string key;
  std::string names;  // each between two newlines
  std::string json;
};

struct LinkRow {
  std::string link;
  float seconds = 0;  // that it covers, up to its period's end
  LinkReading reading;
};

struct LinkPeriod {
  Stamp at;
  std::vector<LinkRow> rows;
};

struct Changes {
  std::vector<Batch> batches;
  std::map<std::string, std::string> state;
  std::vector<FindingRow> findings;
  std::vector<StoredVerdict> verdicts;
  std::vector<LinkPeriod> periods;
  std::vector<JobRow> jobs;

  bool empty() const {
    return batches.empty() && state.empty() && findings.empty() && verdicts.empty() &&
           periods.empty() && jobs.empty();
  }
};

struct BatchQuery {
  static constexpr double kAny = 1e18;

  double from_uptime = -kAny;
  double since = -kAny;  // Unix seconds
  double until = kAny;
  std::set<Batch::Kind> kinds{Batch::Kind::current, Batch::Kind::lasting, Batch::Kind::history};
  size_t most_bytes = size_t{64} << 20;
};

struct BatchList {
  std::vector<Batch> batches;  // oldest first
  bool complete = true;        // otherwise the oldest were left out
};

// One connection, for one thread at a time. Every method may throw StorageDown or Error.
class Store {
 public:
  virtual ~Store() = default;

  // Another connection to the same data. It must not outlive this one.
  virtual std::unique_ptr<Store> reader() const = 0;

  // Takes out of `changes` what has become durable, which is all of it unless this throws. It may
  // then also have taken rows that it will write first the next time.
  virtual void write(Changes& changes) = 0;

  // Deletes what is from before this uptime, or some of it.
  virtual void prune(double uptime) = 0;
  // Deletes some of the oldest history, the WAN's too, if the store is running out of room.
  virtual void keep_within_size() {}

  // The calendar's time at this uptime or a little before, if a verdict of then is still kept.
  virtual std::optional<double> time_at(double uptime) = 0;

  virtual std::optional<std::string> state(const std::string& name) = 0;
  virtual double latest_batch_uptime() = 0;
  virtual std::set<std::string> known_keys(std::span<const std::string> keys) = 0;
  virtual BatchList batches(const BatchQuery& query) = 0;
  virtual std::optional<StoredVerdict> verdict_between(double since, double until) = 0;  // the last
  // The JSON of the latest jobs that have this name, the newest first.
  static constexpr int kMaxJobsRead = 100;
  virtual std::vector<std::string> jobs_named(const std::string& name) = 0;
  virtual std::vector<std::pair<double, LinkRow>> link_history(const std::string& link,
                                                               double since) = 0;
};

struct StoreSettings {
  std::string place;  // a file, ":memory:", or a ClickHouse server's URL
  double retention_s = 14 * 86'400;
  std::string authority;             // for https
  std::optional<int64_t> max_bytes;  // of a file
  std::string writer = "hub";        // tells apart those who write to one ledger
};

// Makes an empty file a hub's, and refuses one that is something else.
void set_up_sqlite(const Sqlite& db);

std::unique_ptr<Store> open_sqlite(const StoreSettings& settings);
std::unique_ptr<Store> open_clickhouse(const StoreSettings& settings);

inline std::unique_ptr<Store> open_store(const StoreSettings& settings) {
  return settings.place.find("://") != std::string::npos ? open_clickhouse(settings)
                                                         : open_sqlite(settings);
}

}  // namespace graylink::service
