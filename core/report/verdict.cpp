#include "core/report/verdict.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include <fmt/core.h>

#include "core/util/json_writer.hpp"

namespace graylink {
namespace {

// Four significant digits: more would claim a precision that no estimate has.
double rounded(double value) {
  return std::strtod(fmt::format("{:.4g}", value).c_str(), nullptr);
}

Json place_json(const Suspect& suspect) {
  Json json = Json::object();
  if (suspect.kind == Suspect::Kind::rank) json["rank"] = suspect.rank;
  set_known(json, "name", suspect.name);
  set_known(json, "from", suspect.from);
  set_known(json, "to", suspect.to);
  set_known(json, "from_port", suspect.from_port);
  set_known(json, "to_port", suspect.to_port);
  return json;
}

Json suspect_json(const Suspect& suspect, const Finding& finding) {
  Json json = {{"kind", name_of(suspect.kind)}};
  json.update(place_json(suspect));
  json["symptom"] = name_of(finding.symptom);
  json["cause"] = name_of(finding.cause);
  json["confidence"] = rounded(finding.confidence);
  json["probability"] = rounded(suspect.probability);
  if (finding.added_delay_us) json["added_delay_us"] = rounded(*finding.added_delay_us);
  if (finding.loss_rate) json["loss_rate"] = rounded(*finding.loss_rate);
  if (finding.rate_gbps) json["rate_gbps"] = rounded(*finding.rate_gbps);
  if (finding.expected_gbps) json["expected_gbps"] = rounded(*finding.expected_gbps);
  return json;
}

Json job_json(const JobImpact& job) {
  Json json = Json::object();
  set_known(json, "slurm_job", job.slurm_job);
  set_known(json, "pod", job.pod);
  set_known(json, "user", job.user);
  set_known(json, "program", job.program);
  for (const auto& [key, figure] : {std::pair{"slowdown", job.slowdown},
                                    {"gbps_before", job.gbps_before},
                                    {"gbps_during", job.gbps_during},
                                    {"lost_s", job.lost_s}}) {
    if (figure) json[key] = rounded(*figure);
  }
  return json;
}

Json moment_json(const Moment& moment) {
  Json json = Json::object();
  set_known(json, "t", moment.t);
  json["role"] = std::array{"cause", "effect", "context"}.at(static_cast<size_t>(moment.role));
  set_known(json, "who", moment.who);
  json["text"] = moment.text;
  json["count"] = moment.count;
  set_known(json, "source", moment.source);
  return json;
}

}  // namespace

std::string_view name_of(Status status) {
  return std::array{"healthy", "degraded", "unknown"}.at(static_cast<size_t>(status));
}

Json to_json(const Finding& finding) {
  Json json = suspect_json(finding.suspect, finding);
  set_known(json, "began", finding.began);
  set_known(json, "ended", finding.ended);
  set_known(json, "group", finding.group);
  json["alternatives"] = Json::array();
  for (const Suspect& alternative : finding.alternatives) {
    json["alternatives"].push_back(suspect_json(alternative, finding));
  }
  json["evidence"] = finding.evidence;
  json["next_steps"] = finding.next_steps;
  for (const JobImpact& job : finding.jobs) json["jobs"].push_back(job_json(job));
  return json;
}

Json to_json(const Verdict& verdict) {
  Json findings = Json::array();
  for (const Finding& finding : verdict.findings) findings.push_back(to_json(finding));
  Json unobserved = Json::array();
  for (const LinkId link : verdict.unobserved) {
    unobserved.push_back(place_json(Suspect::of_link(*verdict.fabric, link)));
  }
  Json summary = {{"links", verdict.fabric->link_count()},
                  {"flows", verdict.flows},
                  {"packets", verdict.packets}};
  if (verdict.typical_rtt_us) summary["typical_rtt_us"] = rounded(*verdict.typical_rtt_us);
  if (verdict.least_delay_us) summary["least_delay_us"] = rounded(*verdict.least_delay_us);
  if (verdict.least_rate_loss) summary["least_rate_loss"] = rounded(*verdict.least_rate_loss);
  Json json = {{"status", name_of(verdict.status)}};
  set_known(json, "reason", verdict.reason);
  set_known(json, "answer", verdict.answer);
  json["findings"] = std::move(findings);
  for (const Moment& moment : verdict.timeline) json["timeline"].push_back(moment_json(moment));
  set_known(json, "next_steps", verdict.next_steps);
  for (const FindingGroup& group : verdict.groups)
    json["groups"].push_back({{"name", group.name}, {"headline", group.headline}});
  json["unobserved"] = std::move(unobserved);
  json["notes"] = verdict.notes;
  json["summary"] = std::move(summary);
  return json;
}

std::string to_json_text(const Verdict& verdict) {
  return dump(to_json(verdict), 2);
}

}  // namespace graylink
