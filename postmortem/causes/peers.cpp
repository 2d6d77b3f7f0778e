// Failed connections, with or without a topology to place them on.
#include <algorithm>
#include <cmath>
#include <set>

#include <fmt/core.h>

#include "core/topology/names.hpp"
#include "core/util/statistics.hpp"
#include "core/util/text.hpp"
#include "postmortem/causes/causes.hpp"

namespace graylink::postmortem {
namespace {

// That one more pair meets at a host although the host is sound, as in a job of a few hosts.
constexpr double kSharedByChance = 0.2;
constexpr double kSurestPeer = 0.97;
constexpr size_t kMaxSharedPeers = 16;

// The hosts between which connections failed.
class PeerGraph {
 public:
  struct Vertex {
    std::string name;
    std::set<std::string> neighbours;
    std::vector<Event*> own;      // what it reported
    std::vector<Event*> against;  // and what others reported of it
  };

  void add(const std::string& host, const std::string& peer, Event& event) {
    if (host.empty() || peer.empty() || short_name(host) == short_name(peer)) return;
    link(host, peer).own.push_back(&event);
    link(peer, host).against.push_back(&event);
  }

  // The centre of a star: a host whose neighbours have few other failed pairs. Two pairs make one
  // only if there are no others, and the centre itself is silent.
  std::optional<Vertex> take_centre() {
    const auto degree = [](const auto& it) { return it.second.neighbours.size(); };
    const auto centre = std::ranges::max_element(vertices_, {}, degree);
    if (centre == vertices_.end() || degree(*centre) < 2) return std::nullopt;
    std::vector<double> around;
    for (const std::string& key : centre->second.neighbours)
      around.push_back(static_cast<double>(vertices_[key].neighbours.size()));
    if (static_cast<double>(degree(*centre)) < 2 * median(around) ||
        (degree(*centre) == 2 && (vertices_.size() > 3 || !centre->second.own.empty())))
      return std::nullopt;
    for (const std::string& key : centre->second.neighbours)
      vertices_[key].neighbours.erase(centre->first);
    return std::move(vertices_.extract(centre).mapped());
  }

 private:
  Vertex& link(const std::string& name, const std::string& other) {
    Vertex& vertex = vertices_[short_name(name)];
    vertex.name = name;
    vertex.neighbours.insert(short_name(other));
    return vertex;
  }

  std::map<std::string, Vertex> vertices_;
};

Suspect suspect_at(const PeerGraph::Vertex& centre) {
  std::set<std::string> devices;
  for (const Event* event : centre.own) devices.insert(event->device);
  Suspect suspect{.kind = Suspect::Kind::host, .id = Suspect::kOffFabric, .name = centre.name};
  if (!centre.against.empty() && centre.against.front()->peer_nic == centre.name) {
    suspect.kind = Suspect::Kind::nic;
  } else if (centre.against.empty() && devices.size() == 1 && !devices.contains("")) {
    suspect.kind = Suspect::Kind::nic;
    suspect.name = centre.own.front()->who();
  }
  return suspect;
}

Finding finding_at(const PeerGraph::Vertex& centre, bool has_timed_out) {
  const auto pairs = static_cast<double>(centre.neighbours.size());
  Finding finding =
      finding_on({suspect_at(centre)}, has_timed_out ? Symptom::unreachable : Symptom::crash,
                 std::min(kSurestPeer, 1 - std::pow(kSharedByChance, pairs - 1)));
  std::vector<std::string> others(centre.neighbours.begin(), centre.neighbours.end());
  std::ranges::sort(others, natural_less);
  if (!has_timed_out) {
    finding.evidence = {fmt::format(
        "it closed its connections to {}, so its process had ended while the network still worked",
        list_some(others, 6))};
    finding.next_steps = {fmt::format("Read the output and the kernel log of {}.", centre.name)};
    return finding;
  }
  finding.evidence = {
      fmt::format(fmt::runtime(centre.against.empty() ? "{1} timed out against {0}"
                                                      : "{0} timed out against {1}"),
                  list_some(others, 6), centre.name),
      "a dead cable, NIC or host looks like this, and so does a process that was killed"};
  finding.next_steps = {fmt::format(
      "Run `graylink collect` on {}, and give its file with this log: that tells a port "
      "that went down from a process that died.",
      centre.name.starts_with("LID ") ? "the host that `ibnetdiscover` lists with " + centre.name
                                      : centre.name)};
  return finding;
}

}  // namespace

std::string peer_of(const Event& event, const Account& account, const Topology& fabric) {
  for (const std::string* address : {&event.peer_nic, &event.peer}) {
    if (const auto known = account.hosts.find(*address); known != account.hosts.end())
      return known->second;
    if (const auto node = fabric.find(*address); node && !fabric.node(*node).host.empty())
      return fabric.node(*node).host;
  }
  return event.peer.empty() ? event.peer_nic : event.peer;
}

std::vector<Record> completion_records(const Account& account) {
  std::vector<Record> records;
  std::set<std::string> introduced;
  for (const Event& event : account.events) {
    if (event.status == 0 || (event.origin.host.empty() && event.address.empty())) continue;
    QpReport qp{.device = event.device, .src = event.address, .dst = event.peer_nic};
    if (!canonical_ip(qp.src) && !event.origin.host.empty()) {
      const NicIdentity nic{event.origin.host, event.device};
      qp.src = event.device.empty() ? nic.host : nic.default_name();
      if (!event.device.empty() && introduced.insert(qp.src).second)
        records.emplace_back(NicRecord{qp.src, nic});
    }
    if (!canonical_ip(qp.dst)) qp.dst = peer_of(event, account, {});
    // A log gives no QP's number, and the core needs one to tell connections apart.
    qp.qpn = static_cast<uint32_t>(records.size());
    qp.errors[status_name(event.status)] = event.count;
    JobRecord record{
        .process = {.host = event.origin.host, .pid = event.origin.pid, .slurm_job = account.job}};
    record.report = std::move(qp);
    records.push_back(boxed(std::move(record)));
  }
  return records;
}

std::vector<Finding> shared_peers(Account& account, const Topology& fabric, Event::What what) {
  PeerGraph graph;
  for (Event& event : account.events) {
    if (event.what == what)
      graph.add(event.origin.host.empty() ? event.who() : event.origin.host,
                peer_of(event, account, fabric), event);
  }
  std::vector<Finding> findings;
  while (findings.size() < kMaxSharedPeers) {
    const auto centre = graph.take_centre();
    // A host that finds its connections closed is still there.
    if (!centre || (what != Event::What::timeout && !centre->own.empty())) break;
    findings.push_back(finding_at(*centre, what == Event::What::timeout));
  }
  return findings;
}

std::optional<std::string> crossed_rails(const Account& account) {
  std::map<std::string, const Event*> by_address;
  for (const Event& event : account.events) {
    if (!event.address.empty() && !event.device.empty()) by_address[event.address] = &event;
  }
  std::optional<std::string> sentence;
  for (const Event& event : account.events) {
    const auto peer = by_address.find(event.peer_nic);
    if (event.what != Event::What::timeout || event.device.empty() || peer == by_address.end())
      continue;
    if (peer->second->device == event.device) return std::nullopt;  // so that is not the reason
    sentence = fmt::format(
        "The connection between {} and {} crosses rails. If the rails are not routed to each "
        "other, "
        "no cable is at fault: set NCCL_CROSS_NIC=0, or add the routes.",
        event.who(), peer->second->who());
  }
  return sentence;
}

}  // namespace graylink::postmortem
