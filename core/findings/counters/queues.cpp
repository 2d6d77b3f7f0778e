#include <algorithm>
#include <map>

#include <fmt/core.h>

#include "core/findings/counters/clues.hpp"
#include "core/util/text.hpp"

namespace graylink::clues {
namespace {

using Side = Ports::Side;

// A lossless fabric pauses now and then by design.
constexpr double kHeldUpShare = 0.1;  // of the time
constexpr double kHeldUpFramesPerSecond = 1000;
constexpr double kSlightly = 0.05;  // of either
// A switch that pauses its neighbours is usually just full. It is stuck if it hardly ever stops.
constexpr double kStuckShare = 0.8;

constexpr double kLeastMarks = 100;
constexpr double kHeavyMarking = 0.005;
constexpr double kLeastDiscards = 5;

double share_of_time(const PortView& port, Count microseconds) {
  return port.recent.seconds > 0 ? port.recent[microseconds] / 1e6 / port.recent.seconds : 0;
}

bool is_held_up(const PortView& port, Count microseconds, Count frames, double part = 1) {
  if (port.recent.has(microseconds) && port.recent.seconds > 0)
    return share_of_time(port, microseconds) >= part * kHeldUpShare;
  // Without an interval, as between two dumps, take it for a minute.
  return port.recent[frames] >=
         part * kHeldUpFramesPerSecond * (port.recent.seconds > 0 ? port.recent.seconds : 60);
}

std::string how_much(const PortView& port, Count microseconds, Count frames) {
  const double share = share_of_time(port, microseconds);
  return share > 0 ? fmt::format("for {} of the time", format_percent(std::min(share, 1.0)))
                   : "with " + count_of(static_cast<uint64_t>(port.recent[frames]), "pause frame");
}

Finding storm_from(const Topology& fabric, NodeId root, std::string evidence) {
  Finding clue{.suspect = Suspect::of_node(fabric, root),
               .symptom = Symptom::pause,
               .cause = Cause::pause_storm,
               .confidence = kSure,
               .evidence = {std::move(evidence)}};
  clue.suspect.probability = kSure;
  return clue;
}

// Pauses spread against the traffic, so their root sends them without being paused itself. A NIC
// forwards nothing, and is always a root.
void add_storms(const Ports& ports, std::vector<Finding>& clues) {
  const FlowTable& table = ports.table();
  std::map<NodeId, std::string> senders;
  absl::flat_hash_map<NodeId, size_t> paused;
  for (const PortView& port : ports.all()) {
    const bool has_tripped = port.recent[Count::pause_storms] > 0;
    const bool is_stuck = share_of_time(port, Count::pause_sent_us) >= kStuckShare;
    if (is_pausing(port) && port.inbound) ++paused[table.router->tail(*port.inbound)];
    if (port.is_nic() ? has_tripped || is_pausing(port) : is_stuck) {
      senders[port.node] =
          is_pausing(port) ? fmt::format("{} paused its neighbour {}", ports.name_of(port),
                                         how_much(port, Count::pause_sent_us, Count::pauses_sent))
                           : ports.name_of(port) + " reports a pause storm of its own";
    }
    if (!is_paused(port)) continue;
    if (has_tripped && !port.is_nic() && port.inbound) {
      senders.try_emplace(table.router->tail(*port.inbound),
                          fmt::format("it set off the PFC watchdog of {}", ports.name_of(port)));
      ++paused[port.node];
    }
    if (!port.inbound || ports.at_tail(*port.inbound) == nullptr) ++paused[port.node];
    if (!port.inbound || !table.router->is_nic(table.router->tail(*port.inbound))) continue;
    senders.try_emplace(
        table.router->tail(*port.inbound),
        fmt::format("it paused {} {}", ports.name_of(port),
                    how_much(port, Count::pause_received_us, Count::pauses_received)));
    ++paused[port.node];
  }
  for (auto& [node, evidence] : senders) {
    if (!table.router->is_nic(node) && paused.contains(node)) continue;
    clues.push_back(storm_from(*table.fabric, node, std::move(evidence)));
  }
}

}  // namespace

bool is_paused(const PortView& port) {
  // A switch's watchdog counts the storms that it receives, and a NIC those that it sends.
  if (!port.is_nic() && port.recent[Count::pause_storms] > 0) return true;
  return is_held_up(port, Count::pause_received_us, Count::pauses_received);
}

bool is_pausing(const PortView& port) {
  return is_held_up(port, Count::pause_sent_us, Count::pauses_sent);
}

bool is_slightly_paused(const PortView& port) {
  return is_paused(port) ||
         is_held_up(port, Count::pause_received_us, Count::pauses_received, kSlightly);
}

double marked_share(const PortView& port) {
  const Counts& counts = port.recent;
  const double marks = std::max(counts[Count::ecn_marks], counts[Count::cnp_sent]);
  const double packets = counts[port.is_nic() ? Count::rx_packets : Count::tx_packets];
  return marks < kLeastMarks ? 0 : marks / std::max(marks, packets);
}

void add_queues(const Ports& ports, std::vector<Finding>& clues) {
  add_storms(ports, clues);
  for (const PortView& port : ports.all()) {
    if (const double share = marked_share(port); share >= kHeavyMarking) {
      clues.push_back(ports.finding(
          port, port.is_nic() ? Side::inbound : Side::outbound, Symptom::delay, Cause::congestion,
          kHint,
          fmt::format("{} of the packets that {} {} are marked as congested", format_percent(share),
                      port.is_nic() ? "reach" : "leave", ports.name_of(port))));
    }
    if (const double discards = port.recent[Count::tx_discards]; discards >= kLeastDiscards) {
      clues.push_back(
          ports.finding(port, Side::outbound, Symptom::loss, Cause::congestion, kHint,
                        fmt::format("{} discarded {} that it could not send", ports.name_of(port),
                                    count_of(static_cast<uint64_t>(discards), "packet"))));
    }
  }
}

}  // namespace graylink::clues
