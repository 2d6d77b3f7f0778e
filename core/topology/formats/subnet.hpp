#pragma once

#include <string>
#include <vector>

#include "core/topology/cabling.hpp"
#include "core/util/document.hpp"

namespace graylink {

// An InfiniBand subnet as its tools list it. They identify a node by GUID or LID, and its
// description need not be unique.
struct Subnet {
  enum class Kind { unknown, adapter, network_switch };

  // One mention of a port. Whatever the tool left out there is empty.
  struct Port {
    Kind kind = Kind::unknown;
    std::string guid;  // an adapter's port GUID, or a switch's
    unsigned lid = 0;
    unsigned number = 0;
    std::string description;
  };

  struct Link {
    size_t line = 0;
    Port local;
    Port remote;
    float rate_gbps = 0;
    float possible_gbps = 0;
  };

  std::vector<Link> links;
  std::vector<Port> down_ports;
  bool lists_every_link = false;  // of each switch that is the local end of one
};

// Names the hosts, NICs and switches after their descriptions where those tell them apart, and
// otherwise after their GUIDs. SHARP's aggregation nodes are inside a switch, and are left out.
Cabling to_cabling(const Document& document, Subnet subnet);

}  // namespace graylink
