#include <algorithm>
#include <bit>
#include <cmath>
#include <deque>
#include <map>
#include <thread>

#include "base/entropy.hpp"
#include "core/util/error.hpp"
#include "core/util/text.hpp"
#include "service/store/clickhouse.hpp"
#include "service/store/store.hpp"

namespace graylink::service {
namespace {

using namespace std::chrono_literals;

constexpr std::string_view kClickHouseSchemaVersion = "1";

// Each insert makes a part, and a server refuses more once it is behind in merging them.
constexpr auto kMinInsertGap = 50ms;
constexpr double kSlicesKept = 16;

// `slice` is an uptime by which the row had been written. Retention drops whole slices.
constexpr std::array<std::pair<const char*, const char*>, 5> kTables{{
    {"batches", "kind UInt8, key String, body String) ENGINE = MergeTree() ORDER BY key"},
    {"findings",
     "id UInt64, event String, suspect String, symptom String, cause String, json String) "
     "ENGINE = MergeTree() ORDER BY t"},
    {"verdicts", "json String) ENGINE = MergeTree() ORDER BY t"},
    {"jobs", "key String, names String, json String) ENGINE = MergeTree() ORDER BY t"},
    {"link_history",
     "link String, seconds Float32, packets Float32, lost Float32, delay_us Nullable(Float32)) "
     "ENGINE = MergeTree() ORDER BY (link, t)"},
}};

class ClickHouseStore final : public Store {
 public:
  explicit ClickHouseStore(StoreSettings settings)
      : settings_(std::move(settings)), db_(settings_.place, settings_.authority, 10s) {}

  void set_up() {
    db_.prepare_to_write();
    db_.run("CREATE TABLE IF NOT EXISTS " + db_.table("state") +
            " (name String, version UInt64, value String) "
            "ENGINE = ReplacingMergeTree(version) ORDER BY name");
    const std::optional<std::string> found = state("schema");
    if (found && found != kClickHouseSchemaVersion) {
      throw Error(
          "{}: its schema is version {} and this release reads version {}; upgrade graylink",
          db_.origin(), quote(*found), kClickHouseSchemaVersion);
    }
    version_ = db_.select("max(version) FROM " + db_.table("state")).get<uint64_t>();
    db_.make_durable("state");
    for (const auto& [name, rest] : kTables) {
      if (!found || name == std::string_view("jobs")) {  // which a database of any age gains
        db_.run(fmt::format(
            "CREATE TABLE IF NOT EXISTS {} (slice UInt32, uptime Float64, t Float64, {} "
            "PARTITION BY slice",
            db_.table(name), rest));
      }
      db_.make_durable(name);
    }
    Changes first{.state = {{"schema", std::string(kClickHouseSchemaVersion)}}};
    if (!found) write(first);
  }

  std::unique_ptr<Store> reader() const override {
    return std::make_unique<ClickHouseStore>(settings_);
  }

  void write(Changes& changes) override {
    std::this_thread::sleep_until(last_write_ + kMinInsertGap);
    last_write_ = std::chrono::steady_clock::now();
    // A batch whose insert fails is its sender's to repeat, so after a lost reply it is retried
    // here and now.
    for (const Insert& insert :
         inserts("batches", changes.batches, [&](RowWriter& rows, const Batch& it) {
           stamp(rows, it.at).add(static_cast<uint8_t>(it.kind), it.key, it.gzipped);
         })) {
      try {
        db_.insert(insert);
      } catch (const StorageDown&) {
        db_.insert_unless_written(insert);
      }
    }
    changes.batches.clear();
    if (changes.empty()) return;

    for (; !unconfirmed_.empty(); unconfirmed_.pop_front()) {
      db_.insert_unless_written(unconfirmed_.front());
    }
    RowWriter state;
    for (const auto& [name, value] : changes.state) state.add(name, ++version_, value);
    if (!changes.state.empty()) db_.insert("state", state.bytes());
    changes.state.clear();
    write_rows("findings", changes.findings, [&](RowWriter& rows, const FindingRow& it) {
      stamp(rows, it.at).add(it.id, it.event, it.suspect, it.symptom, it.cause, it.json);
    });
    write_rows("verdicts", changes.verdicts,
               [&](RowWriter& rows, const StoredVerdict& it) { stamp(rows, it.at).add(it.json); });
    write_rows("jobs", changes.jobs, [&](RowWriter& rows, const JobRow& it) {
      stamp(rows, it.at).add(it.key, it.names, it.json);
    });
    write_rows("link_history", changes.periods, [&](RowWriter& rows, const LinkPeriod& period) {
      for (const auto& [link, seconds, it] : period.rows) {
        stamp(rows, period.at).add(link, seconds, it.packets, it.lost, !it.timed);
        if (it.timed) rows.add(it.delay_us);
      }
    });
  }

