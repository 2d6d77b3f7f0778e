#pragma once

#include <functional>
#include <stop_token>

#include "base/snmp.hpp"
#include "wan/rows.hpp"
#include "wan/sites.hpp"

namespace graylink::wan {

struct PortReading {
  double t = 0;  // Unix seconds
  uint64_t in = 0;
  uint64_t out = 0;
  double bits_per_second = 0;
  uint64_t uptime_cs = 0;
  uint64_t discontinuity = 0;
};

// What a circuit carried between two readings of all of its ports, shared among the slots between
// them. Nothing if any port's counters were reset, or show more than it can carry. The
// first readings may be taken to date from `earlier_s` before they were made.
std::vector<Octets> octets_between(const Circuit& circuit, std::span<const PortReading> before,
                                   std::span<const PortReading> after, int64_t slot_s,
                                   double earlier_s = 0);

// A switch refreshes its counters only so often: many every 15 s, and SONiC up to every minute.
constexpr int64_t kLongestRefreshS = 65;

// Turns one circuit's readings into rows. A reading that has not moved may only be stale, so an
// interval runs on to the next that has.
class CircuitCounter {
 public:
  CircuitCounter(const Circuit& circuit, int64_t slot_s) : circuit_(&circuit), slot_s_(slot_s) {}

  // With `is_last`, nothing is held back.
  std::vector<Octets> add(const std::vector<PortReading>& readings, bool is_last = false);

 private:
  using Readings = std::vector<PortReading>;

  const Circuit* circuit_;
  int64_t slot_s_;
  Readings base_;        // the next interval begins here
  Readings first_base_;  // of the first interval, while it waits for the second
  bool has_moved_ = false;
  double longest_refresh_s_ = kLongestRefreshS;  // or twice the shortest time between two moves
};

struct PolledSwitch {
  std::string name;
  snmp::Target target;
  std::string port_names;  // ifName, ifDescr or ifAlias
};

// Reads the circuits' 64-bit octet counters by SNMP.
class CircuitPoller {
 public:
  // `list` is what the file `sites.switches` has. Throws Error if it lacks a circuit's switch.
  CircuitPoller(const Sites& sites, const std::vector<PolledSwitch>& list);

  // Waits for the switches, and returns what is new. Trouble is logged when it begins.
  std::vector<Octets> poll(bool is_last = false);

  // Polls now, and as each slot ends, until it is stopped.
  void run(const std::stop_token& stop, const std::function<void(std::vector<Octets>)>& sink);

 private:
  using Ports = std::map<std::string, PortReading>;  // by name, in lower case

  static Ports read(const PolledSwitch& device);
  void warn_once(const std::string& subject, const std::string& problem);

  const Layout& layout_;
  std::map<std::string, PolledSwitch> switches_;
  std::map<std::string, CircuitCounter> counters_;  // by circuit
  std::map<std::string, std::string> problems_;
};

}  // namespace graylink::wan
