#pragma once

#include <optional>
#include <string_view>

namespace graylink {

// The table of LLDP neighbours that SONiC, EOS or Cumulus Linux prints.
class LldpTable {
 public:
  struct Row {
    std::string_view port;
    std::string_view neighbour;
    std::string_view neighbour_port;
    std::string_view description;  // of that port; may be empty
  };

  static std::optional<LldpTable> under(std::string_view titles);

  std::optional<Row> row(std::string_view line) const;

 private:
  explicit LldpTable(bool is_neighbour_last) : is_neighbour_last_(is_neighbour_last) {}

  bool is_neighbour_last_;  // if not, it follows the port
};

}  // namespace graylink