  std::optional<double> time_at(double uptime) override {
    RowReader rows =
        db_.select(fmt::format("t FROM {} WHERE uptime <= {:.17e} ORDER BY uptime DESC LIMIT 1",
                               db_.table("verdicts"), uptime));
    return rows.more() ? std::optional(rows.get<double>()) : std::nullopt;
  }

  void prune(double uptime) override {
    if (uptime < next_prune_) return;
    for (const auto& [name, rest] : kTables) {
      RowReader old = db_.select(fmt::format("DISTINCT slice FROM {} WHERE slice < {}",
                                             db_.table(name), static_cast<uint32_t>(uptime)));
      while (old.more()) {
        db_.run(
            fmt::format("ALTER TABLE {} DROP PARTITION {}", db_.table(name), old.get<uint32_t>()));
      }
    }
    next_prune_ = uptime + slice_seconds() / 2;
  }

  std::optional<std::string> state(const std::string& name) override {
    RowReader rows =
        db_.select(fmt::format("value FROM {} WHERE name = {} ORDER BY version DESC LIMIT 1",
                               db_.table("state"), ClickHouse::literal(name)));
    return rows.more() ? std::optional(rows.text()) : std::nullopt;
  }

  double latest_batch_uptime() override {
    RowReader rows = db_.select("max(uptime) FROM " + db_.table("batches"));
    return rows.more() ? rows.get<double>() : 0;
  }

  std::set<std::string> known_keys(std::span<const std::string> keys) override {
    constexpr size_t kKeysAtOnce = 256;  // a statement may have 256 KiB
    std::set<std::string> known;
    for (size_t first = 0; first < keys.size(); first += kKeysAtOnce) {
      std::string list;
      for (const auto& key : keys.subspan(first, std::min(kKeysAtOnce, keys.size() - first))) {
        list += (list.empty() ? "" : ", ") + ClickHouse::literal(key);
      }
      RowReader rows =
          db_.select(fmt::format("key FROM {} WHERE key IN ({})", db_.table("batches"), list));
      while (rows.more()) known.insert(rows.text());
    }
    return known;
  }

  BatchList batches(const BatchQuery& wanted) override {
    std::string kinds = "255";
    for (const Batch::Kind kind : wanted.kinds)
      kinds += fmt::format(", {}", static_cast<int>(kind));
    const auto from = [&](double uptime) {
      return fmt::format(
          "FROM {} WHERE slice >= {:.0f} AND uptime >= {:.17e} AND t >= {:.17e} AND t <= {:.17e} "
          "AND kind IN ({})",
          db_.table("batches"), std::floor(std::max(uptime, 0.0)), uptime, wanted.since,
          wanted.until, kinds);
    };
    // The sizes come first, so that no more than is wanted is ever sent.
    BatchList list;
    double oldest = BatchQuery::kAny;
    RowReader sizes = db_.select("uptime, toUInt64(length(body)) " + from(wanted.from_uptime) +
                                 " ORDER BY uptime DESC");
    for (size_t bytes = 0; list.complete && sizes.more();) {
      const auto uptime = sizes.get<double>();
      list.complete = (bytes += sizes.get<uint64_t>()) <= wanted.most_bytes;
      if (list.complete) oldest = uptime;
    }
    if (oldest == BatchQuery::kAny) return list;

    // An insert that timed out can land after it has been sent again.
    std::set<std::string> keys;
    RowReader rows =
        db_.select("uptime, t, kind, key, body " + from(oldest - 1e-7) + " ORDER BY uptime");
    while (rows.more()) {
      Batch batch{{rows.get<double>(), rows.get<double>()},
                  static_cast<Batch::Kind>(rows.get<uint8_t>()),
                  rows.text(),
                  rows.text()};
      if (batch.key.empty() || keys.insert(batch.key).second) {
        list.batches.push_back(std::move(batch));
      }
    }
    return list;
  }

