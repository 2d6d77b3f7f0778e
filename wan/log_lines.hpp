#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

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

 private:
  using Values = std::map<std::string, std::string>;  // by our names

  std::string column(const std::string& ours) const;
  bool take_header(std::string_view line);
  Values csv_values(std::string_view line) const;
  Values json_values(std::string_view line) const;
  std::optional<Transfer> transfer_of(Values values) const;

  const Sites* sites_;
  const Service* service_;
  char delimiter_ = ',';
  std::vector<std::string> header_;
};

// Unix seconds from those, from milliseconds, or from ISO 8601, which without a zone is local.
std::optional<double> parse_time(std::string_view text);

}  // namespace graylink::wan
