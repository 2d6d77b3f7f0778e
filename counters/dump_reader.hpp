#pragma once

#include "core/line_reader.hpp"
#include "counters/totals.hpp"

// Finds the saved output of ethtool and rdma in a file, among whatever else a ticket holds.
namespace graylink::counters {

// What one command said about one port. Empty strings are unknown.
struct Dump {
  std::string host;  // from a shell's prompt, or the prefix that pdsh adds
  std::string device;
  uint32_t port = 1;
  std::string interface;
  std::optional<double> t;  // from the output of `date`, in no known zone
  bool titled = false;      // by the tool's own heading
  Reading reading;
};

struct DumpFile {
  std::string name;
  std::vector<Dump> dumps;
  std::vector<std::string> warnings;
};

constexpr size_t kMaxDumpsInFile = 16'384;
constexpr size_t kMaxDumpFileBytes = size_t{64} << 20;

// Throws Error if there is no dump.
DumpFile read_dumps(LineReader& lines);

// Whether the start of a file holds a dump, and no observation.
bool looks_like_dump(std::string_view start);

}  // namespace graylink::counters
