#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/topology/topology.hpp"

// Hosts, ports and cables as people name them.
namespace graylink {

std::string host_of(const Node& nic);

// Whether two names are one host's: gpu1 is GPU1 and gpu1.example.com.
bool same_host(std::string_view a, std::string_view b);

// One end of a cable, by names that outlast a fabric's ids. An empty port is unknown.
struct CableEnd {
  std::string node;
  std::string port;

  std::string label() const { return port.empty() ? node : node + ":" + port; }
  bool operator==(const CableEnd&) const = default;
};

// Whether `name` is this end's node, NODE:PORT, or the host of its NIC.
bool names_end(std::string_view name, const CableEnd& end, const Topology& fabric);

// "A,B", for the cables between two ends.
struct LinkName {
  std::string a;
  std::string b;

  static std::optional<LinkName> parse(std::string_view text);

  bool names(const CableEnd& one, const CableEnd& other, const Topology& fabric) const;
  // The first link of each.
  std::vector<LinkId> cables_in(const Topology& fabric) const;
};

}  // namespace graylink
