#include "service/hub/finding_log.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "core/util/text.hpp"

namespace graylink::service {
namespace {

auto place_of(const Suspect& suspect) {
  return std::tie(suspect.kind, suspect.name, suspect.from, suspect.from_port, suspect.to,
                  suspect.to_port);
}

bool names(const Finding& finding, const Suspect& suspect) {
  const auto is_it = [&](const Suspect& other) { return place_of(other) == place_of(suspect); };
  return is_it(finding.suspect) || std::ranges::any_of(finding.alternatives, is_it);
}

bool is_same_fault(const Finding& a, const Finding& b) {
  return a.symptom == b.symptom && (names(a, b.suspect) || names(b, a.suspect));
}

// Gives a suspect its id in this fabric. Returns false if it is not there.
bool relocate(Suspect& suspect, const Topology& fabric) {
  if (suspect.kind == Suspect::Kind::host || suspect.id == Suspect::kOffFabric) return true;
  const bool is_link = suspect.kind == Suspect::Kind::link;
  const auto node = fabric.find(is_link ? suspect.from : suspect.name);
  if (!node) return false;
  suspect.id = *node;
  if (!is_link) return true;
  return std::ranges::any_of(fabric.links_from(*node), [&](LinkId link) {
    suspect.id = link;
    return place_of(Suspect::of_link(fabric, link)) == place_of(suspect);
  });
}

bool relocate(Finding& finding, const Topology& fabric) {
  return relocate(finding.suspect, fabric) &&
         std::ranges::all_of(finding.alternatives,
                             [&](Suspect& it) { return relocate(it, fabric); });
}

}  // namespace

FindingLog::FindingLog(State state, double uptime)
    : state_(std::move(state)), grace_ends_(uptime + kGraceSeconds) {}

FindingLog::News FindingLog::update(Verdict& verdict, const Stamp& now) {
  std::map<uint64_t, Entry> live;
  std::vector<Entry> remembered;
  for (Entry& entry : std::exchange(state_.open, {})) {
    if (entry.source == 0) {
      remembered.push_back(std::move(entry));
    } else {
      live.emplace(entry.source, std::move(entry));
    }
  }

  News news;
  for (Finding& finding : verdict.findings) {
    Entry entry;
    const auto is_this = [&](const Entry& it) { return is_same_fault(it.finding, finding); };
    if (auto known = live.extract(finding.id)) {
      entry = std::move(known.mapped());
    } else if (const auto old = std::ranges::find_if(remembered, is_this);
               old != remembered.end()) {
      entry = std::move(*old);
      remembered.erase(old);
    }
    const bool is_new = entry.finding.id == 0;
    entry.source = std::exchange(finding.id, is_new ? ++state_.last_id : entry.finding.id);
    finding.began =
        is_new ? now.t - now.uptime + finding.began.value_or(now.uptime) : entry.finding.began;
    finding.ended.reset();
    entry.finding = finding;
    if (is_new) news.opened.push_back(finding);
    state_.open.push_back(std::move(entry));
  }

  for (Entry& entry : remembered) {
    // The hub knows at once whether a host is still silent.
    if (now.uptime >= grace_ends_ || entry.finding.symptom == Symptom::absent) {
      news.closed.push_back(std::move(entry));
      continue;
    }
    if (relocate(entry.finding, *verdict.fabric)) {
      verdict.findings.push_back(entry.finding);
      verdict.findings.back().evidence.emplace_back(
          "this was open when the hub last stopped, and new evidence has yet to confirm it");
      verdict.status = Status::degraded;
    }
    state_.open.push_back(std::move(entry));
  }
  for (auto& [source, entry] : live) news.closed.push_back(std::move(entry));
  for (Entry& entry : news.closed) {
    entry.finding.ended = now.t;
    state_.closed.insert(state_.closed.begin(), entry.finding);
  }
  state_.closed.resize(std::min(state_.closed.size(), kClosedKept));
  return news;
}

std::string host_of(const Node& nic) {
  return nic.host.empty() ? nic.name.substr(0, nic.name.find('/')) : nic.host;
}

std::vector<std::string> hosts_of(const Suspect& suspect, const Topology& fabric) {
  if (suspect.kind == Suspect::Kind::host) return {suspect.name};
  std::vector<std::string> hosts;
  for (const std::string* name : {&suspect.name, &suspect.from, &suspect.to}) {
    const auto node = name->empty() ? std::nullopt : fabric.find(*name);
    if (node && fabric.node(*node).is_nic()) hosts.push_back(host_of(fabric.node(*node)));
  }
  return hosts;
}

bool same_host(std::string_view a, std::string_view b) {
  if (a.size() > b.size()) std::swap(a, b);
  return equal_ignoring_case(a, b.substr(0, a.size())) &&
         (a.size() == b.size() || (b[a.size()] == '.' && !canonical_ip(b)));
}

}  // namespace graylink::service
