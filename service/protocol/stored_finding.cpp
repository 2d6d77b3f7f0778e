#include "service/protocol/stored_finding.hpp"

#include "base/log.hpp"

namespace graylink::service {
namespace {

void put(const Suspect& suspect, pb::Suspect& out) {
  out.set_kind(std::string(name_of(suspect.kind)));
  out.set_name(suspect.name);
  out.set_from(suspect.from);
  out.set_to(suspect.to);
  out.set_from_port(suspect.from_port);
  out.set_to_port(suspect.to_port);
  out.set_probability(suspect.probability);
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

}  // namespace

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
  out.set_repaired(finding.outcome == Finding::Outcome::repaired);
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
            codec::if_set(job.has_slowdown(), codec::finite(job.slowdown())),
            codec::if_set(job.has_gbps_before(), codec::finite(job.gbps_before())),
            codec::if_set(job.has_gbps_during(), codec::finite(job.gbps_during())),
            codec::if_set(job.has_lost_s(), codec::finite(job.lost_s()))};
  };
  Finding finding{
      .id = in.id(),
      .suspect = *suspect,
      .symptom = *symptom,
      .cause = cause_named(in.cause()).value_or(Cause::undetermined),
      .confidence = codec::finite(in.confidence()),
      .added_delay_us = codec::if_set(in.has_added_delay_us(), codec::finite(in.added_delay_us())),
      .loss_rate = codec::if_set(in.has_loss_rate(), codec::finite(in.loss_rate())),
      .rate_gbps = codec::if_set(in.rate_gbps() > 0, codec::finite(in.rate_gbps())),
      .expected_gbps = codec::if_set(in.expected_gbps() > 0, codec::finite(in.expected_gbps())),
      .large_packets = in.large_packets(),
      .began = codec::if_set(in.has_began(), codec::finite(in.began())),
      .ended = codec::if_set(in.has_ended(), codec::finite(in.ended())),
      .evidence = {in.evidence().begin(), in.evidence().end()},
      .next_steps = {in.next_steps().begin(), in.next_steps().end()},
      .jobs = codec::list_of(in.jobs(), job_of)};
  for (const pb::Suspect& other : in.alternatives()) {
    if (const auto alternative = restore(other)) finding.alternatives.push_back(*alternative);
  }
  if (finding.ended) finding.outcome = Finding::Outcome::recovered;
  if (in.unmeasured()) finding.outcome = Finding::Outcome::unmeasured;
  if (in.repaired()) finding.outcome = Finding::Outcome::repaired;
  return finding;
}

}  // namespace graylink::service
