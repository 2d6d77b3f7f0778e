#pragma once

#include <optional>
#include <string>

#include "service/store/sqlite.hpp"

namespace graylink::service {

// Batches that wait for the hub, in an SQLite file of bounded size. When it is full the oldest go.
// Trouble with the file costs batches, which are counted, and is never thrown.
class Spool {
 public:
  struct Entry {
    int64_t id = 0;
    std::string key;
    double t = 0;  // Unix seconds
    std::string body;
  };

  // With no path, or one that cannot be used, it is a file that goes with the process.
  Spool(const std::string& path, uint64_t most_bytes);

  void push(const Entry& entry);
  std::optional<Entry> oldest();
  void remove(int64_t id);

  uint64_t bytes() const { return bytes_; }
  uint64_t dropped() const { return dropped_; }

 private:
  void open(const std::string& path);
  bool attempt(const auto& work);

  uint64_t most_bytes_;
  std::optional<Sqlite> db_;
  uint64_t bytes_ = 0;
  uint64_t dropped_ = 0;
  int64_t removed_ = 0;  // even if the file could not be told
  bool warned_ = false;
};

}  // namespace graylink::service
