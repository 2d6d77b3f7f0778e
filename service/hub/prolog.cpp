#include "service/hub/prolog.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "core/headline.hpp"
#include "service/export/link_states.hpp"
#include "service/hub/ledger.hpp"

namespace graylink::service {
namespace {

constexpr size_t kLeastCap = 2;
constexpr size_t kHostsPerCondemned = 50;

// A host that can run a prolog is not absent, and draining one does nothing for a busy link, or
// for one job's slow rank.
bool is_grounds(const Finding& finding, const HubView& view) {
  return finding.confidence >= kPrologConfidence && finding.symptom != Symptom::absent &&
         finding.symptom != Symptom::straggler && finding.cause != Cause::congestion &&
         silence_of(view, finding) == nullptr;
}

// Those that would be at fault whichever of the suspects is.
std::vector<std::string> hosts_at_fault(const Finding& finding, const Topology& fabric) {
  std::vector<std::string> hosts = hosts_of(finding.suspect, fabric);
  for (const Suspect& other : finding.alternatives) {
    const std::vector<std::string> also = hosts_of(other, fabric);
    std::erase_if(hosts,
                  [&](const std::string& host) { return std::ranges::count(also, host) == 0; });
  }
  return hosts;
}

size_t default_cap(const Topology& fabric) {
  std::set<std::string> hosts;
  for (const Node& node : fabric.nodes()) {
    if (node.is_nic()) hosts.insert(host_of(node));
  }
  return std::max(kLeastCap, hosts.size() / kHostsPerCondemned);
}

}  // namespace

std::vector<Culprit> find_culprits(const HubView& view, const std::vector<std::string>& before,
                                   std::optional<size_t> most) {
  const Verdict& verdict = *view.verdict;
  std::map<uint64_t, const Finding*> grounds;
  for (const Finding& finding : verdict.findings) {
    if (is_grounds(finding, view)) grounds[finding.id] = &finding;
  }
  std::vector<Culprit> culprits;
  std::set<std::string> seen;
  for (const auto& [id, finding] : grounds) {
    for (const std::string& host : hosts_at_fault(*finding, *verdict.fabric)) {
      if (seen.insert(host).second) culprits.push_back({host, headline_of(*finding)});
    }
  }
  std::ranges::stable_partition(
      culprits, [&](const Culprit& it) { return std::ranges::count(before, it.host) > 0; });
  if (!most) most = culprits.size() <= kLeastCap ? kLeastCap : default_cap(*verdict.fabric);
  for (size_t i = 0; i < std::min(culprits.size(), *most); ++i) culprits[i].condemned = true;
  return culprits;
}

}  // namespace graylink::service
