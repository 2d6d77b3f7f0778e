// ClickHouse through its HTTP interface, in SQL that both 18.16 and current releases accept. Rows
// go both ways as RowBinary, so no name from a user is ever part of a statement but as hex.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <thread>

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>

#include "core/error.hpp"
#include "core/text.hpp"
#include "service/http.hpp"
#include "service/store/store.hpp"

namespace graylink::service {
namespace {

using namespace std::chrono_literals;

constexpr std::string_view kSchemaVersion = "1";

// Each insert makes a part, and a server refuses more once it is behind in merging them.
constexpr auto kLeastInsertGap = 50ms;
constexpr double kSlicesKept = 16;

// `slice` is an uptime by which the row had been written. Retention drops whole slices.
constexpr std::array<std::pair<const char*, const char*>, 4> kTables{{
    {"batches", "kind UInt8, key String, body String) ENGINE = MergeTree() ORDER BY key"},
    {"findings",
     "id UInt64, event String, suspect String, symptom String, cause String, json String) "
     "ENGINE = MergeTree() ORDER BY t"},
    {"verdicts", "json String) ENGINE = MergeTree() ORDER BY t"},
    {"link_history",
     "link String, seconds Float32, packets Float32, lost Float32, delay_us Nullable(Float32)) "
     "ENGINE = MergeTree() ORDER BY (link, t)"},
}};

class RowWriter {
 public:
  void add(const auto&... values) { (put(values), ...); }
  const std::string& bytes() const { return bytes_; }

 private:
  template <class T>
    requires std::is_arithmetic_v<T>
  void put(T value) {
    bytes_.append(reinterpret_cast<const char*>(&value), sizeof(value));
  }

  void put(std::string_view text) {
    size_t rest = text.size();
    for (; rest >= 0x80; rest >>= 7) put(static_cast<uint8_t>(rest | 0x80));
    put(static_cast<uint8_t>(rest));
    bytes_ += text;
  }

  std::string bytes_;
};

class RowReader {
 public:
  explicit RowReader(std::string bytes) : bytes_(std::move(bytes)) {}

  bool more() const { return read_ < bytes_.size(); }

  template <class T>
  T get() {
    T value{};
    std::memcpy(&value, take(sizeof(value)).data(), sizeof(value));
    return value;
  }

  std::string text() {
    size_t size = 0;
    for (unsigned shift = 0, byte = 0x80; byte >= 0x80 && shift < 64; shift += 7) {
      byte = get<uint8_t>();
      size |= size_t{byte & 0x7F} << shift;
    }
    return std::string(take(size));
  }

 private:
  std::string_view take(size_t count) {
    if (count > bytes_.size() - read_) throw StorageDown("ClickHouse's answer is cut off");
    read_ += count;
    return std::string_view(bytes_).substr(read_ - count, count);
  }

  std::string bytes_;
  size_t read_ = 0;
};

std::string literal(const std::string& text) {
  return fmt::format("unhex('{}')", absl::BytesToHexString(text));
}

std::string database_in(const Url& url) {
  std::string name(header_in(parse_query(url.query), "database"));
  if (name.empty() && url.path.size() > 1) name = url.path.substr(1, url.path.find('/', 1) - 1);
  if (name.empty()) return "graylink";
  if (!std::ranges::all_of(name, [](char c) { return absl::ascii_isalnum(c) || c == '_'; })) {
    throw Error("--db names the database {}; use letters, digits and underscores", quote(name));
  }
  return name;
}

class ClickHouseStore final : public Store {
 public:
  explicit ClickHouseStore(StoreSettings settings)
      : settings_(std::move(settings)),
        url_(parse_url(settings_.place, "--db")),
        database_(database_in(url_)),
        client_(url_, {.tls = {.authority = settings_.authority}, .timeout = 10s}) {
    for (const auto& [name, value] : parse_query(url_.query)) {
      if (name != "database") target_ += url_escaped(name) + "=" + url_escaped(value) + "&";
    }
  }

  // A user who may not create the database can still use one that exists.
  void set_up() {
    if (!select("name FROM system.databases WHERE name = " + literal(database_)).more()) {
      run(fmt::format("CREATE DATABASE IF NOT EXISTS `{}`", database_));
    }
    run("CREATE TABLE IF NOT EXISTS " + table("state") +
        " (name String, version UInt64, value String) "
        "ENGINE = ReplacingMergeTree(version) ORDER BY name");
    const std::optional<std::string> found = state("schema");
    if (found && found != kSchemaVersion) {
      throw Error(
          "{}: its schema is version {} and this release reads version {}; upgrade graylink",
          url_.origin(), quote(*found), kSchemaVersion);
    }
    version_ = select("max(version) FROM " + table("state")).get<uint64_t>();
    if (found) return;
    for (const auto& [name, rest] : kTables) {
      run(
          fmt::format("CREATE TABLE IF NOT EXISTS {} (slice UInt32, uptime Float64, t Float64, {} "
                      "PARTITION BY slice",
                      table(name), rest));
    }
    Changes first{.state = {{"schema", std::string(kSchemaVersion)}}};
    write(first);
  }

  std::unique_ptr<Store> reader() const override {
    return std::make_unique<ClickHouseStore>(settings_);
  }

