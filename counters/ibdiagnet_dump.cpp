// The table PM_INFO of ibdiagnet2.db_csv, which has the counters of every port of a subnet.
#include <algorithm>

#include "core/util/csv.hpp"
#include "core/util/document.hpp"
#include "counters/dump_formats.hpp"
#include "counters/ib_dumps.hpp"
#include "counters/words.hpp"

namespace graylink::counters {
namespace {

class IbdiagnetCounters final : public DumpFormat {
 public:
  using DumpFormat::DumpFormat;

  bool take(std::string_view line, const Dump& context) override {
    if (table_.empty()) {
      if (line.starts_with("START_")) table_ = line;
      titles_.clear();
      return !table_.empty();
    }
    const bool is_nodes = table_.starts_with("START_NODES") && !table_.starts_with("START_NODES_");
    if (line.starts_with("END_")) {
      table_.clear();
    } else if (is_nodes || table_.starts_with("START_PM_INFO")) {
      row_ = take_row(line, ',').value_or(CsvRow{});
      if (titles_.empty()) {
        titles_ = row_;
      } else if (is_nodes) {
        nodes_[guid("NodeGUID")] = {.device = std::string(cell("NodeDesc")),
                                    .of_switch = cell("NodeType") == "2"};
      } else {
        take_port(context.t);
      }
    }
    return true;
  }

  void close() override { table_.clear(); }

 private:
  std::string_view cell(std::string_view title) const {
    const size_t column = std::ranges::find(titles_, title) - titles_.begin();
    return column < std::min(titles_.size(), row_.size()) ? row_[column] : std::string_view();
  }

  std::string guid(std::string_view title) const {
    return Scanner(cell(title)).guid().value_or("");
  }

  void take_port(std::optional<double> t) {
    Dump dump = nodes_[guid("NodeGUID")];
    dump.guid = guid(dump.of_switch ? "NodeGUID" : "PortGUID");
    dump.port = Scanner(cell("PortNumber")).whole().value_or(0);
    dump.t = t;
    Counts counts;
    for (const std::string& title : titles_) {
      const std::string name = sysfs_name(title);
      if (const auto count = name != title ? whole_number(cell(title)) : std::nullopt)
        counts.emplace_back(name, *count);
    }
    if (dump.port != 0 && !dump.guid.empty() && !counts.empty())
      add(std::move(dump), Source::counters, counts);
  }

  std::string table_;
  CsvRow titles_;
  CsvRow row_;
  std::map<std::string, Dump> nodes_;  // by GUID
};

}  // namespace

std::unique_ptr<DumpFormat> ibdiagnet_format(const LineReader& lines, DumpFile& file) {
  return std::make_unique<IbdiagnetCounters>(lines, file);
}

}  // namespace graylink::counters
