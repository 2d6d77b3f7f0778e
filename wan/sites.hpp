#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/process.hpp"
#include "wan/address.hpp"

// The sites file, which docs/wan.md describes.
namespace graylink::wan {

using SitePair = std::pair<std::string, std::string>;  // from, and to

// One direction of a circuit.
struct Link {
  std::string circuit;
  std::string from_site;
  std::string to_site;

  Link reversed() const { return {circuit, to_site, from_site}; }
  auto operator<=>(const Link&) const = default;
};

struct Circuit {
  std::string name;
  std::string a;  // the site of its ports
  std::string b;
  double bits_per_second = 0;                              // if 0, its ports' speeds
  int64_t mtu = 1500;                                      // of IP
  int64_t header_bytes = 70;                               // of a frame: Ethernet, IP and TCP
  std::vector<std::pair<std::string, std::string>> ports;  // each a switch and its port
};

// What a reader of the ledger needs, and so what the ledger keeps of the sites file.
struct Layout {
  int64_t slot_s = 60;
  std::vector<std::string> sites;
  std::vector<Circuit> circuits;
  std::map<SitePair, std::vector<Link>> routes;
};

struct Service {
  std::string name;
  std::set<std::string> programs;  // whose sockets are its own
  std::set<int64_t> ports;         // on which it listens
  std::string log;
  std::map<std::string, std::string> columns;  // ours, and the log's name for it
  std::map<std::string, std::string> fixed;    // ours, and its value in every line
};

struct BudgetRules {
  bool acts = false;
  std::vector<std::string> command;
  std::string webhook;
  double saturated = 0.9;
  double least_coverage = 0.8;
  double least_share = 0.2;
  int64_t after_s = 300;
  int64_t hold_s = 600;
  int64_t longest_hold_s = 7200;
  int64_t cool_down_s = 1800;
  std::set<std::string> exempt_users;  // patterns, as a shell has them
  std::set<std::string> exempt_workflows;
};

struct Sites {
  Layout layout;
  std::map<Prefix, std::string> prefixes;
  std::set<unsigned, std::greater<>> prefix_lengths;
  std::string switches;  // the file that says how to poll them, or empty
  std::vector<Service> services;
  JobRules jobs;
  size_t most_rows = 2000;   // that a host ships for a slot
  size_t table_rows = 8192;  // in the kernel
  std::optional<BudgetRules> budget;

  // By the longest prefix. Empty if there is none.
  std::string site_of(const Address& address) const;

  // The site that has this name in any case, or this address.
  std::string site_called(std::string_view name_or_address) const;
};

Sites read_sites(const std::string& path);
Sites parse_sites(const std::string& text, const std::string& path);

}  // namespace graylink::wan
