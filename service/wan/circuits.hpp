#pragma once

#include "core/records/circuit_record.hpp"
#include "service/wan/ledger.hpp"
#include "wan/budget.hpp"
#include "wan/circuit_poller.hpp"

// The ledger as seen from each circuit.
namespace graylink::wan {

std::vector<Link> links_of(const Layout& layout);
bool crosses(const Layout& layout, const SitePair& pair, const Link& link);

// The groups whose bytes cross a link, largest first, from totals whose first keys are the sites.
// The sites are taken out of each group, and the bytes become a share of the link's traffic.
std::vector<std::pair<double, Group>> fillers_of(const Ledger& ledger, const Totals& totals,
                                                 const Link& link, const Load& load);

// For the core. A direction of which nothing is known has no record.
std::vector<CircuitRecord> circuit_records(Ledger& ledger, Range range);

// For a budget.
std::vector<LinkState> link_states(Ledger& ledger, Range range);

// The switches in the file that the sites file names, if it names one.
std::vector<PolledSwitch> read_switches(const Sites& sites);

}  // namespace graylink::wan
