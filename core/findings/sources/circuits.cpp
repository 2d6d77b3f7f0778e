#include <fmt/core.h>

#include "core/evidence/logs.hpp"
#include "core/evidence/parameters.hpp"
#include "core/findings/sources/sources.hpp"
#include "core/util/text.hpp"

namespace graylink::sources {
namespace {

Candidate circuit_candidate(const CircuitLog::Reading& reading) {
  const auto& [record, state, tcp] = reading;
  const Suspect circuit{.id = Suspect::kOffFabric,
                        .from = record->from,
                        .to = record->to,
                        .from_port = record->circuit};
  // Only a full circuit is measured directly. The rest is inferred from TCP.
  const double posterior = posterior_after(
      state == CircuitLog::State::full ? kParams.confidence.conclusive : kParams.confidence.strong);
  Candidate c =
      reading.is_full()
          ? direct_candidate({circuit}, Symptom::bandwidth, Cause::congestion, posterior, {reading})
          : direct_candidate({circuit}, Symptom::loss, Cause::silent_drop, posterior, {reading});
  if (tcp.is_most(tcp.queued)) c.finding.added_delay_us = tcp.queue_us;
  if (tcp.is_most(tcp.lossy)) c.finding.loss_rate = tcp.loss;
  return c;
}

}  // namespace

// Live evidence gives each circuit's present state, and a recording its last fault.
bool add_circuits(const Evidence& evidence, Candidates& found, Notes& notes) {
  bool any_clear = false;
  for (const auto& [key, entry] : evidence.logs().circuits.entries()) {
    if (evidence.now() > entry.current_until) continue;
    const CircuitLog::Reading& shown = evidence.is_live() ? entry.latest : entry.last_fault;
    if (shown.is_fault()) found.push_back(circuit_candidate(shown));
    const auto& [record, state, tcp] = entry.latest;
    any_clear = any_clear || state == CircuitLog::State::clear;
    if (state != CircuitLog::State::unexplained_loss) continue;
    notes.push_back(fmt::format(
        "TCP resends {} from {} to {}, but too little is known to blame the circuit; poll its "
        "switch, and record more hosts at both ends.",
        format_percent(tcp.loss), record->from, record->to));
  }
  return any_clear;
}

}  // namespace graylink::sources
