#pragma once

#include <array>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "service/store/store.hpp"

namespace graylink::service {

// Plain tables that only grow, beside a hub's own, in the SQL that SQLite and ClickHouse share.
// Each has a column `t` of Unix seconds. One connection, for one thread at a time. Every method may
// throw StorageDown or Error.
class Tables {
 public:
  using Value = std::variant<int64_t, double, std::string>;
  using Row = std::vector<Value>;

  struct Column {
    std::string name;
    Value type;
  };

  virtual ~Tables() = default;

  // Unless it is there. `key` is the column by which rows are looked up, if not by `t`.
  virtual void create(const std::string& table, std::span<const Column> columns,
                      const std::string& key) = 0;
  virtual bool has(const std::string& table) = 0;
  // Only within transact(). The first column is `t`.
  virtual void insert(const std::string& table, std::span<const Row> rows) = 0;

  // `shape` has the types of the answer's columns.
  virtual void select(const std::string& rest, Row shape,
                      const std::function<void(Row&)>& visit) = 0;

  // The inserts of `work` are all made once, or none is. After a failure it may be either, which
  // the next `work` can see.
  virtual void transact(const std::function<void()>& work) = 0;

  // Deletes what is from before this time, or some of it.
  virtual void prune(const std::string& table, int64_t t) = 0;

  // The connection, if it is SQLite's.
  virtual const Sqlite* sqlite() const { return nullptr; }

  // For use in statements.
  virtual std::string name(const std::string& table) const = 0;
  virtual std::string literal(const std::string& text) const = 0;
};

// "`name` TYPE, ...", where `types` has the name of each of a Value's.
std::string declared(std::span<const Tables::Column> columns,
                     const std::array<const char*, 3>& types);

enum class Access { read, write };
std::unique_ptr<Tables> open_clickhouse_tables(const StoreSettings& settings, Access access);

std::unique_ptr<Tables> open_tables(const StoreSettings& settings, Access access);

}  // namespace graylink::service
