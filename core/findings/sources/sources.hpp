#pragma once

#include "core/evidence/window.hpp"
#include "core/findings/capacities.hpp"
#include "core/inference/analysis.hpp"

// Where candidates come from.
namespace graylink::sources {

using Candidates = std::vector<Candidate>;
using Notes = std::vector<std::string>;
using Troubles = std::vector<std::string>;  // as report/trouble.hpp has them

// The faults that a search found in the flows.
Candidates loss(const Window& window, const inference::Incidence& incidence,
                const inference::LossAnalysis& analysis);
Candidates delay(const Window& window, const inference::Incidence& incidence,
                 const inference::DelayAnalysis& analysis);
Candidates queues(const Window& window, const inference::Incidence& incidence,
                  const inference::DelayAnalysis& waiting);
Candidates sprayed_delay(const Window& window, const inference::Incidence& incidence,
                         const inference::LossAnalysis& late);

// The cables that take longer over a large probe than they should.
Candidates slow_cables(Capacities& capacities, const inference::Incidence& incidence,
                       const Ports& ports);

// The bundle, if any, that has one such cable among members that traces do not tell apart.
std::optional<Candidate> slow_member(const Capacities& capacities,
                                     const inference::Incidence& incidence);

// The places that the timeouts in logs share more often than chance would have it.
Candidates timeouts(const Window& whole, Troubles& troubles);

// Hosts that take far longer than the others to answer or to wake.
Candidates slow_hosts(const Window& window);

// Hosts that do not report, and NICs that reach no one.
Candidates missing_hosts(const Window& window, std::span<const AbsenceRecord> absences);

// Damaged frames, FEC near its limit, optical power, flaps and driver errors.
void add_physical(const Ports& ports, Candidates& found);

// What lies behind each port's driver errors, and the driver faults of whole hosts. What is not
// the driver's fault becomes a note that says whose it is.
void add_driver_events(const Evidence& evidence, const Ports& ports, Candidates& found,
                       Notes& notes);

// The faults that hosts have logged of their NICs.
void add_host_events(const Evidence& evidence, const Ports& ports, Candidates& found);

// Ports and PCIe links that run below their siblings, their own past or what they could.
void add_rates(const Ports& ports, Candidates& found);

// The roots of pause storms, and signs of congestion.
void add_congestion(const Ports& ports, Candidates& found);

// NICs whose MTU is below their siblings'.
void add_small_mtus(const DriftLog& log, const Topology& fabric, Candidates& found);
bool is_small_mtu(const DriftLog& log, const DriftLog::OddSetting& odd, const Topology& fabric);
fact::OddSetting odd_setting(const DriftLog& log, const DriftLog::OddSetting& odd,
                             const Topology& fabric);

// The links and NICs that carry less under load than their siblings, or than was expected.
void add_bottlenecks(const Evidence& evidence, const Ports& ports, Candidates& found, Notes& notes);

// Damage that ports see but that their own cables did not do. It names no place, so it is a note.
void note_distant_damage(const Ports& ports, const Candidates& found, Notes& notes,
                         Troubles& troubles);

// Where the NICs' sequence gaps and NAKs together place a loss. What they cannot place is a note.
void add_transport(const Ports& ports, Candidates& found, Notes& notes, Troubles& troubles);

// The hosts of the ranks that are slow from a receive to their next post.
void add_stragglers(const Evidence& evidence, const FlowTable& table, Candidates& found);

// The full and the lossy circuits between sites. Returns whether any other is known to be clear.
bool add_circuits(const Evidence& evidence, Candidates& found, Notes& notes);

// What no link stands out for: all of them are slower than in the baseline, or than expected.
Candidates whole_fabric(const Evidence& evidence, const Window& whole,
                        std::span<const Finding> findings, Notes& notes);

}  // namespace graylink::sources
