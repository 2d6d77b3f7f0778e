#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "core/util/line_reader.hpp"
#include "postmortem/readers/account.hpp"

namespace graylink::postmortem {

// Finds the lines that any reader understands, in text of any length.
class Logs {
 public:
  // Of one wording. The first cause is among the first, and the rest would only take time.
  static constexpr uint64_t kMaxLines = 30'000;

  explicit Logs(Account& account);
  ~Logs();

  // Returns whether anything in it was understood. `host` stands in where a line names none.
  bool read(LineReader& lines, const std::string& host);

  // For lines that come one at a time, from a source of this name.
  void begin_file(const std::string& name);
  bool read_line(std::string_view line, const Origin& known);
  void end_file();

  // Completes the account, after the last file.
  void finish();

 private:
  class Scan;
  std::unique_ptr<Scan> scan_;
};

// "a gzip archive of several files", or whatever else a file that no reader understands looks like.
std::string seems_to_be(std::string_view start);

}  // namespace graylink::postmortem
