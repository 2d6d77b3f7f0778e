#pragma once

#include <array>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "wan/rows.hpp"
#include "wan/sites.hpp"

namespace graylink::wan {

// Reads the lines of a service's log: JSON objects, or CSV under a header.
class LogLines {
 public:
  static constexpr double kLongestTransferS = 7 * 86'400;
  static constexpr std::array kColumns{"id",   "user", "program", "workflow", "file", "server",
                                       "from", "to",   "bytes",   "start",    "end",  "seconds"};

  LogLines(const Sites& sites, const Service& service) : sites_(&sites), service_(&service) {}

  // Nothing for a header, a blank line, or a transfer within a site. Throws Error for a line that
  // makes no sense. `offset` tells it from other lines with the same text.
  std::optional<Transfer> read(std::string_view line, uint64_t offset);
  // What follows is the file anew.
  void begin_file() { seen_ = {}; }
  void inherit_header(const LogLines& other) {
    if (!other.header_.empty())
      std::tie(header_, delimiter_) = std::tie(other.header_, other.delimiter_);
  }

 private:
  using Values = std::map<std::string, std::string>;  // by our names

  std::string column(const std::string& ours) const;
  int64_t occurrence_of(const Transfer& transfer);
  bool take_header(std::string_view line);
  Values csv_values(std::string_view line) const;
  Values json_values(std::string_view line) const;
  std::optional<Transfer> transfer_of(Values values) const;

  const Sites* sites_;
  const Service* service_;
  // Lines by their fingerprints: the latest, and those before them.
  std::array<absl::flat_hash_map<int64_t, uint32_t>, 2> seen_;
  char delimiter_ = ',';
  std::vector<std::string> header_;
};

}  // namespace graylink::wan
