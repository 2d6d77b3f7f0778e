#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace graylink {

using NodeId = uint32_t;

// One direction of a cable: cable n is links 2n (from its first end) and 2n + 1.
using LinkId = uint32_t;

constexpr LinkId reverse(LinkId link) {
  return link ^ 1U;
}

// A NIC or a switch.
struct Node {
  enum class Kind { nic, network_switch };

  Kind kind = Kind::nic;
  std::string name;
  std::string host;  // NICs only
  std::string guid;  // 16 lower-case hex digits
  std::vector<std::string> addresses;

  bool is_nic() const { return kind == Kind::nic; }
};

// One end of a cable. Empty strings and zero rates are unknown.
struct Port {
  NodeId node = 0;
  std::string name;
  std::string address;
  float rate_gbps = 0;
  float possible_gbps = 0;  // what both ends could run at
};

// What a NIC knows about itself, before anyone has said where it is plugged in.
struct NicIdentity {
  std::string host;
  std::string device;
  std::string ip;
  std::string guid;

  std::string default_name() const { return host + "/" + device; }
};

// Says which NIC the other records mean by `name`.
struct NicRecord {
  std::string name;
  NicIdentity identity;
};

// The fabric as a graph. Names are compared as name_key() gives them.
class Topology {
 public:
  // Adds a node, or adds what is new about it to the node of that name.
  NodeId add_node(const Node& node);

  // Adds a cable and returns its link from `a` to `b`. A second cable between two nodes is a new
  // one only if its ports say so.
  LinkId add_cable(const Port& a, const Port& b);

  void merge(const Topology& other);

  // The node with this name, or the only one with this address.
  std::optional<NodeId> find(std::string_view name_or_address) const;

  // The NIC with this address, else this GUID, else the one of this host that it can only be.
  std::optional<NodeId> match(const NicIdentity& nic) const;

  // The link that enters `node` by the port with this name or address.
  std::optional<LinkId> link_into(NodeId node, std::string_view port) const;

  const std::vector<Node>& nodes() const { return nodes_; }
  const Node& node(NodeId id) const { return nodes_[id]; }
  LinkId link_count() const { return static_cast<LinkId>(ports_.size()); }
  const Port& from(LinkId link) const { return ports_[link]; }
  const Port& to(LinkId link) const { return ports_[reverse(link)]; }
  std::span<const LinkId> links_from(NodeId node) const { return links_from_[node]; }

 private:
  void index_address(NodeId node, const std::string& address);
  std::optional<NodeId> match_by_host(const NicIdentity& nic) const;

  std::vector<Node> nodes_;
  std::vector<Port> ports_;  // the port that each link leaves by
  std::vector<std::vector<LinkId>> links_from_;
  std::unordered_map<std::string, NodeId> by_name_;
  std::unordered_map<std::string, NodeId> by_guid_;
  // Empty for an address that several nodes share, such as an anycast gateway.
  std::unordered_map<std::string, std::optional<NodeId>> by_address_;
  std::unordered_map<std::string, std::vector<NodeId>> by_short_host_;
};

}  // namespace graylink
