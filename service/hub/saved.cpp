#include "service/hub/saved.hpp"

#include "service/hub/clock.hpp"
#include "service/protocol/stored_finding.hpp"
#include "service/store/state.hpp"

namespace graylink::service {
namespace {

using codec::if_set;
using codec::list_of;

// After a longer stop, the last batches before it are history like the rest.
constexpr double kLongestRestartSeconds = 600;

void take(const pb::SavedHub& in, Saved& saved) {
  const auto agent_of = [](const pb::SavedHub::Agent& it) -> KnownAgent {
    return {it.host(), it.scope(), codec::finite(it.last_heard()), it.was_stopped(),
            it.was_absent()};
  };
  SavedHub hub{.at = {codec::finite(in.uptime()), codec::finite(in.t())},
               .findings = {.last_id = in.last_id()},
               .agents = list_of(in.agents(), agent_of),
               .unsent = {in.unsent().begin(), in.unsent().end()}};
  for (const pb::SavedHub::Open& open : in.open()) {
    if (auto it = restore(open.finding())) hub.findings.open.push_back({*it, open.announced()});
  }
  for (const pb::Finding& closed : in.closed()) {
    if (auto it = restore(closed)) hub.findings.closed.push_back(*it);
  }
  saved.hub = std::move(hub);
  saved.uptime = std::max(saved.uptime, saved.hub.at.uptime + 1);
  for (const std::string& host : in.drained()) saved.drains[host].last_condemned = saved.uptime;
}

void take(const pb::Drains& in, Saved& saved) {
  saved.drains.clear();
  for (const pb::Drains::Host& it : in.hosts()) {
    saved.drains[it.name()] = {codec::finite(it.first_seen()), codec::finite(it.last_seen()),
                               if_set(it.has_last_drained(), codec::finite(it.last_drained())),
                               it.reason()};
  }
}

void take(const pb::Silences& in, Saved& saved) {
  saved.silences = list_of(in.silences(), [](const pb::Silences::Silence& it) {
    return Silence{it.target(), it.reason(), codec::finite(it.until())};
  });
}

void take(const pb::Cables& in, Saved& saved) {
  saved.cables = list_of(in.cables(), [](const pb::Cables::Cable& it) {
    return CableHistory{it.key(), codec::finite(it.small_us()), codec::finite(it.large_us()),
                        codec::finite(it.ceiling_us()),
                        codec::if_set(it.has_sending_us(), codec::finite(it.sending_us()))};
  });
}

template <class Message>
void load_part(Store& store, const std::string& name, Saved& saved) {
  load_state<Message>(store, name, [&](const Message& message) { take(message, saved); });
}

}  // namespace

void save(const SavedHub& hub, Changes& changes) {
  const codec::Owned<pb::SavedHub> out;
  out->set_uptime(hub.at.uptime);
  out->set_t(hub.at.t);
  out->set_last_id(hub.findings.last_id);
  for (const FindingLog::Entry& entry : hub.findings.open) {
    pb::SavedHub::Open& item = *out->add_open();
    put(entry.finding, *item.mutable_finding());
    item.set_announced(entry.announced);
  }
  for (const Finding& finding : hub.findings.closed) put(finding, *out->add_closed());
  for (const KnownAgent& agent : hub.agents) {
    pb::SavedHub::Agent& item = *out->add_agents();
    item.set_host(agent.host);
    item.set_scope(agent.scope);
    item.set_last_heard(agent.last_heard);
    item.set_was_stopped(agent.was_stopped);
    item.set_was_absent(agent.was_absent);
  }
  for (const std::string& call : hub.unsent) out->add_unsent(call);
  changes.state["hub"] = codec::serialize(kStoredVersion, *out);
}

void save(const Drains::State& drains, Changes& changes) {
  const codec::Owned<pb::Drains> out;
  for (const auto& [name, host] : drains) {
    pb::Drains::Host& item = *out->add_hosts();
    item.set_name(name);
    item.set_first_seen(host.first_seen);
    item.set_last_seen(host.last_seen);
    if (host.last_condemned) item.set_last_drained(*host.last_condemned);
    item.set_reason(host.reason);
  }
  changes.state["drains"] = codec::serialize(kStoredVersion, *out);
}

void save(const std::vector<Silence>& silences, Changes& changes) {
  const codec::Owned<pb::Silences> out;
  for (const Silence& silence : silences) {
    pb::Silences::Silence& item = *out->add_silences();
    item.set_target(silence.target);
    item.set_reason(silence.reason);
    item.set_until(silence.until);
  }
  changes.state["silences"] = codec::serialize(kStoredVersion, *out);
}

void save(const std::vector<CableHistory>& cables, Changes& changes) {
  const codec::Owned<pb::Cables> out;
  for (const CableHistory& cable : cables) {
    pb::Cables::Cable& item = *out->add_cables();
    item.set_key(cable.cable);
    item.set_small_us(cable.small_us);
    item.set_large_us(cable.large_us);
    item.set_ceiling_us(cable.ceiling_us);
    if (cable.sending_us) item.set_sending_us(*cable.sending_us);
  }
  changes.state["cables"] = codec::serialize(kStoredVersion, *out);
}

Saved Saved::load(Store& store) {
  Saved saved{.uptime = store.latest_batch_uptime() + 1};
  load_part<pb::SavedHub>(store, "hub", saved);
  load_part<pb::Drains>(store, "drains", saved);
  load_part<pb::Silences>(store, "silences", saved);
  load_part<pb::Cables>(store, "cables", saved);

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
