#include "core/findings/sightings.hpp"

#include <algorithm>
#include <set>

#include "core/evidence/parameters.hpp"

namespace graylink {
namespace {

// Whether these counts hold more damage, or more FEC corrections, than a sound link's would.
bool is_out_of_spec(const Counts& counts, const PortRecord& state) {
  return PortView{.whole = counts}.damage() > kParams.counters.min_error_ratio * counts.frames() ||
         fec_ratio(counts, state) >= kParams.counters.high_fec_ratio;
}

// Whether a port's latest record, by itself, shows the symptom.
bool shows_symptom(const PortView& port, const Candidate& c) {
  const Counts& latest = port.raw->latest;
  const Finding& finding = c.finding;
  if (finding.cause == Cause::driver) return latest[Count::driver_errors] > 0;
  if (finding.cause == Cause::flap || finding.symptom == Symptom::down) {
    return latest[Count::link_downs] + latest[Count::link_recoveries] > 0 ||
           port.state().up == false;
  }
  if (finding.symptom == Symptom::light) return true;
  if (finding.cause == Cause::corruption) return is_out_of_spec(latest, port.state());
  if (!c.flows.empty()) return false;
  if (finding.symptom == Symptom::loss) {
    return latest[Count::gaps_seen] + latest[Count::naks_received] + latest[Count::timeouts] +
               latest[Count::rx_discards] + latest[Count::tx_discards] >
           0;
  }
  // These rest on the port's present state, or on its last few seconds.
  return finding.symptom == Symptom::rate || finding.symptom == Symptom::bandwidth ||
         finding.symptom == Symptom::pause;
}

std::set<const PortView*> ports_of(const Suspect& suspect, const Ports& ports) {
  std::set<const PortView*> found;
  if (suspect.is_fabric_link()) found = {ports.at_head(suspect.id), ports.at_tail(suspect.id)};
  if (suspect.kind == Suspect::Kind::nic) found = {ports.of_nic(suspect.id)};
  found.erase(nullptr);
  return found;
}

// A NIC that reaches no one has no affected flows of its own, since no search found it.
std::vector<uint32_t> flows_of(const Candidate& c, const FlowTable& table) {
  const Suspect& suspect = c.finding.suspect;
  if (c.finding.symptom != Symptom::unreachable || suspect.kind != Suspect::Kind::nic) {
    return c.flows;
  }
  std::vector<uint32_t> flows;
  for (uint32_t id = 0; id < table.flows.size(); ++id) {
    if (table.flows[id].src == suspect.id || table.flows[id].dst == suspect.id) flows.push_back(id);
  }
  return flows;
}

}  // namespace

std::vector<Sighting> sightings_of(const Finding& finding, std::span<const Candidate> candidates,
                                   const Evidence& evidence, const Ports& ports, double origin) {
  const auto c = std::ranges::find_if(candidates, [&](const Candidate& it) {
    return it.is_significant() && it.finding.symptom == finding.symptom &&
           overlap(it.finding, finding);
  });
  if (c == candidates.end()) return {};
  const bool is_delay = family_of(finding.symptom) == Family::slow;
  if (is_delay && c->finding.ended) return {};

  std::vector<Sighting> sightings;
  const auto add = [&](Tick at, const Evidence::Source& source, const std::string& by_default) {
    if (const std::string* reporter = evidence.reporter(source)) {
      sightings.push_back({origin + static_cast<double>(at) / kTicksPerSecond,
                           reporter->empty() ? by_default : *reporter});
    }
  };
  const FlowTable& table = ports.table();
  for (const uint32_t id : flows_of(*c, table)) {
    const Flow& flow = table.flows[id];
    for (const uint32_t source : flow.source) {
      if (source == kNone) continue;
      const Evidence::Flow& told = evidence.flows()[source];
      if (const std::optional<Tick> at = is_delay ? told.last_arrival : told.last_loss) {
        add(*at, told.source, table.hosts[table.host_of[flow.src]].name);
      }
    }
  }
  for (const PortView* port : ports_of(c->finding.suspect, ports)) {
    if (shows_symptom(*port, *c)) add(port->raw->last_arrival, port->raw->source, "");
  }
  return sightings;
}

}  // namespace graylink
