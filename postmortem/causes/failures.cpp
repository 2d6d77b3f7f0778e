// A process that dies takes its QPs with it, and its peers then report what looks like a cut cable.
#include <algorithm>
#include <set>

#include <fmt/core.h>

#include "core/topology/names.hpp"
#include "core/util/text.hpp"
#include "postmortem/causes/causes.hpp"

namespace graylink::postmortem {
namespace {

// A job that went on for longer than this had handled the error. The longest usual timeout of a
// collective is half an hour.
constexpr double kHandledSeconds = 2400;
constexpr uint64_t kHandledLines = 2000;  // without times
constexpr uint64_t kLinesPerRank = 100;

constexpr size_t kMaxFailuresNamed = 4;  // of more, the first stands for all
constexpr size_t kMaxFailuresWeighed = 256;
constexpr double kFailedFirst = 0.95;

class FailureJudge {
 public:
  explicit FailureJudge(const Account& account) : account_(account) {
    for (const Event& event : account.events) {
      if (is_symptom(event) || event.what == Event::What::peer_closed) symptoms_.push_back(&event);
      if (event.what != Event::What::timeout) continue;
      const std::string peer = peer_of(event, account, {});
      is_any_peer_unknown_ =
          is_any_peer_unknown_ || peer.empty() || canonical_ip(peer) || peer == event.peer_nic;
      peers_.insert(short_name(peer));
    }
  }

  bool is_first(const Event& event) const {
    using enum Event::What;
    const bool ends_the_job = event.what == crash || event.what == node_lost;
    // A closed connection is reported at once, and may get into the log ahead of its cause.
    const bool follows = std::ranges::any_of(symptoms_, [&](const Event* it) {
      const bool counts = it->of_kernel ? it->role == Moment::Role::cause
                                        : it->what != peer_closed || event.what == exited;
      return counts && Account::precedes(*it, event);
    });
    const bool is_bystander = !peers_.empty() && !is_any_peer_unknown_ &&
                              !event.origin.host.empty() &&
                              !peers_.contains(short_name(event.origin.host));
    if (follows || is_bystander) return false;
    if (ends_the_job && symptoms_.empty()) return is_near_end(event);
    return std::ranges::any_of(symptoms_, [&](const Event* it) { return leads_to(event, *it); }) ||
           (ends_the_job && is_near_end(event));
  }

 private:
  uint64_t lines_of_aftermath() const {
    return kHandledLines +
           kLinesPerRank * std::max<uint64_t>(account_.world_size, symptoms_.size());
  }

  bool is_near_end(const Event& event) const {
    return account_.files[event.file].lines - event.last_line < lines_of_aftermath();
  }

  bool leads_to(const Event& event, const Event& symptom) const {
    if (symptom.of_kernel) return false;
    if (event.origin.t && symptom.origin.t && event.count == 1)
      return std::abs(*symptom.origin.t - *event.origin.t) < kHandledSeconds;
    return event.file == symptom.file && symptom.line > event.line &&
           symptom.line < event.last_line + lines_of_aftermath();
  }

  const Account& account_;
  std::vector<const Event*> symptoms_;
  std::set<std::string> peers_;  // that timeouts name
  bool is_any_peer_unknown_ = false;
};

}  // namespace

bool is_symptom(const Event& event) {
  using enum Event::What;
  switch (event.what) {
    case link_down:
    case fatal_error:
    case cancelled:
    case timeout:
    case flush:
    case failed_completion:
    case watchdog:
    case aborted:
      return true;
    default:
      return false;
  }
}

Failures first_failures(Account& account) {
  std::vector<Event*> first;
  const FailureJudge judge(account);
  size_t weighed = 0;
  for (Event& event : account.events) {
    if (event.origin.host.empty() && event.origin.rank)
      event.origin.host = account.host_of(*event.origin.rank);
    if (event.what < Event::What::crash || event.what > Event::What::host_fault) continue;
    if (++weighed <= kMaxFailuresWeighed && judge.is_first(event)) first.push_back(&event);
  }
  // An exit status or a host adds nothing to a rank's own account.
  const auto worth = [](const Event* it) {
    return std::pair(it->what != Event::What::exited, it->origin.rank.has_value());
  };
  if (first.empty()) return {};
  const auto best = worth(std::ranges::max(first, {}, worth));
  std::erase_if(first, [&](const Event* it) { return worth(it) < best; });

  std::map<std::string, std::vector<Event*>> by_owner;
  for (Event* event : first) by_owner[event->who()].push_back(event);
  const Event& lead = *first.front();
  const size_t owners = by_owner.size();
  if (owners > kMaxFailuresNamed)
    std::erase_if(by_owner, [&](const auto& it) { return it.first != lead.who(); });
  Failures failures;
  failures.is_only_silence = lead.what == Event::What::node_lost;
  failures.summary =
      fmt::format("{} failed first ({}){}", lead.who().empty() ? "a process" : lead.who(),
                  lead.detail, owners > 1 ? ", as did " + count_of(owners - 1, "other") : "");
  for (const auto& [who, events] : by_owner) {
    for (Event* event : events) event->role = Moment::Role::cause;
    if (who.empty()) continue;
    const Origin& origin = events.front()->origin;
    Finding& finding = failures.findings.emplace_back(finding_on(
        {origin.rank ? Suspect::of_rank(*origin.rank, origin.host) : Suspect::of_host(origin.host)},
        Symptom::crash, kFailedFirst));
    for (const Event* event : events)
      finding.evidence.push_back(fmt::format("{}: {}", account.source_of(*event), event->detail));
    finding.evidence.emplace_back(
        "no connection or collective is known to have failed before that");
    finding.next_steps = {
        "Leave the cables alone. Read this process's output up to that line, and its host's kernel "
        "log for the GPU's Xid errors and the out-of-memory killer."};
  }
  return failures;
}

}  // namespace graylink::postmortem
