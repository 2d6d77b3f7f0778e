#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace graylink {

// An InfiniBand switch's linear forwarding table.
struct ForwardingTable {
  static constexpr uint8_t kNoPort = 255;
  static constexpr size_t kMaxLids = 0xC000;
  static constexpr size_t kMaxTables = 16'384;  // of one subnet

  std::string guid;
  std::vector<uint8_t> ports;            // by destination LID
  std::map<uint16_t, std::string> lids;  // whose they are, by port GUID; it holds for every table
};

}  // namespace graylink
