#include "core/findings/job_map.hpp"

#include <bit>

#include "core/evidence/logs.hpp"
#include "core/util/text.hpp"

namespace graylink::jobs {
namespace {

// Ranks that run the same code number their QPs alike. Past this, numbers tell nothing of a peer.
constexpr size_t kMaxPossiblePeers = 16;
constexpr size_t kMaxRails = 16;

Tick window_begin(const Evidence& evidence) {
  return evidence.is_live() ? evidence.timeline().span.begin : 0;
}

class Placer {
 public:
  Placer(const Evidence& evidence, const FlowTable& table)
      : log_(evidence.logs().jobs), table_(table), since_(window_begin(evidence)) {
    for (const auto& [name, nic] : evidence.nics()) {
      auto node = table.fabric->find(name);
      if (!node) node = table.fabric->match(nic);
      if (!node || !table.router->is_nic(*node)) continue;
      nics_[nic.default_name()] = node;
      if (!nic.ip.empty()) nics_[nic.ip] = node;
    }
  }

  void place(Job& job) {
    by_numbers_.clear();
    job_nics_.clear();
    for (const JobLog::Process* process : job.processes) {
      for (const auto& [key, qp] : process->qps) {
        if (qp.heard < since_) continue;
        const QpReport& report = qp.latest;
        const auto nic = find({process->identity.host, report.device, report.src});
        job.qps.push_back({process, &qp, nic});
        if (nic) by_numbers_[{report.qpn, report.remote_qpn}].push_back(*nic);
        if (nic) job_nics_.push_back(*nic);
      }
    }
    std::ranges::sort(job_nics_);
    job_nics_.erase(std::ranges::unique(job_nics_).begin(), job_nics_.end());
    for (PlacedQp& qp : job.qps) {
      if (qp.nic) route(qp, *qp.nic);
    }
  }

 private:
  std::optional<NodeId> find(const NicIdentity& nic) {
    const auto [known, is_new] = nics_.try_emplace(nic.ip);
    if (!is_new && (known->second || nic.host.empty())) return known->second;
    const Topology& fabric = *table_.fabric;
    auto node = fabric.find(nic.ip);
    if (!node) node = fabric.match(nic.host.empty() ? NicIdentity{.host = nic.ip} : nic);
    return known->second = node && fabric.node(*node).is_nic() ? node : std::nullopt;
  }

  void add_route(PlacedQp& qp, NodeId from, const JobLog::Qp* sender, NodeId to) {
    Router& router = *table_.router;
    std::optional<Route> route;
    if (sender != nullptr && sender->latest.path) {
      std::vector<Waypoint> hops;
      for (const Hop& hop : *sender->latest.path) {
        const auto [known, is_new] = waypoints_.try_emplace({hop.name, hop.port});
        if (is_new) known->second = waypoint(*table_.fabric, hop);
        hops.push_back(known->second);
      }
      route = router.route(from, hops, to);
    }
    if (!route) route = router.route(from, to);
    if (route) qp.groups.insert(qp.groups.end(), route->begin(), route->end());
  }

  // The kernel lists a QP with its peer's number and not its address.
  std::vector<NodeId> peers_of(const QpReport& report) {
    if (!report.dst.empty()) {
      const auto peer = find({.ip = report.dst});
      return peer ? std::vector{*peer} : std::vector<NodeId>{};
    }
    const auto mirrors = by_numbers_.find({report.remote_qpn, report.qpn});
    const bool tells = report.remote_qpn != 0 && mirrors != by_numbers_.end() &&
                       mirrors->second.size() <= kMaxPossiblePeers;
    return tells ? mirrors->second : std::vector<NodeId>{};
  }

  // Each NIC's paths to a spread of the others cover the links between them all. Those next to it
  // in order are on other rails, and the rest at even steps.
  std::vector<NodeId> some_others(NodeId nic) const {
    const size_t count = job_nics_.size();
    const auto own =
        static_cast<size_t>(std::ranges::lower_bound(job_nics_, nic) - job_nics_.begin());
    const size_t step = std::max<size_t>(std::bit_floor(count / kMaxPossiblePeers), 1);
    std::vector<NodeId> others;
    for (size_t offset = 1; offset < count;
         offset += offset < std::min(step, kMaxRails) ? 1 : step - offset % step) {
      const NodeId other = job_nics_[(own + offset) % count];
      if (table_.host_of[other] != table_.host_of[nic]) others.push_back(other);
    }
    return others;
  }

