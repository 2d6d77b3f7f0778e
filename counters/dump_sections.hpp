#pragma once

#include <span>

#include "counters/dump_formats.hpp"
#include "counters/module_text.hpp"

namespace graylink::counters {

// Cuts the lines that one host printed into dumps.
class DumpSections {
 public:
  DumpSections(const LineReader& lines, std::string host, DumpFile& file);

  void take(std::string_view line);

  // The output of `rdma -j` or `ethtool --json`.
  void take_json(std::string_view text);

  void set_time(double t);
  void close();

 private:
  // The dump that is being read.
  struct Section {
    Dump dump;
    bool interrupted = false;  // by a line that is none of its own
    std::vector<std::string> names;
    std::string wrapped_name;  // whose value is on the next line
    std::string lane_owner;    // the FEC statistic that "Lane 0" belongs to
    ModuleText module;
  };

  void end_section();
  void add_by_source(Section& section);
  void learn_device(std::string_view line);
  Section& open(Source source, bool titled);
  Section& open_rdma(Source source, std::string_view device, uint32_t port);
  Section* current(Source source);
  void add(Section& section, std::string_view name, std::string_view value);

  bool take_title(std::string_view line);
  bool take_link(std::string_view line);
  bool take_rdma_words(std::span<const std::string_view> words);
  bool take_sysfs_file(std::string_view line);
  bool take_field(std::string_view line);
  bool take_fec_field(std::string_view key, std::string_view value);
  bool take_statistic(std::string_view name, std::string_view value);

  const LineReader& lines_;
  std::string host_;
  DumpFile& file_;
  std::string interface_;  // that the last command named
  std::string device_;     // or a heading
  std::optional<double> t_;
  std::vector<std::unique_ptr<DumpFormat>> formats_;  // of the tools besides ethtool and rdma
  std::optional<Section> section_;
};

}  // namespace graylink::counters
