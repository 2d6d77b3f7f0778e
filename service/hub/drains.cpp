#include "service/hub/drains.hpp"

#include <algorithm>
#include <set>

#include "base/log.hpp"
#include "core/headline.hpp"
#include "core/util/text.hpp"
#include "service/export/link_states.hpp"
#include "service/hub/finding_log.hpp"

namespace graylink::service {
namespace {

constexpr size_t kMinCap = 2;
constexpr size_t kHostsPerCondemned = 50;
constexpr size_t kMinSightings = 3;  // so that one stray loss does not prolong a fault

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
  return std::max(kMinCap, hosts.size() / kHostsPerCondemned);
}

}  // namespace

bool justifies_drain(const Finding& finding, const HubView& view) {
  return finding.confidence >= Drains::kMinConfidence && is_helped_by_draining(finding) &&
         silence_of(view, finding) == nullptr;
}

std::optional<double> last_confirmed(const std::string& host, std::vector<Sighting> sightings) {
  std::ranges::sort(sightings, std::greater(), &Sighting::at);
  bool is_confirmed = false;
  for (size_t i = 0; i < sightings.size(); ++i) {
    const std::string& reporter = sightings[i].reporter;
    is_confirmed = is_confirmed || reporter.empty() || same_host(reporter, host) ||
                   !same_host(reporter, sightings.front().reporter);
    if (is_confirmed && i + 1 >= std::min(kMinSightings, sightings.size())) return sightings[i].at;
  }
  return std::nullopt;
}

Drains::Drains(State state, std::optional<size_t> most, double hold_s, double now)
    : most_(most), hold_s_(hold_s), started_(now), state_(std::move(state)) {
  // After a kill the uptime goes on from a little earlier, which must not make a sighting fresh.
  for (auto& [name, host] : state_) {
    host.last_seen = std::min(host.last_seen, now - 1);
    host.first_seen = std::min(host.first_seen, host.last_seen);
  }
}

void Drains::forget_expired(double now) {
  for (auto& [name, host] : state_) {
    if (!host.last_condemned || now - *host.last_condemned < hold_s_) continue;
    log::info("the place of {} among the drained hosts has expired", printable(name));
    host.last_condemned.reset();
    ++revision_;
  }
  std::erase_if(state_, [&](const auto& it) {
    return !it.second.last_condemned && now - it.second.last_seen > kMemorySeconds;
  });
}

// Stored batches are read again at the start, and say nothing of a repair since.
void Drains::note(const std::string& host, double seen) {
  const auto freed = freed_at_.find(host);
  if (seen < started_ || (freed != freed_at_.end() && seen < freed->second)) return;
  Host& known = state_.try_emplace(host, Host{.first_seen = seen}).first->second;
  known.last_seen = std::max(known.last_seen, seen);
}

std::string Drains::decide(const Candidate& candidate, size_t most, double now) {
  const std::string& name = candidate.host;
  const auto known = state_.find(name);
  if (known == state_.end() || known->second.last_seen < std::max(started_, now - kFreshSeconds)) {
    return "no fresh evidence from this host, or from two others, shows the fault";
  }
  Host& host = known->second;
  if (host.last_seen - host.first_seen < kMinSeconds) {
    return fmt::format("the fault has neither lasted {} s nor come back", kMinSeconds);
  }
  if (!host.last_condemned || most == 0) {
    const size_t taken = std::ranges::count_if(
        state_, [](const auto& it) { return it.second.last_condemned.has_value(); });
    if (taken >= most) {
      return fmt::format(
          "the hub has reached its cap of {} and condemns no more hosts; "
          "to list or free them, run graylink drains",
          most);
    }
    taken_in_[name] = ++revision_;
    log::info("condemning {}: {}", printable(name), printable(candidate.reason));
  }
  host.last_condemned = now;
  host.reason = candidate.reason;
  return taken_in_[name] > stored_revision_ ? "the hub has yet to store its decision" : "";
}

std::vector<Drains::Candidate> Drains::update(const HubView& view,
                                              const std::vector<std::vector<Sighting>>& sightings,
                                              double now) {
  const std::scoped_lock lock(mutex_);
  forget_expired(now);
  const Verdict& verdict = *view.verdict;
  std::map<uint64_t, size_t> reasons;  // by id, so that the oldest finding has the first place
  for (size_t i = 0; i < verdict.findings.size(); ++i) {
    if (justifies_drain(verdict.findings[i], view)) reasons[verdict.findings[i].id] = i;
  }
  std::vector<Candidate> candidates;
  std::set<std::string> listed;
  for (const auto& [id, i] : reasons) {
    for (const std::string& host : hosts_at_fault(verdict.findings[i], *verdict.fabric)) {
      if (listed.insert(host).second)
        candidates.push_back({host, headline_of(verdict.findings[i]), "", id});
      if (i >= sightings.size()) continue;
      if (const std::optional<double> seen = last_confirmed(host, sightings[i])) note(host, *seen);
    }
  }
  if (candidates.empty()) return candidates;
  const size_t most = most_ ? *most_ : default_cap(*verdict.fabric);
  for (Candidate& candidate : candidates) candidate.spared = decide(candidate, most, now);
  return candidates;
}

bool Drains::free(const std::string& host, double now) {
  const std::scoped_lock lock(mutex_);
  const auto known = std::ranges::find_if(state_, [&](const auto& it) {
    return it.second.last_condemned && same_host(it.first, host);
  });
  if (known == state_.end()) return false;
  freed_at_[known->first] = now;
  state_.erase(known);
  ++revision_;
  return true;
}

void Drains::keep(const std::string& host, double now) {
  const std::scoped_lock lock(mutex_);
  const auto known = state_.find(host);
  if (known != state_.end() && known->second.last_condemned) known->second.last_condemned = now;
}

std::vector<Drains::Place> Drains::places(double now) const {
  const std::scoped_lock lock(mutex_);
  std::vector<Place> places;
  for (const auto& [name, host] : state_) {
    if (host.last_condemned)
      places.push_back({name, host.reason, *host.last_condemned + hold_s_ - now});
  }
  return places;
}

std::pair<Drains::State, uint64_t> Drains::state() const {
  const std::scoped_lock lock(mutex_);
  return {state_, revision_};
}

void Drains::mark_stored(uint64_t revision) {
  const std::scoped_lock lock(mutex_);
  stored_revision_ = std::max(stored_revision_, revision);
}

}  // namespace graylink::service
