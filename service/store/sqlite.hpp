#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

struct sqlite3;       // NOLINT(readability-identifier-naming): SQLite's name
struct sqlite3_stmt;  // NOLINT(readability-identifier-naming): likewise

namespace graylink::service {

// Storage cannot be used just now, as when a disk is full or a server is down.
class StorageDown : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Creates the file if need be, and takes it and SQLite's files beside it from other users' sight.
void make_private(const std::string& path);

// A connection to an SQLite file. It throws StorageDown for what may pass, and Error for the rest.
class Sqlite {
 public:
  struct Blob {
    std::string_view bytes;
  };

  class Statement {
   public:
    // Starts it anew with these parameters, which are copied.
    Statement& with(const auto&... values) {
      reset();
      [[maybe_unused]] int index = 0;
      (bind(++index, values), ...);
      return *this;
    }

    // Sets one parameter, from 1, for a statement whose number of them is not fixed.
    void set(int index, const auto& value) { bind(index, value); }

    // Moves to the next row. Returns false if there is none.
    bool step();

    int64_t whole(int column) const;
    double number(int column) const;
    std::string bytes(int column) const;
    bool is_null(int column) const;

   private:
    friend Sqlite;
    Statement(const Sqlite& database, std::string_view sql);

    void reset();
    void bind(int index, int64_t value);
    void bind(int index, double value);
    void bind(int index, std::optional<double> value);
    void bind(int index, std::string_view text);
    void bind(int index, Blob blob);

    const Sqlite* database_;
    std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> statement_;
  };

  // `name` is for messages. The path "" is a file that has no name, and goes with the process.
  Sqlite(const std::string& path, std::string name, bool is_uri = false);

  Statement prepare(std::string_view sql) const { return {*this, sql}; }
  void run(const std::string& sql) const;
  int64_t whole(std::string_view sql) const;

  // Does all of `work`, or none of it.
  void transact(const auto& work) const {
    run("BEGIN IMMEDIATE");
    try {
      work();
      run("COMMIT");
    } catch (...) {
      roll_back();
      throw;
    }
  }

  // Gives an empty file this schema, and refuses one that is not of this kind and version.
  void require_schema(int32_t application, int version, const std::string& schema) const;

 private:
  void check(int result) const;
  void roll_back() const;

  std::string name_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> connection_;
};

}  // namespace graylink::service
