#include "service/hub/job_document.hpp"

#include <fmt/core.h>

#include "core/util/json_writer.hpp"
#include "core/util/text.hpp"
#include "service/hub/documents.hpp"

namespace graylink::service {
namespace {

// Sets "is_network" and "answer".
void answer(const JobSummary& job, bool has_network_finding, Json& json) {
  const bool is_clear = job.unobserved_links == 0 && job.links > 0;
  if (has_network_finding) {
    json["is_network"] = true;
    json["answer"] = fmt::format("Yes: the network has a fault on the paths of {}.", job.label);
  } else if (job.status == Status::degraded) {
    if (is_clear) json["is_network"] = false;
    json["answer"] =
        fmt::format("{}: {} is held up by a host or a rank, and no link of its is blamed.",
                    is_clear ? "No" : "Probably not", job.label);
  } else if (job.status == Status::healthy) {
    json["is_network"] = false;
    json["answer"] = fmt::format("No: none of the {} that {} uses shows loss or delay.",
                                 count_of(job.links, "directed link"), job.label);
  } else {
    json["answer"] = fmt::format(
        "Unknown: no finding concerns {}{}, but not all of its paths could be seen.", job.label,
        job.counted_nics > 0
            ? fmt::format(" or the counters of its {}", count_of(job.counted_nics, "NIC"))
            : "");
  }
}

void describe(const JobSummary& job, const HubView& view, Json& json) {
  bool has_network_finding = false;
  for (const Finding& finding : view.verdict->findings) {
    if (std::ranges::count(job.findings, finding.id) == 0) continue;
    json["findings"].push_back(Json::parse(finding_json(finding, view)));
    has_network_finding = has_network_finding || finding.suspect.kind != Suspect::Kind::host;
  }
  if (job.lost_rank) json["findings"].push_back(Json::parse(finding_json(*job.lost_rank, view)));
  json["status"] = name_of(job.status);
  answer(job, has_network_finding, json);
  json["job"] = job_details(job);
  json["notes"] = job.remarks;
  json["unseen"] = job.unseen;
}

}  // namespace

Json job_details(const JobSummary& job) {
  Json json = {{"hosts", job.hosts},
               {"processes", job.processes},
               {"qps", job.qps},
               {"uncovered_qps", job.uncovered_qps},
               {"links", job.links},
               {"unobserved_links", job.unobserved_links},
               {"counted_nics", job.counted_nics}};
  set_known(json, "gbps", job.gbps);
  return json;
}

std::string job_json(const HubView& view, std::span<const JobSummary> jobs, const std::string& id) {
  std::vector<const JobSummary*> matches;
  for (const JobSummary& job : jobs) {
    if (std::ranges::count(job.names, id) > 0) matches.push_back(&job);
  }
  Json json = {{"status", name_of(Status::unknown)},
               {"is_network", nullptr},
               {"answer", ""},
               {"findings", Json::array()},
               {"notes", Json::array()},
               {"unseen", Json::array()},
               {"t", view.now}};
  if (matches.size() == 1) {
    describe(*matches.front(), view, json);
  } else if (matches.empty()) {
    json["answer"] = fmt::format(
        "Unknown: no agent has seen a connected QP of job {} within the hub's retention; check "
        "that it "
        "uses RDMA, and has an agent on each host.",
        quote(id));
  } else {
    std::vector<std::string> labels;
    labels.reserve(matches.size());
    for (const JobSummary* job : matches) labels.push_back(job->label);
    json["answer"] = fmt::format("Unknown: {} names {}; give a Slurm job's id or a pod's name.",
                                 quote(id), list_some(labels, 4));
  }
  return dump(json);
}

}  // namespace graylink::service
