// ClickHouse has no transactions, so a commit is first written whole, as one row of a journal. Its
// inserts follow, and then the row goes. Whoever finds a row there finishes its commit.
#include <map>

#include "base/entropy.hpp"
#include "service/store/clickhouse.hpp"
#include "service/store/tables.hpp"

namespace graylink::service {
namespace {

using namespace std::chrono_literals;

constexpr int64_t kPartitionS = int64_t{7} * 86'400;
constexpr const char* kJournal = "journal_v1";
constexpr const char* kCommitColumn = "commit_id";  // 0 in the rows of the first release

struct Commit {
  int64_t id = 0;
  std::vector<Insert> inserts;

  std::string encoded() const {
    RowWriter bytes;
    for (const Insert& it : inserts) bytes.add(it.table, it.rows, it.token, it.match);
    return bytes.bytes();
  }

  static Commit decoded(int64_t id, std::string bytes) {
    Commit commit{id};
    for (RowReader reader(std::move(bytes)); reader.more();) {
      commit.inserts.push_back({reader.text(), reader.text(), reader.text(), reader.text()});
    }
    return commit;
  }
};

class ClickHouseTables final : public Tables {
 public:
  ClickHouseTables(const StoreSettings& settings, Access access)
      : db_(settings.place, settings.authority, access == Access::write ? 30s : 300s),
        writer_(settings.writer) {
    if (access == Access::read) return;
    db_.prepare_to_write();
    db_.run(
        fmt::format("CREATE TABLE IF NOT EXISTS {} (id Int64, writer String, inserts String) "
                    "ENGINE = MergeTree() PARTITION BY id ORDER BY id",
                    name(kJournal)));
    db_.make_durable(kJournal);
  }

  void create(const std::string& table, std::span<const Column> columns,
              const std::string& key) override {
    db_.run(
        fmt::format("CREATE TABLE IF NOT EXISTS {} ({}, {} Int64) ENGINE = MergeTree() "
                    "PARTITION BY intDiv(t, {}) ORDER BY {}",
                    name(table), declared(columns, {"Int64", "Float64", "String"}), kCommitColumn,
                    kPartitionS, key));
    if (!db_.has_column(table, kCommitColumn)) {
      db_.run(fmt::format("ALTER TABLE {} ADD COLUMN {} Int64", name(table), kCommitColumn));
    }
    db_.make_durable(table);
  }

  bool has(const std::string& table) override {
    return db_.run("EXISTS TABLE " + name(table)).starts_with('1');
  }

  // One insert for each partition, since a server refuses one that touches over a hundred.
  void insert(const std::string& table, std::span<const Row> rows) override {
    std::map<int64_t, RowWriter> partitions;
    for (const Row& row : rows) {
      RowWriter& writer = partitions[std::get<int64_t>(row.front()) / kPartitionS];
      for (const Value& value : row) std::visit([&](const auto& it) { writer.add(it); }, value);
      writer.add(open_.id);
    }
    for (const auto& [partition, writer] : partitions) {
      open_.inserts.push_back(
          {table, writer.bytes(), fmt::format("{}-{}", open_.id, partition),
           fmt::format("t >= {} AND t < {} AND {} = {}", partition * kPartitionS,
                       (partition + 1) * kPartitionS, kCommitColumn, open_.id)});
    }
  }

  void select(const std::string& rest, Row shape, const std::function<void(Row&)>& visit) override {
    for (RowReader reader = db_.select(rest); reader.more(); visit(shape)) {
      for (Value& value : shape) {
        if (auto* whole = std::get_if<int64_t>(&value)) *whole = reader.get<int64_t>();
        if (auto* number = std::get_if<double>(&value)) *number = reader.get<double>();
        if (auto* text = std::get_if<std::string>(&value)) *text = reader.text();
      }
    }
  }

  void transact(const std::function<void()>& work) override {
    finish_earlier();
    open_ = {.id = static_cast<int64_t>(entropy() >> 2) + 1};
    work();
    if (open_.inserts.empty()) return;
    const Commit& commit = unfinished_.emplace(std::move(open_));
    db_.insert(journal_entry(commit));
    for (const Insert& insert : commit.inserts) db_.insert(insert);
    forget(commit.id);
    unfinished_.reset();
  }

  void prune(const std::string& table, int64_t t) override {
    RowReader old = db_.select(fmt::format("DISTINCT intDiv(t, {}) FROM {} WHERE t < {}",
                                           kPartitionS, name(table), t - t % kPartitionS));
    while (old.more()) {
      db_.run(fmt::format("ALTER TABLE {} DROP PARTITION {}", name(table), old.get<int64_t>()));
    }
  }

  std::string name(const std::string& table) const override { return db_.table(table); }

  std::string literal(const std::string& text) const override { return ClickHouse::literal(text); }

 private:
  Insert journal_entry(const Commit& commit) const {
    RowWriter row;
    row.add(commit.id, writer_, commit.encoded());
    return {kJournal, row.bytes(), std::to_string(commit.id), fmt::format("id = {}", commit.id)};
  }

  void forget(int64_t id) {
    db_.run(fmt::format("ALTER TABLE {} DROP PARTITION {}", name(kJournal), id));
  }

  // A commit whose entry may still be on its way is finished too, and never given up.
  void finish_earlier() {
    if (unfinished_) db_.insert_unless_written(journal_entry(*unfinished_));
    unfinished_.reset();
    RowReader entries = db_.select(
        fmt::format("id, inserts FROM {} WHERE writer = {}", name(kJournal), literal(writer_)));
    while (entries.more()) {
      const auto id = entries.get<int64_t>();
      for (const Insert& insert : Commit::decoded(id, entries.text()).inserts) {
        db_.insert_unless_written(insert);
      }
      forget(id);
    }
  }

  ClickHouse db_;
  std::string writer_;
  Commit open_;
  std::optional<Commit> unfinished_;
};

}  // namespace

std::unique_ptr<Tables> open_clickhouse_tables(const StoreSettings& settings, Access access) {
  return std::make_unique<ClickHouseTables>(settings, access);
}

}  // namespace graylink::service
