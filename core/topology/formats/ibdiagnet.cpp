// ibdiagnet2.db_csv: CSV tables, each under its column titles between START_NAME and END_NAME.
#include <algorithm>
#include <map>

#include "core/topology/formats/formats.hpp"
#include "core/topology/formats/subnet.hpp"
#include "core/util/csv.hpp"
#include "core/util/text.hpp"

namespace graylink {
namespace {

constexpr unsigned kSwitchNodeType = 2;

class Database {
 public:
  explicit Database(const Document& document) : document_(document) {}

  Cabling read() && {
    document_.for_each_line([&](std::string_view line, size_t number) {
      line_ = number;
      read_line(line);
    });
    if (!table_.empty()) {
      document_.refuse(line_, "it ends inside the table " + quote(table_) + "; copy it again");
    }
    Subnet subnet{.lists_every_link = true};
    for (Subnet::Link& link : links_) {
      line_ = link.line;
      subnet.links.push_back({link.line, port_at(link.local), port_at(link.remote)});
    }
    return to_cabling(document_, std::move(subnet));
  }

 private:
  void read_line(std::string_view line) {
    if (line.find_first_not_of(",;\t") == std::string_view::npos || line.starts_with('#')) return;
    if (Scanner mark(line); table_.empty()) {
      if (mark.skip("START_")) table_ = lower(take_until(line = mark.rest(), ",;\t"));
      titles_.clear();
    } else if (mark.skip("END_")) {
      table_.clear();
    } else if (is_one_of(table_, {"nodes", "ports", "links"})) {
      if (titles_.empty()) delimiter_ = line[std::min(line.find_first_of(",;\t"), line.size() - 1)];
      row_ = take_row(line, delimiter_).value_or(CsvRow{});
      if (titles_.empty()) {
        for (const std::string& title : row_) titles_.push_back(lower(title));
      } else {
        read_row();
      }
    }
  }

  void read_row() {
    if (table_ == "nodes") {
      const bool is_switch = whole("NodeType") == kSwitchNodeType;
      nodes_[guid("NodeGUID")] = {
          .kind = is_switch ? Subnet::Kind::network_switch : Subnet::Kind::adapter,
          .description = cell("NodeDesc")};
    } else if (table_ == "ports") {
      ports_[{guid("NodeGuid"), whole("PortNum")}] = {
          .guid = Scanner(cell("PortGuid")).guid().value_or(""),
          .lid = Scanner(cell("LID")).whole().value_or(0)};
    } else {
      links_.push_back({line_,
                        {.guid = guid("NodeGuid1"), .number = whole("PortNum1")},
                        {.guid = guid("NodeGuid2"), .number = whole("PortNum2")}});
    }
  }

  // A switch has one GUID and one LID, those of port 0, and an adapter has them for each port.
  Subnet::Port port_at(const Subnet::Port& end) const {
    const auto node = nodes_.find(end.guid);
    if (node == nodes_.end()) {
      document_.refuse(line_, "NODES lacks the node 0x" + end.guid + "; give the whole file");
    }
    Subnet::Port port{node->second.kind, end.guid, 0, end.number, node->second.description};
    const bool is_adapter = port.kind == Subnet::Kind::adapter;
    if (const auto it = ports_.find({end.guid, is_adapter ? end.number : 0}); it != ports_.end()) {
      port.lid = it->second.lid;
      if (is_adapter && !it->second.guid.empty()) port.guid = it->second.guid;
    }
    return port;
  }

  const std::string& cell(std::string_view title) const {
    const size_t column = std::ranges::find(titles_, lower(title)) - titles_.begin();
    if (column >= std::min(titles_.size(), row_.size())) refuse(title);
    return row_[column];
  }

  std::string guid(std::string_view title) const {
    std::optional<std::string> value = Scanner(cell(title)).guid();
    if (!value) refuse(title);
    return *std::move(value);
  }

  unsigned whole(std::string_view title) const {
    const std::optional<unsigned> value = Scanner(cell(title)).whole();
    if (!value) refuse(title);
    return *value;
  }

  [[noreturn]] void refuse(std::string_view title) const {
    document_.refuse(line_, "the row has no " + std::string(title) +
                                "; give ibdiagnet2.db_csv as ibdiagnet wrote it");
  }

  const Document& document_;
  size_t line_ = 0;
  std::string table_;
  char delimiter_ = ',';
  CsvRow titles_;
  CsvRow row_;
  std::map<std::string, Subnet::Port> nodes_;                       // by GUID
  std::map<std::pair<std::string, unsigned>, Subnet::Port> ports_;  // by node and number
  std::vector<Subnet::Link> links_;                                 // between nodes' GUIDs
};

}  // namespace

bool is_ibdiagnet_line(std::string_view line) {
  return is_one_of(lower(take_until(line, ",;\t")), {"start_nodes", "start_ports", "start_links"});
}

Cabling read_ibdiagnet(const Document& document) {
  return Database(document).read();
}

}  // namespace graylink
