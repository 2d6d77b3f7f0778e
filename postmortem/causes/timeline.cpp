#include <algorithm>
#include <cmath>
#include <set>

#include <fmt/core.h>

#include "core/util/text.hpp"
#include "postmortem/causes/causes.hpp"

namespace graylink::postmortem {
namespace {

constexpr size_t kMaxMoments = 24;

std::string against(const Event& event, const Account& account, const Topology& fabric) {
  const std::string peer = peer_of(event, account, fabric);
  if (peer.empty()) return "";
  const bool has_nic = !event.peer_nic.empty() && event.peer_nic != peer;
  return fmt::format(" against {}{}", peer, has_nic ? " (" + event.peer_nic + ")" : "");
}

std::string with_words(std::string_view sentence, const Event& event) {
  return event.detail.empty() ? std::string(sentence)
                              : fmt::format("{} ({})", sentence, event.detail);
}

}  // namespace

std::string sentence_of(const Event& event, const Account& account, const Topology& fabric) {
  using enum Event::What;
  switch (event.what) {
    case link_down:
      return with_words("the link went down", event);
    case link_up:
      return "the link came up";
    case overheating:
      return with_words(
          event.detail.starts_with("Cable") ? "the module overheated" : "the NIC overheated",
          event);
    case fatal_error:
      return with_words("the NIC had a fatal error", event);
    case absent:
      return "failed to pass a monitored barrier";
    case cancelled:
      return with_words("Slurm cancelled the job", event);
    case on_sockets:
      return "NCCL uses TCP sockets, and not RDMA";
    case timeout:
      return event.peer.empty() && event.peer_nic.empty()
                 ? "a QP ran out of retries"
                 : "timed out" + against(event, account, fabric);
    case flush:
      return fmt::format("a request{}{} was flushed", event.peer.empty() ? "" : " with ",
                         event.peer.empty() ? "" : peer_of(event, account, fabric));
    case failed_completion:
      return fmt::format("a request failed with {}{}",
                         event.detail.empty() ? status_name(event.status) : event.detail,
                         against(event, account, fabric));
    case peer_closed:
      return fmt::format("{} closed the connection",
                         event.peer.empty() ? "a peer" : peer_of(event, account, fabric));
    case watchdog:
      return fmt::format("waited in {} until its timeout", event.detail);
    default:
      return event.detail;
  }
}

std::vector<Moment> timeline_of(const Account& account, const Topology& fabric) {
  std::vector<const Event*> events;
  events.reserve(account.events.size());
  for (const Event& event : account.events) events.push_back(&event);
  std::ranges::stable_sort(events, {},
                           [](const Event* it) { return std::pair(it->file, it->line); });

  // A line without a time stays behind the one before it in its file.
  std::vector<std::pair<double, const Event*>> ordered;
  for (const Event* event : events) {
    const bool continues = !ordered.empty() && ordered.back().second->file == event->file;
    const double unknown = event->role == Moment::Role::cause ? -HUGE_VAL : 0;
    ordered.emplace_back(event->origin.t.value_or(continues ? ordered.back().first : unknown),
                         event);
  }
  std::ranges::stable_sort(ordered, {}, [](const auto& it) { return it.first; });

  // The victims of one thing share a line.
  std::vector<Moment> moments;
  std::vector<std::set<std::string>> owners;
  std::map<std::string, size_t> index;
  for (const auto& [t, event] : ordered) {
    const std::string text = sentence_of(*event, account, fabric);
    const auto [entry, is_new] = index.try_emplace(
        event->role == Moment::Role::cause ? text + event->who() : text, moments.size());
    if (is_new) {
      moments.push_back({event->origin.t, event->role, "", text, 0, account.source_of(*event)});
      owners.emplace_back();
    }
    moments[entry->second].count += event->count;
    if (!event->who().empty()) owners[entry->second].insert(event->who());
  }
  std::vector<Moment> kept;
  size_t others = 0;
  for (size_t i = 0; i < moments.size() && kept.size() < 2 * kMaxMoments; ++i) {
    if (moments[i].role != Moment::Role::cause && ++others > kMaxMoments) continue;
    std::vector<std::string> names(owners[i].begin(), owners[i].end());
    std::ranges::sort(names, natural_less);
    moments[i].who = list_some(names, 4);
    kept.push_back(std::move(moments[i]));
  }
  return kept;
}

}  // namespace graylink::postmortem
