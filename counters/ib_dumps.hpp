#pragma once

#include <map>

#include "counters/dump_reader.hpp"

// The output of `perfquery` and `ibqueryerrors`, which read any port of an InfiniBand subnet.
namespace graylink::counters {

class IbDumps {
 public:
  IbDumps(const LineReader& lines, DumpFile& file) : lines_(lines), file_(file) {}

  // Returns false for a line that is not theirs.
  bool take(std::string_view line, std::optional<double> t);
  void close();

  bool has_begun() const { return query_ || !node_.device.empty(); }

 private:
  using Values = std::map<std::string, uint64_t>;

  struct Listed {
    Dump dump;
    Values values;
  };

  void take_heading(std::string_view line, std::optional<double> t);
  void take_port(std::string_view line, std::optional<double> t);
  bool take_summary(std::string_view line, std::optional<double> t);
  void end_query();
  void end_survey();
  void add(Dump dump, const Values& values);
  uint64_t count_in(std::string_view name, std::string_view value) const;

  const LineReader& lines_;
  DumpFile& file_;
  std::optional<Listed> query_;  // of perfquery

  // Of one run of ibqueryerrors.
  Dump node_;
  std::vector<Listed> listed_;
  std::optional<Survey> survey_;
  bool lists_errors_ = true;
};

// "symbol_error" for "SymbolErrorCounter". A name that sysfs lacks stays as it is.
std::string sysfs_name(std::string_view name);

// ibqueryerrors omits ports with no errors. For each port that a later run lists, this adds zeros
// to the earlier runs, so that its first errors count as an increase.
void add_silent_ports(std::vector<DumpFile>& files);

// Names the ports after the nodes that have their GUIDs or LIDs.
void name_ports(std::vector<DumpFile>& files, const Topology& topology,
                const std::map<uint16_t, std::string>& lids);

}  // namespace graylink::counters