  void write(Changes& changes) override {
    std::this_thread::sleep_until(last_write_ + kLeastInsertGap);
    last_write_ = std::chrono::steady_clock::now();
    insert("batches", changes.batches, [&](RowWriter& rows, const Batch& it) {
      stamp(rows, it.at).add(static_cast<uint8_t>(it.kind), it.key, it.gzipped);
    });
    insert("state", changes.state,
           [&](RowWriter& rows, const auto& it) { rows.add(it.first, ++version_, it.second); });
    insert("findings", changes.findings, [&](RowWriter& rows, const FindingRow& it) {
      stamp(rows, it.at).add(it.id, it.event, it.suspect, it.symptom, it.cause, it.json);
    });
    insert("verdicts", changes.verdicts,
           [&](RowWriter& rows, const StoredVerdict& it) { stamp(rows, it.at).add(it.json); });
    insert("link_history", changes.periods, [&](RowWriter& rows, const LinkPeriod& period) {
      for (const auto& [link, seconds, it] : period.rows) {
        stamp(rows, period.at).add(link, seconds, it.packets, it.lost, !it.timed);
        if (it.timed) rows.add(it.delay_us);
      }
    });
  }

  void prune(double uptime) override {
    if (uptime < next_prune_) return;
    for (const auto& [name, rest] : kTables) {
      RowReader old = select(fmt::format("DISTINCT slice FROM {} WHERE slice < {}", table(name),
                                         static_cast<uint32_t>(uptime)));
      while (old.more()) {
        run(fmt::format("ALTER TABLE {} DROP PARTITION {}", table(name), old.get<uint32_t>()));
      }
    }
    next_prune_ = uptime + slice_seconds() / 2;
  }

  std::optional<std::string> state(const std::string& name) override {
    RowReader rows =
        select(fmt::format("value FROM {} WHERE name = {} ORDER BY version DESC LIMIT 1",
                           table("state"), literal(name)));
    return rows.more() ? std::optional(rows.text()) : std::nullopt;
  }

  double latest_batch_uptime() override {
    RowReader rows = select("max(uptime) FROM " + table("batches"));
    return rows.more() ? rows.get<double>() : 0;
  }

  std::set<std::string> known_keys(std::span<const std::string> keys) override {
    constexpr size_t kKeysAtOnce = 256;  // a statement may have 256 KiB
    std::set<std::string> known;
    for (size_t first = 0; first < keys.size(); first += kKeysAtOnce) {
      std::string list;
      for (const auto& key : keys.subspan(first, std::min(kKeysAtOnce, keys.size() - first))) {
        list += (list.empty() ? "" : ", ") + literal(key);
      }
      RowReader rows = select(fmt::format("key FROM {} WHERE key IN ({})", table("batches"), list));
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
          table("batches"), std::floor(std::max(uptime, 0.0)), uptime, wanted.since, wanted.until,
          kinds);
    };
    // The sizes come first, so that no more than is wanted is ever sent.
    BatchList list;
    double oldest = BatchQuery::kAny;
    RowReader sizes = select("uptime, toUInt64(length(body)) " + from(wanted.from_uptime) +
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
        select("uptime, t, kind, key, body " + from(oldest - 1e-7) + " ORDER BY uptime");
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
    RowReader rows = select(fmt::format(
        "uptime, t, json FROM {} WHERE t >= {:.17e} AND t <= {:.17e} ORDER BY t DESC LIMIT 1",
        table("verdicts"), since, until));
    if (!rows.more()) return std::nullopt;
    return StoredVerdict{{rows.get<double>(), rows.get<double>()}, rows.text()};
  }

  std::vector<std::pair<double, LinkRow>> link_history(const std::string& link,
                                                       double since) override {
    RowReader rows = select(fmt::format(
        "t, seconds, packets, lost, delay_us FROM {} WHERE link = {} AND t >= {:.17e} ORDER BY t",
        table("link_history"), literal(link), since));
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
  std::string table(std::string_view name) const { return fmt::format("`{}`.{}", database_, name); }
  double slice_seconds() const { return std::ceil(settings_.retention_s / kSlicesKept); }

  RowWriter& stamp(RowWriter& rows, const Stamp& at) const {
    const double slice = std::ceil(at.uptime / slice_seconds()) * slice_seconds();
    rows.add(static_cast<uint32_t>(slice), at.uptime, at.t);
    return rows;
  }

  std::string post(const std::string& target, std::string_view body) {
    HttpResponse response;
    try {
      response = client_.post(target, body);
    } catch (const ConnectionError& error) {
      throw StorageDown(
          fmt::format("{}: {}; check that ClickHouse is running, and that this is "
                      "its HTTP port",
                      url_.origin(), error.what()));
    }
    if (response.status == 200) return std::move(response.body);
    const std::string reason = fmt::format(
        "{} answered {}: {}", url_.origin(), response.status,
        printable(response.body.substr(0, std::min<size_t>(300, response.body.find('\n')))));
    if (response.status == 401 || response.status == 403) {
      throw Error("{}; give --db a user and a password that may write", reason);
    }
    throw StorageDown(reason + "; read the server's log");
  }

  // Without waiting for the end, a failure could come in the middle of an answer that began well.
  std::string run(const std::string& sql) { return post(target_ + "wait_end_of_query=1", sql); }

  RowReader select(const std::string& rest) {
    return RowReader(run("SELECT " + rest + " FORMAT RowBinary"));
  }

  void insert(std::string_view name, auto& items, const auto& add) {
    if (items.empty()) return;
    RowWriter rows;
    for (const auto& item : items) add(rows, item);
    post(target_ + "query=" + url_escaped("INSERT INTO " + table(name) + " FORMAT RowBinary"),
         rows.bytes());
    items.clear();
  }

  StoreSettings settings_;
  Url url_;
  std::string database_;
  std::string target_ = "/?";
  HttpClient client_;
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
