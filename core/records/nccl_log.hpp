#pragma once

#include <map>
#include <string_view>
#include <vector>

#include "core/records/job_record.hpp"
#include "core/records/record.hpp"
#include "core/util/line_reader.hpp"

namespace graylink {

// Whether the start of a file holds a line that NCCL logged.
bool looks_like_nccl_log(std::string_view start);

// Finds the failed completions in NCCL's logs, among whatever else a job printed. The logs are read
// together, since one rank's tells which host has the address that another's names.
class NcclLogs {
 public:
  static constexpr size_t kMaxFailures = 100'000;

  // Returns how many failed completions the file tells of.
  size_t read(LineReader& lines);

  // A record for each failed connection, after one for each NIC that is known only by its device.
  std::vector<Record> records() const;

 private:
  struct Failure {
    std::string host;
    uint32_t pid = 0;
    std::string device;
    std::string local_ip;  // from the GIDs, if they were logged
    std::string remote_ip;
    std::string socket_ip;  // the peer's, perhaps on another network
    uint32_t status = 0;

    auto operator<=>(const Failure&) const = default;
  };

  bool read_line(std::string_view line);

  std::map<Failure, uint64_t> failures_;
  std::map<std::string, std::string> hosts_;  // by the address of their sockets
};

}  // namespace graylink
