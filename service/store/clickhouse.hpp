#pragma once

#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#include "service/http/http.hpp"
#include "service/store/sqlite.hpp"

// ClickHouse through its HTTP interface, in SQL that both 18.16 and current releases accept. Rows
// go both ways as RowBinary, so no name from a user is ever part of a statement but as hex.
namespace graylink::service {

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

// Rows for one partition of a table, which a server writes whole or not at all.
struct Insert {
  std::string table;
  std::string rows;
  std::string token;  // the same each time that it is sent
  std::string match;  // an SQL condition that some of these rows meet, and no others
};

// A connection to one database. It throws StorageDown for what may pass, and Error for the rest.
class ClickHouse {
 public:
  ClickHouse(const std::string& url, const std::string& authority, std::chrono::seconds timeout);

  // Creates the database if need be, and sees that an insert is answered once it is written.
  void prepare_to_write();

  std::string run(const std::string& sql);
  RowReader select(const std::string& rest);
  void insert(std::string_view name, std::string_view rows, const std::string& token = "");
  void insert(const Insert& it) { insert(it.table, it.rows, it.token); }
  // For an insert that may have been written already. Its `match` finds one that has been, and
  // where the server takes tokens, its token stops one that is still on its way.
  void insert_unless_written(const Insert& it);

  // Has a table sync each insert and remember the tokens of the latest, where the server can.
  void make_durable(const std::string& name);
  bool has_column(const std::string& name, const std::string& column);

  std::string table(std::string_view name) const;
  std::string origin() const { return url_.origin(); }
  static std::string literal(const std::string& text);

 private:
  std::string post(const std::string& target, std::string_view body);

  Url url_;
  std::string database_;
  std::string target_ = "/?";
  bool takes_tokens_ = false;
  std::vector<std::pair<std::string, int>> table_settings_;  // those that the server has
  HttpClient client_;
};

}  // namespace graylink::service
