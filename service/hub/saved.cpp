#include "service/hub/saved.hpp"

#include "base/log.hpp"
#include "service/hub/clock.hpp"
#include "service/protocol/wire.hpp"

namespace graylink::service {
namespace wire {

// clang-format off
constexpr auto last_of(Tag /*tag*/, Suspect::Kind /*any*/) { return Suspect::Kind::host; }
constexpr auto last_of(Tag /*tag*/, Symptom /*any*/) { return Symptom::bandwidth; }
constexpr auto last_of(Tag /*tag*/, Cause /*any*/) { return Cause::small_mtu; }
// clang-format on

void fields(auto& io, Is<Suspect> auto& it) {
  io(it.kind, it.name, it.from, it.to, it.from_port, it.to_port, it.probability);
}

void fields(auto& io, Is<JobImpact> auto& it) {
  io(it.slurm_job, it.pod, it.user, it.program, it.slowdown);
}

void fields(auto& io, Is<Finding> auto& it) {
  io(it.id, it.suspect, it.alternatives, it.symptom, it.cause, it.confidence, it.added_delay_us,
     it.loss_rate, it.large_packets, it.began, it.ended, it.evidence, it.next_steps, it.jobs);
}

void fields(auto& io, Is<FindingLog::Entry> auto& it) {
  io(it.finding, it.announced);
}

void fields(auto& io, Is<KnownAgent> auto& it) {
  io(it.host, it.scope, it.last_heard, it.was_stopped, it.was_absent);
}

void fields(auto& io, Is<SavedHub> auto& it) {
  io(it.at.uptime, it.at.t, it.ledger.last_id, it.ledger.open, it.ledger.closed, it.agents,
     it.condemned, it.unsent);
}

void fields(auto& io, Is<Drains::Host> auto& it) {
  io(it.first_seen, it.last_seen, it.last_condemned, it.reason);
}

void fields(auto& io, Is<Silence> auto& it) {
  io(it.target, it.reason, it.until);
}

void fields(auto& io, Is<CableHistory> auto& it) {
  io(it.cable, it.small_us, it.large_us, it.ceiling_us);
}

}  // namespace wire

namespace {

constexpr uint32_t kStateVersion = 1;

// After a longer stop, the last batches before it are history like the rest.
constexpr double kLongestRestartSeconds = 600;

// State that cannot be read costs a finding its id, which is no reason to stay down.
template <class T>
T load_part(Store& store, const std::string& name) {
  const std::optional<std::string> bytes = store.state(name);
  try {
    if (bytes) return wire::decode<T>(kStateVersion, *bytes, "a later release wrote it");
  } catch (const Error& error) {
    log::warn("going on without the saved state of the {}: {}", name, error.what());
  }
  return {};
}

}  // namespace

void save(const SavedHub& hub, Changes& changes) {
  changes.state["hub"] = wire::encode(kStateVersion, hub);
}

void save(const Drains::State& drains, Changes& changes) {
  changes.state["drains"] = wire::encode(kStateVersion, drains);
}

void save(const std::vector<Silence>& silences, Changes& changes) {
  changes.state["silences"] = wire::encode(kStateVersion, silences);
}

void save(const std::vector<CableHistory>& cables, Changes& changes) {
  changes.state["cables"] = wire::encode(kStateVersion, cables);
}

Saved Saved::load(Store& store) {
  Saved saved{.hub = load_part<SavedHub>(store, "hub"),
              .drains = load_part<Drains::State>(store, "drains"),
              .silences = load_part<std::vector<Silence>>(store, "silences"),
              .cables = load_part<std::vector<CableHistory>>(store, "cables")};
  saved.uptime = std::max(saved.hub.at.uptime, store.latest_batch_uptime()) + 1;

  // A database of the first release has only the names of the hosts that were condemned.
  if (!store.state("drains")) {
    for (const std::string& host : saved.hub.condemned) {
      saved.drains[host] = {.last_condemned = saved.uptime};
    }
  }
  double from = saved.uptime - Monitor::kWindowSeconds;
  BatchList recent = store.batches({.from_uptime = from,
                                    .kinds = {Batch::Kind::current, Batch::Kind::lasting},
                                    .most_bytes = size_t{192} << 20});
  const double stopped =
      std::max(saved.hub.at.t, recent.batches.empty() ? 0 : recent.batches.back().at.t);
  if (HubClock::unix_seconds() - stopped < kLongestRestartSeconds) {
    saved.current = std::move(recent.batches);
  }
  from = saved.current.empty() ? saved.uptime : saved.current.front().at.uptime;
  saved.lasting =
      store.batches({.kinds = {Batch::Kind::lasting}, .most_bytes = size_t{16} << 20}).batches;
  std::erase_if(saved.lasting, [&](const Batch& batch) { return batch.at.uptime >= from; });
  return saved;
}

}  // namespace graylink::service
