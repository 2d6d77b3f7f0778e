#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/topology/forwarding_table.hpp"
#include "core/topology/topology.hpp"

namespace graylink {

// A place where two sources disagree about the cabling.
struct Difference {
  enum class Kind {
    miscabled,    // a port leads elsewhere than was declared
    missing,      // a declared cable is down, or was looked for and not seen
    undeclared,   // a cable was seen that is not declared
    conflicting,  // two declarations disagree, or two observations do
  };

  Kind kind = Kind::miscabled;
  std::string at;        // a cable's end, as end_label() gives it
  std::string declared;  // the far end by one account, if it has one
  std::string seen;      // and by the other
  std::string text;      // all that as a sentence, with the sources
};

// The GUID of the InfiniBand switch or adapter port that has each LID.
using Lids = std::map<uint16_t, std::string>;

struct MergedTopology {
  Topology topology;
  std::vector<Difference> differences;
  std::vector<std::string> remarks;  // about the files themselves
  Lids lids;
  std::vector<ForwardingTable> routes;  // to be added to the evidence
};

std::string_view to_string(Difference::Kind kind);

// "leaf1:swp1". A NIC goes by its name alone.
std::string end_label(const Node& node, std::string_view port);

// The sentences of the first few differences, and a count of the rest.
std::vector<std::string> as_notes(std::span<const Difference> differences, size_t most = 10);

}  // namespace graylink
