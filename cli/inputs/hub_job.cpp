#include "cli/inputs/hub_job.hpp"

#include <absl/strings/numbers.h>

#include "base/command_output.hpp"
#include "core/util/error.hpp"

namespace graylink::cli {
namespace {

using namespace std::chrono_literals;

// An agent that cannot read a job's environment knows only its number. For "36_1", "36+1" or a
// SLUID, Slurm has that.
std::optional<std::string> slurm_number_of(const std::string& id) {
  const bool is_part = id.find_first_of("_+") != std::string::npos &&
                       id.find_first_not_of("0123456789_+") == std::string::npos;
  if (!is_part && (id.size() != 14 || !id.starts_with('s'))) return std::nullopt;
  uint32_t number = 0;
  const auto line = output_of({"squeue", "--noheader", "--format=%A", "--jobs=" + id}, 5s);
  if (!line || !absl::SimpleAtoi(*line, &number)) return std::nullopt;
  return std::to_string(number);
}

Suspect suspect_in(const Json& json) {
  return {.kind = suspect_kind_named(json.value("kind", "")).value_or(Suspect::Kind::host),
          .id = Suspect::kOffFabric,
          .name = json.value("name", ""),
          .from = json.value("from", ""),
          .to = json.value("to", ""),
          .from_port = json.value("from_port", ""),
          .to_port = json.value("to_port", ""),
          .probability = json.value("probability", 0.0),
          .rank = json.value("rank", 0U)};
}

Finding finding_in(const Json& json) {
  const auto figure = [&](const char* key) {
    return json.contains(key) ? std::optional<double>(json.at(key)) : std::nullopt;
  };
  Finding finding{.suspect = suspect_in(json),
                  .symptom = symptom_named(json.value("symptom", "")).value_or(Symptom::loss),
                  .cause = cause_named(json.value("cause", "")).value_or(Cause::undetermined),
                  .confidence = json.at("confidence"),
                  .added_delay_us = figure("added_delay_us"),
                  .loss_rate = figure("loss_rate"),
                  .rate_gbps = figure("rate_gbps"),
                  .expected_gbps = figure("expected_gbps"),
                  .began = figure("began"),
                  .ended = figure("ended"),
                  .evidence = json.at("evidence"),
                  .next_steps = json.at("next_steps")};
  for (const Json& other : json.at("alternatives"))
    finding.alternatives.push_back(suspect_in(other));
  return finding;
}

[[noreturn]] void refuse_answer() {
  throw Error("the answer is not a verdict; check that --hub names a graylink hub");
}

}  // namespace

Json ask_about_job(const HubLinkOptions& hub, const std::string& id) {
  const auto ask = [&](const std::string& name) {
    Json answer = Json::parse(
        hub.ask("GET", "/api/v1/verdict?job=" + service::url_escaped(name), "", kHubTimeout),
        nullptr, false);
    if (!answer.contains("answer") || !answer.at("answer").is_string()) refuse_answer();
    return answer;
  };
  Json answer = ask(id);
  const auto number = answer.contains("job") ? std::nullopt : slurm_number_of(id);
  if (number) answer = ask(*number);
  // Without Slurm's cgroups, every part of a heterogeneous step goes by the first one's number.
  const size_t plus = id.find('+');
  return answer.contains("job") || plus == std::string::npos || plus == 0 ? answer
                                                                          : ask(id.substr(0, plus));
}

std::vector<Finding> findings_in(const Json& answer) {
  std::vector<Finding> findings;
  try {
    for (const Json& finding : answer.at("findings")) findings.push_back(finding_in(finding));
  } catch (const Json::exception&) {
    refuse_answer();
  }
  return findings;
}

}  // namespace graylink::cli
