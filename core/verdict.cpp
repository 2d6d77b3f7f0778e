#include "core/verdict.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include <fmt/core.h>

#include "core/json_writer.hpp"

namespace graylink {
namespace {

// Four significant digits: more would claim a precision that no estimate has.
double rounded(double value) {
  return std::strtod(fmt::format("{:.4g}", value).c_str(), nullptr);
}

Json place_json(const Suspect& suspect) {
  Json json = Json::object();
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
  return json;
}

Json job_json(const JobImpact& job) {
  Json json = Json::object();
  set_known(json, "slurm_job", job.slurm_job);
  set_known(json, "pod", job.pod);
  set_known(json, "user", job.user);
  set_known(json, "program", job.program);
  if (job.slowdown) json["slowdown"] = rounded(*job.slowdown);
  return json;
}

Json finding_json(const Finding& finding) {
  Json json = suspect_json(finding.suspect, finding);
  set_known(json, "began", finding.began);
  set_known(json, "ended", finding.ended);
  json["alternatives"] = Json::array();
  for (const Suspect& alternative : finding.alternatives) {
    json["alternatives"].push_back(suspect_json(alternative, finding));
  }
  json["evidence"] = finding.evidence;
  json["next_steps"] = finding.next_steps;
  for (const JobImpact& job : finding.jobs) json["jobs"].push_back(job_json(job));
  return json;
}

template <class Enum, class... Names>
std::string_view pick(Enum value, Names... names) {
  return std::array{names...}.at(static_cast<size_t>(value));
}

}  // namespace

Suspect Suspect::of_link(const Topology& fabric, LinkId link) {
  return {.kind = Kind::link,
          .id = link,
          .from = fabric.node(fabric.from(link).node).name,
          .to = fabric.node(fabric.to(link).node).name,
          .from_port = fabric.from(link).name,
          .to_port = fabric.to(link).name};
}

Suspect Suspect::of_node(const Topology& fabric, NodeId node) {
  return {.kind = fabric.node(node).is_nic() ? Kind::nic : Kind::network_switch,
          .id = node,
          .name = fabric.node(node).name};
}

std::string Suspect::label() const {
  if (kind == Kind::link) return fmt::format("{} → {}", from, to);
  return fmt::format("{} {}", kind == Kind::nic ? "NIC" : name_of(kind), name);
}

bool Suspect::is_reverse_of(const Suspect& other) const {
  return kind == Kind::link && other.kind == Kind::link && id == reverse(other.id);
}

bool Finding::names_one_cable() const {
  return std::ranges::all_of(alternatives,
                             [&](const Suspect& other) { return other.is_reverse_of(suspect); });
}

bool Finding::direction_is_known() const {
  return std::ranges::none_of(alternatives,
                              [&](const Suspect& other) { return other.is_reverse_of(suspect); });
}

std::string_view name_of(Status status) {
  return pick(status, "healthy", "degraded", "unknown");
}

std::string_view name_of(Symptom symptom) {
  return pick(symptom, "delay", "loss", "errors", "down", "rate", "light", "pause", "unreachable",
              "absent", "straggler", "bandwidth");
}

std::string_view name_of(Cause cause) {
  return pick(cause, "corruption", "silent_drop", "reduced_rate", "added_delay", "congestion",
              "pause_storm", "flap", "slow_host", "driver", "undetermined", "small_mtu");
}

std::string_view name_of(Suspect::Kind kind) {
  return pick(kind, "link", "switch", "nic", "host");
}

std::string to_json_text(const Verdict& verdict) {
  Json findings = Json::array();
  for (const Finding& finding : verdict.findings) findings.push_back(finding_json(finding));
  Json unobserved = Json::array();
  for (const LinkId link : verdict.unobserved) {
    unobserved.push_back(place_json(Suspect::of_link(*verdict.fabric, link)));
  }
  Json summary = {{"links", verdict.fabric->link_count()},
                  {"flows", verdict.flows},
                  {"packets", verdict.packets}};
  if (verdict.typical_rtt_us) summary["typical_rtt_us"] = rounded(*verdict.typical_rtt_us);
  if (verdict.least_delay_us) summary["least_delay_us"] = rounded(*verdict.least_delay_us);
  return dump({{"status", name_of(verdict.status)},
               {"findings", std::move(findings)},
               {"unobserved", std::move(unobserved)},
               {"notes", verdict.notes},
               {"summary", std::move(summary)}},
              2);
}

}  // namespace graylink
