#include "service/store/tables.hpp"

#include <array>
#include <filesystem>

#include <absl/strings/escaping.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/os_error.hpp"
#include "core/util/error.hpp"

namespace graylink::service {
namespace {

class SqliteTables final : public Tables {
 public:
  SqliteTables(const std::string& path, Access access) : db_(path, path) {
    if (access == Access::write) {
      set_up_sqlite(db_);
      make_private(path);
    }
    db_.run("PRAGMA busy_timeout = 10000");
  }

  void create(const std::string& table, std::span<const Column> columns,
              const std::string& key) override {
    db_.run(fmt::format("CREATE TABLE IF NOT EXISTS {} ({})", table,
                        declared(columns, {"INTEGER", "REAL", "TEXT"})));
    for (const std::string& column : {std::string("t"), key}) {
      db_.run(fmt::format("CREATE INDEX IF NOT EXISTS {0}_by_{1} ON {0} ({1})", table, column));
    }
  }

  bool has(const std::string& table) override {
    return db_.whole("SELECT count(*) FROM sqlite_master WHERE name = " + literal(table)) > 0;
  }

  void insert(const std::string& table, std::span<const Row> rows) override {
    std::string marks = "?";
    for (size_t i = 1; i < rows.front().size(); ++i) marks += ", ?";
    Sqlite::Statement statement =
        db_.prepare(fmt::format("INSERT INTO {} VALUES ({})", table, marks));
    for (const Row& row : rows) {
      statement.with();
      for (int index = 0; const Value& value : row) {
        std::visit([&](const auto& it) { statement.set(++index, it); }, value);
      }
      statement.step();
    }
  }

  void select(const std::string& rest, Row shape, const std::function<void(Row&)>& visit) override {
    for (Sqlite::Statement query = db_.prepare("SELECT " + rest); query.step(); visit(shape)) {
      for (int column = 0; Value & value : shape) {
        if (auto* whole = std::get_if<int64_t>(&value)) *whole = query.whole(column);
        if (auto* number = std::get_if<double>(&value)) *number = query.number(column);
        if (auto* text = std::get_if<std::string>(&value)) *text = query.bytes(column);
        ++column;
      }
    }
  }

  void transact(const std::function<void()>& work) override { db_.transact(work); }

  // A little at a time, so that the hub's other writer never waits long.
  void prune(const std::string& table, int64_t t) override {
    db_.run(fmt::format(
        "DELETE FROM {0} WHERE rowid IN (SELECT rowid FROM {0} WHERE t < {1} LIMIT 50000)", table,
        t));
  }

  const Sqlite* sqlite() const override { return &db_; }
  std::string name(const std::string& table) const override { return table; }
  std::string literal(const std::string& text) const override {
    return fmt::format("CAST(x'{}' AS TEXT)", absl::BytesToHexString(text));
  }

 private:
  Sqlite db_;
};

}  // namespace

std::string declared(std::span<const Tables::Column> columns,
                     const std::array<const char*, 3>& types) {
  std::string text;
  for (const auto& [name, type] : columns) {
    text += fmt::format("{}`{}` {}", text.empty() ? "" : ", ", name, types.at(type.index()));
  }
  return text;
}

std::unique_ptr<Tables> open_tables(const StoreSettings& settings, Access access) {
  const std::string& place = settings.place;
  if (place.find("://") != std::string::npos) return open_clickhouse_tables(settings, access);
  if (place.empty() || place == ":memory:") {
    throw Error("the WAN's ledger needs somewhere to last; give --db a file or a ClickHouse URL");
  }
  if (access == Access::read && faccessat(AT_FDCWD, place.c_str(), R_OK, AT_EACCESS) != 0) {
    throw OsError(errno, "read " + place, "give --db the file of `wan record` or of the hub");
  }
  if (access == Access::write && !std::filesystem::exists(place)) make_private(place);
  return std::make_unique<SqliteTables>(place, access);
}

}  // namespace graylink::service
