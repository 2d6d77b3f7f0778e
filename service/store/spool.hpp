#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "service/store/sqlite.hpp"

namespace graylink::service {

// Batches that wait for the hub, in an SQLite file of bounded size. It is private to its owner, and
// what is removed is overwritten. Trouble with the file is logged, and never thrown.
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

  // The oldest go to make room, and are counted.
  void push(const Entry& entry);
  // It has failed if removing others would not help, as when the disk is full.
  enum class Outcome { stored, full, failed };
  [[nodiscard]] Outcome push_if_room(const Entry& entry);

  // The oldest after this id.
  std::optional<Entry> oldest(int64_t after = 0);
  // Removes an entry and all before it.
  void remove(int64_t id);
  // Likewise, for one that will never be delivered.
  void drop(int64_t id);

  // The entries' ids and keys, oldest first.
  std::vector<std::pair<int64_t, std::string>> keys();
  // Puts one entry, which has the first of these ids, in the place of all of them.
  [[nodiscard]] bool replace(std::span<const int64_t> ids, const Entry& entry);

  uint64_t bytes() const { return bytes_; }
  uint64_t dropped() const { return dropped_; }

 private:
  void open(const std::string& path);
  void count_drop();
  bool attempt(const auto& work);

  uint64_t most_bytes_;
  std::optional<Sqlite> db_;
  uint64_t bytes_ = 0;
  uint64_t dropped_ = 0;
  int64_t removed_ = 0;  // even if the file could not be told
  bool warned_ = false;
};

}  // namespace graylink::service
