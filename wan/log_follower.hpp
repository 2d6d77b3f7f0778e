#pragma once

#include <chrono>
#include <list>

#include <sys/types.h>

#include "base/fd.hpp"
#include "wan/log_lines.hpp"

namespace graylink::wan {

// Follows a service's log from its first line, through renaming and truncation. It keeps no
// bookmark: the ledger knows a line that it has been sent before by its id.
class LogFollower {
 public:
  static constexpr size_t kMaxLineBytes = 65'536;

  LogFollower(const Sites& sites, const Service& service)
      : service_(service), lines_(sites, service) {}

  // Appends the transfers in new lines, and stops soon after there are `most`. Bad lines are logged
  // and passed over. With `is_last`, a line that has no end yet is taken too.
  void read(std::vector<Transfer>& transfers, size_t most, bool is_last = false);

 private:
  using Clock = std::chrono::steady_clock;

  struct File {
    Fd fd;
    ino_t inode = 0;
    LogLines lines;
    std::string head;  // its first bytes, which change if it is truncated and grows again
    std::string line;
    uint64_t offset = 0;
    uint64_t line_number = 1;
    Clock::time_point last_grew = Clock::now();
  };

  void open_newest();
  bool read_to_end(File& file, std::vector<Transfer>& transfers, size_t most);
  void end_line(File& file, std::vector<Transfer>& transfers);
  void complain(const std::string& problem);

  const Service& service_;
  LogLines lines_;
  std::list<File> files_;  // a service may write to the old one for a while after rotation
  uint64_t complaints_ = 0;
  int open_error_ = 0;
};

}  // namespace graylink::wan
