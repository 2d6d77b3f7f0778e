#include <algorithm>
#include <map>

#include <absl/container/flat_hash_set.h>

#include "core/evidence/parameters.hpp"
#include "core/findings/sources/sources.hpp"

namespace graylink::sources {
namespace {

using PauseRole = fact::Pauses::Role;

// Pauses spread against the traffic, so their root sends them without being paused itself. A NIC
// forwards nothing, and is always a root.
void add_storms(const Ports& ports, Candidates& found) {
  const FlowTable& table = ports.table();
  std::map<NodeId, fact::Pauses> senders;
  absl::flat_hash_set<NodeId> paused;
  for (const PortView& port : ports.all()) {
    const auto pauses = [&](PauseRole role, Count microseconds, Count frames) {
      return fact::Pauses{role, ports.name_of(port), port.share_of_time(microseconds),
                          port.recent[frames]};
    };
    const NodeId peer = port.inbound ? table.router->tail(*port.inbound) : kNone;
    const bool has_tripped = port.recent[Count::pause_storms] > 0;
    const bool is_stuck = port.share_of_time(Count::pause_sent_us) >= kParams.counters.stuck_share;
    if (port.is_pausing()) paused.insert(peer);
    if (port.is_nic() ? has_tripped || port.is_pausing() : is_stuck) {
      senders[port.node] = pauses(port.is_pausing() ? PauseRole::sent : PauseRole::own_storm,
                                  Count::pause_sent_us, Count::pauses_sent);
    }
    if (!port.is_paused()) continue;
    if (!port.inbound || ports.at_tail(*port.inbound) == nullptr) paused.insert(port.node);
    const bool has_watchdog = has_tripped && !port.is_nic();
    if (peer == kNone || (!has_watchdog && !table.router->is_nic(peer))) continue;
    senders.try_emplace(peer,
                        pauses(has_watchdog ? PauseRole::tripped_watchdog : PauseRole::paused_port,
                               Count::pause_received_us, Count::pauses_received));
    paused.insert(port.node);
  }
  for (auto& [node, pauses] : senders) {
    if (!table.router->is_nic(node) && paused.contains(node)) continue;
    found.push_back(direct_candidate(
        {Suspect::of_node(*table.fabric, node)}, Symptom::pause, Cause::pause_storm,
        posterior_after(kParams.confidence.conclusive), {std::move(pauses)}));
  }
}

// The share of packets marked as congested: of those that reach a NIC, or that a switch port sends.
double marked_share(const PortView& port) {
  const Counts& counts = port.recent;
  const double marks = std::max(counts[Count::ecn_marks], counts[Count::cnp_sent]);
  const double packets = counts[port.is_nic() ? Count::rx_packets : Count::tx_packets];
  return marks < kParams.counters.min_marks ? 0 : marks / std::max(marks, packets);
}

}  // namespace

void add_congestion(const Ports& ports, Candidates& found) {
  add_storms(ports, found);
  for (const PortView& port : ports.all()) {
    if (const double share = marked_share(port); share >= kParams.counters.marked_share) {
      found.push_back(ports.candidate(
          port, port.is_nic() ? Ports::Side::inbound : Ports::Side::outbound, Symptom::delay,
          Cause::congestion, false, fact::EcnMarks{ports.name_of(port), port.is_nic(), share}));
    }
    const double discards = port.recent[Count::tx_discards];
    if (discards >= kParams.counters.min_discards) {
      found.push_back(ports.candidate(port, Ports::Side::outbound, Symptom::loss, Cause::congestion,
                                      false, fact::Discards{ports.name_of(port), discards}));
    }
  }
}

}  // namespace graylink::sources