  void route(PlacedQp& qp, NodeId nic) {
    const QpReport& report = qp.qp->latest;
    const std::vector<NodeId> peers = report.unlisted ? some_others(nic) : peers_of(report);
    if (peers.size() == 1 && !report.unlisted) qp.peer = peers.front();
    for (const NodeId peer : peers) {
      qp.knows_peer = true;
      if (peer == nic) continue;
      add_route(qp, nic, qp.qp, peer);
      add_route(qp, peer, log_.peer_of(*qp.qp), nic);
    }
    if (qp.knows_peer) return;
    for (const LinkId link : table_.fabric->links_from(nic))
      qp.groups.insert(qp.groups.end(), {link, reverse(link)});
  }

  const JobLog& log_;
  const FlowTable& table_;
  Tick since_;
  std::vector<NodeId> job_nics_;  // in order
  absl::flat_hash_map<std::string, std::optional<NodeId>> nics_;
  absl::flat_hash_map<std::pair<std::string, std::string>, Waypoint> waypoints_;
  absl::flat_hash_map<std::pair<uint32_t, uint32_t>, std::vector<NodeId>> by_numbers_;
};

bool is_on(const Suspect& suspect, LinkId link, const FlowTable& table) {
  if (suspect.kind == Suspect::Kind::link) return suspect.id == link;
  const NodeId head = table.router->head(link);
  if (suspect.kind != Suspect::Kind::host) return suspect.id == head;
  return table.router->is_nic(head) &&
         equal_ignoring_case(table.hosts[table.host_of[head]].name, suspect.name);
}

}  // namespace

std::vector<Job> list_jobs(const Evidence& evidence) {
  const JobLog::Processes& processes = evidence.logs().jobs.processes();
  const Tick since = processes.empty() ? 0 : window_begin(evidence);
  std::map<std::string, Job> by_key;
  for (const auto& [key, process] : processes) {
    if (process.heard >= since) by_key[job_key(process.identity)].processes.push_back(&process);
  }
  std::vector<Job> jobs;
  jobs.reserve(by_key.size());
  for (auto& [key, job] : by_key) jobs.push_back(std::move(job));
  return jobs;
}

void place(std::span<Job> jobs, const Evidence& evidence, const FlowTable& table) {
  if (jobs.empty()) return;
  Placer placer(evidence, table);
  for (Job& job : jobs) placer.place(job);
}

Crossing crossing_of(const PlacedQp& qp, const Finding& finding, const FlowTable& table) {
  const auto is_suspected = [&](LinkId link) {
    const auto holds = [&](const Suspect& suspect) { return is_on(suspect, link, table); };
    return holds(finding.suspect) || std::ranges::any_of(finding.alternatives, holds);
  };
  Crossing crossing = Crossing::no;
  for (const GroupId group : qp.groups) {
    const std::span<const LinkId> links = table.router->groups().links(group);
    if (std::ranges::all_of(links, [&](LinkId it) { return is_on(finding.suspect, it, table); }))
      return Crossing::yes;
    if (std::ranges::any_of(links, is_suspected)) crossing = Crossing::maybe;
  }
  return crossing;
}

std::string host_of(const Job& job, const JobLog::Process& process, const FlowTable& table) {
  const auto qp = std::ranges::find_if(
      job.qps, [&](const PlacedQp& it) { return it.process == &process && it.nic; });
  const std::string& host = qp != job.qps.end() && qp->nic ? table.fabric->node(*qp->nic).host : "";
  // A NIC that is known only by its address is its own host.
  return host.empty() || canonical_ip(host) ? process.identity.host : host;
}

JobImpact impact_of(const JobProcess& process) {
  return {process.slurm_job, process.pod, process.user, process.program};
}

}  // namespace graylink::jobs