  std::optional<StoredVerdict> verdict_between(double since, double until) override {
    RowReader rows = db_.select(fmt::format(
        "uptime, t, json FROM {} WHERE t >= {:.17e} AND t <= {:.17e} ORDER BY t DESC LIMIT 1",
        db_.table("verdicts"), since, until));
    if (!rows.more()) return std::nullopt;
    return StoredVerdict{{rows.get<double>(), rows.get<double>()}, rows.text()};
  }

  std::vector<std::string> jobs_named(const std::string& name) override {
    RowReader rows = db_.select(fmt::format(
        "json FROM {} WHERE position(names, {}) > 0 ORDER BY uptime DESC LIMIT 1 BY key LIMIT {}",
        db_.table("jobs"), ClickHouse::literal('\n' + name + '\n'), kMaxJobsRead));
    std::vector<std::string> jobs;
    while (rows.more()) jobs.push_back(rows.text());
    return jobs;
  }

  std::vector<std::pair<double, LinkRow>> link_history(const std::string& link,
                                                       double since) override {
    RowReader rows = db_.select(fmt::format(
        "t, seconds, packets, lost, delay_us FROM {} WHERE link = {} AND t >= {:.17e} ORDER BY t",
        db_.table("link_history"), ClickHouse::literal(link), since));
    std::vector<std::pair<double, LinkRow>> history;
    while (rows.more()) {
      const auto t = rows.get<double>();
      LinkRow row{"", rows.get<float>(), {rows.get<float>(), rows.get<float>()}};
      row.reading.timed = rows.get<uint8_t>() == 0;
      if (row.reading.timed) row.reading.delay_us = rows.get<float>();
      history.emplace_back(t, std::move(row));
    }
    return history;
  }

 private:
  double slice_seconds() const { return std::ceil(settings_.retention_s / kSlicesKept); }

  uint32_t slice_of(const Stamp& at) const {
    return static_cast<uint32_t>(std::ceil(at.uptime / slice_seconds()) * slice_seconds());
  }

  RowWriter& stamp(RowWriter& rows, const Stamp& at) const {
    rows.add(slice_of(at), at.uptime, at.t);
    return rows;
  }

  // No two writes to a table share an uptime. Its bits are compared, as its digits might round.
  std::vector<Insert> inserts(const std::string& table, const auto& items, const auto& add) const {
    std::map<uint32_t, std::pair<RowWriter, double>> slices;
    for (const auto& item : items) {
      auto& [rows, uptime] = slices[slice_of(item.at)];
      add(rows, item);
      uptime = item.at.uptime;
    }
    std::vector<Insert> all;
    all.reserve(slices.size());
    for (const auto& [slice, it] : slices) {
      const auto bits = std::bit_cast<std::array<char, sizeof(double)>>(it.second);
      all.push_back({table, it.first.bytes(), std::to_string(entropy()),
                     fmt::format("slice = {} AND uptime = reinterpretAsFloat64({})", slice,
                                 ClickHouse::literal({bits.begin(), bits.end()}))});
    }
    return all;
  }

  void write_rows(const std::string& table, auto& items, const auto& add) {
    std::ranges::move(inserts(table, items, add), std::back_inserter(unconfirmed_));
    items.clear();
    for (; !unconfirmed_.empty(); unconfirmed_.pop_front()) db_.insert(unconfirmed_.front());
  }

  StoreSettings settings_;
  ClickHouse db_;
  std::deque<Insert> unconfirmed_;  // taken out of a write that failed
  uint64_t version_ = 0;
  double next_prune_ = 1;
  std::chrono::steady_clock::time_point last_write_;
};

}  // namespace

std::unique_ptr<Store> open_clickhouse(const StoreSettings& settings) {
  auto store = std::make_unique<ClickHouseStore>(settings);
  store->set_up();
  return store;
}

}  // namespace graylink::service
