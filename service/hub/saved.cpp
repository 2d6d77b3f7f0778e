#include "service/hub/saved.hpp"

#include "base/log.hpp"
#include "service/hub/clock.hpp"
#include "service/protocol/stored.hpp"

namespace graylink::service {
namespace {

using codec::if_set;
using codec::list_of;

// After a longer stop, the last batches before it are history like the rest.
constexpr double kLongestRestartSeconds = 600;

void put(const Suspect& suspect, pb::Suspect& out) {
  out.set_kind(std::string(name_of(suspect.kind)));
  out.set_name(suspect.name);
  out.set_from(suspect.from);
  out.set_to(suspect.to);
  out.set_from_port(suspect.from_port);
  out.set_to_port(suspect.to_port);
  out.set_probability(suspect.probability);
}

void put(const Finding& finding, pb::Finding& out) {
  out.set_id(finding.id);
  put(finding.suspect, *out.mutable_suspect());
  for (const Suspect& suspect : finding.alternatives) put(suspect, *out.add_alternatives());
  out.set_symptom(std::string(name_of(finding.symptom)));
  out.set_cause(std::string(name_of(finding.cause)));
  out.set_confidence(finding.confidence);
  if (finding.added_delay_us) out.set_added_delay_us(*finding.added_delay_us);
  if (finding.loss_rate) out.set_loss_rate(*finding.loss_rate);
  if (finding.rate_gbps) out.set_rate_gbps(*finding.rate_gbps);
  if (finding.expected_gbps) out.set_expected_gbps(*finding.expected_gbps);
  out.set_large_packets(finding.large_packets);
  out.set_unmeasured(finding.outcome == Finding::Outcome::unmeasured);
  if (finding.began) out.set_began(*finding.began);
  if (finding.ended) out.set_ended(*finding.ended);
  for (const std::string& sentence : finding.evidence) out.add_evidence(sentence);
  for (const std::string& sentence : finding.next_steps) out.add_next_steps(sentence);
  for (const JobImpact& job : finding.jobs) {
    pb::JobImpact& item = *out.add_jobs();
    item.set_slurm_job(job.slurm_job);
    item.set_pod(job.pod);
    item.set_user(job.user);
    item.set_program(job.program);
    if (job.slowdown) item.set_slowdown(*job.slowdown);
    if (job.gbps_before) item.set_gbps_before(*job.gbps_before);
    if (job.gbps_during) item.set_gbps_during(*job.gbps_during);
    if (job.lost_s) item.set_lost_s(*job.lost_s);
  }
}

std::optional<Suspect> restore(const pb::Suspect& in) {
  const std::optional<Suspect::Kind> kind = suspect_kind_named(in.kind());
  if (!kind) return std::nullopt;
  return Suspect{.kind = *kind,
                 .name = in.name(),
                 .from = in.from(),
                 .to = in.to(),
                 .from_port = in.from_port(),
                 .to_port = in.to_port(),
                 .probability = codec::finite(in.probability())};
}

// A later release may have stored names that this one lacks. That costs one finding at most.
std::optional<Finding> restore(const pb::Finding& in) {
  const std::optional<Suspect> suspect = restore(in.suspect());
  const std::optional<Symptom> symptom = symptom_named(in.symptom());
  if (!suspect || !symptom) {
    log::warn("leaving out saved finding {}: this release has no '{}' of a '{}'", in.id(),
              in.symptom(), in.suspect().kind());
    return std::nullopt;
  }
  const auto job_of = [](const pb::JobImpact& job) -> JobImpact {
    return {job.slurm_job(),
            job.pod(),
            job.user(),
            job.program(),
            if_set(job.has_slowdown(), codec::finite(job.slowdown())),
            if_set(job.has_gbps_before(), codec::finite(job.gbps_before())),
            if_set(job.has_gbps_during(), codec::finite(job.gbps_during())),
            if_set(job.has_lost_s(), codec::finite(job.lost_s()))};
  };
  Finding finding{
      .id = in.id(),
      .suspect = *suspect,
      .symptom = *symptom,
      .cause = cause_named(in.cause()).value_or(Cause::undetermined),
      .confidence = codec::finite(in.confidence()),
      .added_delay_us = if_set(in.has_added_delay_us(), codec::finite(in.added_delay_us())),
      .loss_rate = if_set(in.has_loss_rate(), codec::finite(in.loss_rate())),
      .rate_gbps = if_set(in.rate_gbps() > 0, codec::finite(in.rate_gbps())),
      .expected_gbps = if_set(in.expected_gbps() > 0, codec::finite(in.expected_gbps())),
      .large_packets = in.large_packets(),
      .began = if_set(in.has_began(), codec::finite(in.began())),
      .ended = if_set(in.has_ended(), codec::finite(in.ended())),
      .evidence = {in.evidence().begin(), in.evidence().end()},
      .next_steps = {in.next_steps().begin(), in.next_steps().end()},
      .jobs = list_of(in.jobs(), job_of)};
  for (const pb::Suspect& other : in.alternatives()) {
    if (const auto alternative = restore(other)) finding.alternatives.push_back(*alternative);
  }
  return finding;
}

void restore(const pb::SavedHub& in, Saved& saved) {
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
    if (auto it = restore(closed)) {
      it->outcome =
          closed.unmeasured() ? Finding::Outcome::unmeasured : Finding::Outcome::recovered;
      hub.findings.closed.push_back(*it);
    }
  }
  saved.hub = std::move(hub);
  saved.uptime = std::max(saved.uptime, saved.hub.at.uptime + 1);
  for (const std::string& host : in.drained()) saved.drains[host].last_condemned = saved.uptime;
}

void restore(const pb::Drains& in, Saved& saved) {
  saved.drains.clear();
  for (const pb::Drains::Host& it : in.hosts()) {
    saved.drains[it.name()] = {codec::finite(it.first_seen()), codec::finite(it.last_seen()),
                               if_set(it.has_last_drained(), codec::finite(it.last_drained())),
                               it.reason()};
  }
}

void restore(const pb::Silences& in, Saved& saved) {
  saved.silences = list_of(in.silences(), [](const pb::Silences::Silence& it) {
    return Silence{it.target(), it.reason(), codec::finite(it.until())};
  });
}

void restore(const pb::Cables& in, Saved& saved) {
  saved.cables = list_of(in.cables(), [](const pb::Cables::Cable& it) {
    return CableHistory{it.key(), codec::finite(it.small_us()), codec::finite(it.large_us()),
                        codec::finite(it.ceiling_us()),
                        codec::if_set(it.has_sending_us(), codec::finite(it.sending_us()))};
  });
}

// State that cannot be read costs a finding its id, which is no reason to stay down.
template <class Message>
void load_part(Store& store, const std::string& name, Saved& saved) {
  const std::optional<std::string> bytes = store.state(name);
  if (!bytes) return;
  try {
    codec::Owned<Message> message;
    parse_stored(*bytes, "a later release wrote it", message);
    restore(*message, saved);
  } catch (const Error& error) {
    log::warn("going on without the saved state of the {}: {}", name, error.what());
  }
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
