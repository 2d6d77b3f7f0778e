#pragma once

#include <memory>
#include <span>

#include "counters/dump_reader.hpp"

namespace graylink::counters {

// The output of one tool, among the lines that one host printed.
class DumpFormat {
 public:
  DumpFormat(const LineReader& lines, DumpFile& file) : lines_(lines), file_(file) {}
  virtual ~DumpFormat() = default;

  // Returns false for a line that is not its own. `context` has the host, the device and the time
  // that earlier lines gave.
  virtual bool take(std::string_view line, const Dump& context) = 0;

  // A prompt, a time or the end of the file has come.
  virtual void close() = 0;

 protected:
  using Counts = std::vector<std::pair<std::string, uint64_t>>;

  void add(Dump dump, Source source, const Counts& counts = {}) const;

 private:
  const LineReader& lines_;
  DumpFile& file_;
};

std::unique_ptr<DumpFormat> mlxlink_format(const LineReader& lines, DumpFile& file);
std::unique_ptr<DumpFormat> ibstat_format(const LineReader& lines, DumpFile& file);
std::unique_ptr<DumpFormat> switch_table_format(const LineReader& lines, DumpFile& file);
std::unique_ptr<DumpFormat> node_exporter_format(const LineReader& lines, DumpFile& file);
std::unique_ptr<DumpFormat> ibdiagnet_format(const LineReader& lines, DumpFile& file);

// mlxlink's JSON as the lines of its text.
std::vector<std::string> lines_of_mlxlink_json(std::string_view json);

}  // namespace graylink::counters
