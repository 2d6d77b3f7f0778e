#pragma once

#include <chrono>
#include <list>
#include <memory>
#include <set>
#include <tuple>

#include <sys/types.h>

#include "base/fd.hpp"
#include "base/input_file.hpp"
#include "wan/log_lines.hpp"

namespace graylink::wan {

// Follows a service's log from its first line, through renaming and truncation. It keeps no
// bookmark, as the ledger knows a line that it has been sent before. So it also reads the rotated
// files beside the log, which may hold lines that it has missed.
class LogFollower {
 public:
  static constexpr size_t kMaxLineBytes = 65'536;

  LogFollower(const Sites& sites, const Service& service)
      : service_(service), lines_(sites, service) {}

  // Appends the transfers in new lines, and stops soon after there are `most`, which may be 0. Bad
  // lines are logged and passed over. With `is_last`, a line that has no end yet is taken too.
  void read(std::vector<Transfer>& transfers, size_t most, bool is_last = false);

 private:
  using Clock = std::chrono::steady_clock;

  struct File {
    std::string name;
    Fd fd;
    ino_t inode = 0;
    LogLines lines;
    std::string head;  // its first bytes, which change if it is truncated and grows again
    std::string line;
    uint64_t offset = 0;
    uint64_t size = 0;  // when it was last looked at
    uint64_t line_number = 1;
    Clock::time_point last_grew = Clock::now();
    bool is_rotated = false;            // it is no longer written, and is read once
    std::unique_ptr<InputFile> stream;  // of such a file, which may be gzipped
  };

  void open_newest();
  void open_rotated();
  bool read_to_end(File& file, std::vector<Transfer>& transfers, size_t most);
  void notice_truncation(File& file);
  std::string next_chunk(File& file);
  void end_line(File& file, std::vector<Transfer>& transfers);
  void warn(const std::string& problem);

  const Service& service_;
  LogLines lines_;
  std::list<File> files_;  // a service may write to the old one for a while after rotation
  std::set<std::tuple<ino_t, off_t, time_t>> rotated_;  // those that have been opened
  bool may_have_missed_ = true;
  uint64_t warnings_ = 0;
  int open_error_ = 0;
};

}  // namespace graylink::wan
