#include <algorithm>
#include <ranges>

#include "core/evidence/logs.hpp"
#include "core/evidence/parameters.hpp"
#include "core/findings/sources/sources.hpp"
#include "core/util/text.hpp"

namespace graylink::sources {
namespace {

constexpr uint64_t kNever = UINT64_MAX;

struct EventMeaning {
  EventRecord::What what;
  Ports::Side side;
  Symptom symptom;
  Cause cause;
  uint64_t conclusive_count = 1;  // with fewer, it only supports other evidence
};

const EventMeaning& meaning_of(EventRecord::What what) {
  using What = EventRecord::What;
  using Side = Ports::Side;
  static constexpr auto kMeanings = std::to_array<EventMeaning>({
      {What::link_down, Side::cable, Symptom::down, Cause::link_down, kNever},
      {What::port_lost, Side::cable, Symptom::down, Cause::link_down},
      {What::flapping, Side::cable, Symptom::down, Cause::flap},
      {What::no_light, Side::inbound, Symptom::light, Cause::no_light},
      {What::bad_signal, Side::inbound, Symptom::errors, Cause::corruption},
      {What::overheating, Side::cable, Symptom::errors, Cause::overheating},
      {What::bad_module, Side::cable, Symptom::errors, Cause::bad_module},
      {What::pcie_corrected, Side::device, Symptom::errors, Cause::pcie_errors,
       EventRecord::kManyCorrections},
      {What::pcie_failed, Side::device, Symptom::errors, Cause::pcie_errors},
      {What::fatal_error, Side::device, Symptom::errors, Cause::fatal_error},
  });
  return *std::ranges::find(kMeanings, what, &EventMeaning::what);
}

}  // namespace

void add_host_events(const Evidence& evidence, const Ports& ports, Candidates& found) {
  const EventLog::Entries& entries = evidence.logs().events.entries();
  if (entries.empty()) return;
  absl::flat_hash_map<std::string, const PortView*> nics;
  for (const PortView& port : ports.all()) {
    if (port.is_nic()) nics[name_key(port.state().node)] = &port;
  }
  for (const auto& [event, count, arrival] : entries | std::views::values) {
    if (evidence.now() - arrival > Evidence::kPortWindow) continue;
    const EventMeaning& meaning = meaning_of(event.what);
    const bool is_conclusive = count >= meaning.conclusive_count;
    const fact::Reported fact{event.text, count};
    if (const auto nic = nics.find(name_key(EventLog::nic_of(event))); nic != nics.end()) {
      found.push_back(ports.candidate(*nic->second, meaning.side, meaning.symptom, meaning.cause,
                                      is_conclusive, fact));
    } else if (is_conclusive && !event.host.empty()) {
      found.push_back(direct_candidate({Suspect::of_host(event.host)}, meaning.symptom,
                                       meaning.cause,
                                       posterior_after(kParams.confidence.conclusive), {fact}));
    }
  }
}

}  // namespace graylink::sources
