#include "service/hub/job_history.hpp"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "core/util/text.hpp"
#include "service/hub/documents.hpp"
#include "service/hub/job_document.hpp"
#include "service/hub/link_log.hpp"

namespace graylink::service {
namespace {

constexpr int kJobVersion = 1;
constexpr uint64_t kLostRank = 0;  // its id, since it is no finding of the fabric

// A job is kept in view for a while after its last report, and a fault that begins then is not its.
constexpr double kOnsetDoubtSeconds = 10;
constexpr double kReportingSeconds = 6;
// Rows of one label that are closer than this are one run, which a restart of the hub divided.
constexpr double kSameRunSeconds = 3600;

double lost_in(const Json& incident, const Json& names) {
  double lost_s = 0;
  for (const Json& job : incident.value("jobs", Json::array())) {
    const auto is_ours = [&](const char* key) {
      return std::ranges::count(names, Json(job.value(key, ""))) > 0;
    };
    if (is_ours("slurm_job") || is_ours("pod") || is_ours("program"))
      lost_s = std::max(lost_s, job.value("lost_s", 0.0));
  }
  return lost_s;
}

void join_earlier(const Json& earlier, Json& run) {
  Json& job = run["job"];
  job["began"] = earlier.at("job").at("began");
  if (!job.contains("gbps") && earlier.at("job").contains("gbps"))
    job["gbps"] = earlier.at("job").at("gbps");
  for (const Json& incident : earlier.at("findings")) {
    Json& findings = run["findings"];
    const auto later = std::ranges::find_if(
        findings, [&](const Json& it) { return it.at("id") == incident.at("id"); });
    if (later == findings.end()) {
      findings.insert(findings.begin(), incident);
    } else if (lost_in(*later, run.at("names")) < lost_in(incident, run.at("names"))) {
      for (const char* key : {"jobs", "evidence"}) (*later)[key] = incident.at(key);
    }
  }
}

void answer_for_run(Json& run) {
  const std::string label = run.at("label");
  double lost_s = 0;
  size_t faults = 0;
  for (const Json& incident : run.at("findings")) {
    lost_s += lost_in(incident, run.at("names"));
    faults += incident.at("kind") == "host" || incident.at("kind") == "rank" ? 0 : 1;
  }
  const bool was_observed = run.at("observed");
  const bool has_findings = !run.at("findings").empty();
  run["status"] = name_of(was_observed ? Status::healthy : Status::unknown);
  if (has_findings) run["status"] = name_of(Status::degraded);
  run["is_network"] = faults > 0 || was_observed ? Json(faults > 0) : Json();
  if (lost_s > 0) run["job"]["lost_s"] = lost_s;
  if (faults > 0) {
    run["answer"] = fmt::format(
        "Yes: the network had {} on the paths of {}{}.", count_of(faults, "incident"), label,
        lost_s >= 1 ? fmt::format(", which cost it about {:.0f} s", lost_s) : "");
  } else if (has_findings) {
    run["answer"] =
        fmt::format("{}: {} was held up by a host or a rank, and no link of its was blamed.",
                    was_observed ? "No" : "Probably not", label);
  } else if (was_observed) {
    run["answer"] = fmt::format("No: none of the {} that {} used showed loss or delay.",
                                count_of(run.at("job").at("links"), "directed link"), label);
  } else {
    run["answer"] = fmt::format(
        "Unknown: no finding concerned {}, but not all of its paths could be seen.", label);
  }
}

}  // namespace

void JobHistory::follow(Run& run, const JobSummary& job, const HubView& view, const Stamp& now) {
  const bool is_first = std::exchange(run.seen, now.uptime) < 0;
  run.ended = now.t - job.idle_s;
  if (is_first || (job.idle_s < kReportingSeconds && job.qps >= run.summary.qps)) {
    run.summary = job;
    run.fabric = view.verdict->fabric;
    run.was_observed = job.links > 0 && job.unobserved_links == 0 &&
                       (job.status != Status::unknown || run.was_observed);
  }
  if (job.idle_s < kReportingSeconds && job.gbps) {
    run.gbps_sum += *job.gbps;
    ++run.gbps_samples;
  }
  const auto keep = [&](const Finding& finding) {
    const bool is_new = !run.incidents.contains(finding.id);
    const bool is_later =
        finding.id != kLostRank && finding.began.value_or(now.t) > run.ended + kOnsetDoubtSeconds;
    if (is_new && (run.incidents.size() == kMaxIncidents || is_later)) return;
    Json json = Json::parse(finding_json(finding, view));
    // What it cost the job is known only while the job reports.
    if (!is_new && lost_in(json, job.names) < lost_in(run.incidents[finding.id], job.names)) return;
    run.incidents[finding.id] = std::move(json);
    if (is_new) run.next_save = 0;
  };
  for (const Finding& finding : view.verdict->findings) {
    if (std::ranges::count(job.findings, finding.id) > 0) keep(finding);
  }
  if (job.lost_rank) keep(*job.lost_rank);
  // A fault that is found a moment later explains the lost rank.
  const auto is_kept = [&](uint64_t id) { return run.incidents.contains(id); };
  if (std::ranges::any_of(job.findings, is_kept)) run.incidents.erase(kLostRank);
}

JobRow JobHistory::row_of(const Run& run, const Stamp& now) {
  const JobSummary& job = run.summary;
  Json details = job_details(job);
  details["began"] = run.began;
  details["ended"] = run.ended;
  if (run.gbps_samples > 0) details["gbps"] = run.gbps_sum / run.gbps_samples;
  for (size_t i = 0; i < std::min(job.paths.size(), kMaxLinks); ++i)
    details["paths"].push_back(stored_name(*run.fabric, job.paths[i]));
  Json json = {{"version", kJobVersion},    {"label", job.label},
               {"names", job.names},        {"observed", run.was_observed},
               {"job", std::move(details)}, {"findings", Json::array()},
               {"notes", job.remarks},      {"unseen", job.unseen}};
  for (const auto& [id, incident] : run.incidents) json["findings"].push_back(incident);
  return {now, fmt::format("{:.3f} {}", run.began, job.label),
          fmt::format("\n{}\n", fmt::join(job.names, "\n")), dump(json)};
}

std::vector<JobRow> JobHistory::update(std::span<const JobSummary> jobs,
                                       std::span<const FindingLog::Entry> closed,
                                       const HubView& view, const Stamp& now, bool last) {
  for (const JobSummary& job : jobs) {
    auto [entry, is_new] = runs_.try_emplace(job.key);
    if (is_new)
      entry->second = {.summary = job,
                       .fabric = view.verdict->fabric,
                       .began = now.t - job.idle_s,
                       .next_save = now.uptime + kOnsetDoubtSeconds};
    follow(entry->second, job, view, now);
  }
  std::vector<JobRow> rows;
  for (auto it = runs_.begin(); it != runs_.end();) {
    Run& run = it->second;
    for (const auto& [finding, announced] : closed) {
      const auto incident = run.incidents.find(finding.id);
      if (incident == run.incidents.end()) continue;
      incident->second["outcome"] = name_of(finding.outcome);
      set_known(incident->second, "ended", finding.ended);
    }
    // Its row is in the store before the live answer goes.
    const bool is_over = run.seen < now.uptime;
    const bool has_stopped =
        now.t - run.ended >= kReportingSeconds && run.saved_until < run.ended - 1;
    if (last || is_over || has_stopped || now.uptime >= run.next_save) {
      rows.push_back(row_of(run, now));
      run.next_save = now.uptime + kSaveSeconds;
      run.saved_until = run.ended;
    }
    it = is_over ? runs_.erase(it) : std::next(it);
  }
  return rows;
}

std::string past_job_json(Store& store, const std::string& name, double now) {
  Json run;
  for (const std::string& text : store.jobs_named(name)) {
    const Json row = Json::parse(text, nullptr, false);
    if (!row.is_object() || row.value("version", 0) != kJobVersion) continue;
    if (run.is_null()) {
      run = row;
    } else if (row.at("label") == run.at("label") &&
               row.at("job").at("ended").get<double>() + kSameRunSeconds >
                   run.at("job").at("began").get<double>()) {
      join_earlier(row, run);
    }
  }
  if (run.is_null()) return "";
  answer_for_run(run);
  for (const char* key : {"version", "label", "names", "observed"}) run.erase(key);
  run["t"] = now;
  return dump(run);
}

}  // namespace graylink::service
