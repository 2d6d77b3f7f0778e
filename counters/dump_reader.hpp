#pragma once

#include "core/util/line_reader.hpp"
#include "counters/totals.hpp"

// Finds the saved output of the tools that show ports and their counters, among whatever else a
// file holds.
namespace graylink::counters {

// What one command said about one port. Empty strings are unknown.
struct Dump {
  std::string host;  // from a shell's prompt, or the prefix that pdsh adds
  std::string device;
  uint32_t port = 1;
  std::string interface;  // or a switch's port
  std::string model;
  std::optional<double> t;  // from the output of `date`, in no known zone
  bool titled = false;      // by the tool's own heading
  Reading reading;

  static constexpr uint32_t kAllPorts = 255;  // as `port`, for their sum

  // Of a port that was asked over an InfiniBand subnet.
  std::string guid;
  uint16_t lid = 0;
  bool of_switch = false;

  bool is_remote() const { return lid != 0 || !guid.empty(); }
};

// One whole run of ibqueryerrors.
struct Survey {
  size_t nodes = 0;
  std::optional<double> t;
  std::map<std::string, uint64_t> zeros;  // the counters that are 0 wherever it does not list them
  size_t first_dump = 0;
  size_t end_dump = 0;
};

struct DumpFile {
  std::string name;
  std::vector<Dump> dumps;
  std::vector<std::string> warnings;
  std::vector<Survey> surveys;
};

constexpr size_t kMaxDumpsInFile = 16'384;
constexpr size_t kMaxSubnetPorts = 262'144;  // the dumps of perfquery and ibqueryerrors
constexpr size_t kMaxDumpFileBytes = size_t{64} << 20;

// Throws Error if there is no dump.
DumpFile read_dumps(LineReader& lines);

// Whether the start of a file holds a dump, and no observation.
bool looks_like_dump(std::string_view start);

}  // namespace graylink::counters
