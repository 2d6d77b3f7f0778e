#include "postmortem/causes/postmortem.hpp"

#include <algorithm>
#include <set>

#include <fmt/core.h>

#include "core/headline.hpp"
#include "core/util/text.hpp"

namespace graylink::postmortem {
namespace {

constexpr size_t kMaxRanksNamed = 64;

constexpr std::string_view kCollectStep =
    "Run `srun graylink collect --output hosts/` on the job's hosts, and give that folder with the "
    "logs. It has their kernel logs and the state of their ports.";
constexpr std::string_view kRouteStep =
    "If it failed at its start, check the GID index and the routes between the two; `graylink "
    "check` on both hosts tests them.";
constexpr std::string_view kDumpStep =
    "Set TORCH_NCCL_TRACE_BUFFER_SIZE=2000 and TORCH_NCCL_DUMP_ON_TIMEOUT=1, and give the dumps of "
    "all ranks. Or run `ncclras -v` twice while the job hangs.";
constexpr std::string_view kDebugStep =
    "Run the job with NCCL_DEBUG=WARN, and give the output of all ranks.";

// What to say of a symptom that names nothing, from the most telling.
struct Lead {
  Event::What what;
  std::string_view meaning;
  std::string_view step;
};

constexpr auto kLeads = std::to_array<Lead>({
    {Event::What::timeout, ", and no link can be singled out; collect the state of both ends",
     kCollectStep},
    {Event::What::failed_completion,
     "; that is an error at one end and not of the path, so collect both ends' kernel logs",
     kCollectStep},
    {Event::What::bad_setup, "; check its GID index, its routes and its limit of locked memory",
     "Run `graylink doctor` on that host."},
    {Event::What::flush, "; a flush follows an earlier error, so look at the peer's log",
     kDebugStep},
    {Event::What::watchdog, ", which names no link; collect the Flight Recorder dumps of all ranks",
     kDumpStep},
    {Event::What::peer_closed, ", as a process does when it ends; look at that peer's log",
     kDebugStep},
    {Event::What::aborted,
     ", which follows an earlier error; collect NCCL's warnings from all ranks", kDebugStep},
    {Event::What::on_sockets, ", which is far slower; collect the state of its RDMA devices",
     "Run `graylink doctor` in the job's container, and check NCCL_IB_DISABLE and NCCL_IB_HCA."},
    {Event::What::cancelled,
     ", and no error is logged; if it had hung, collect its Flight Recorder dumps", kDumpStep},
    {Event::What::link_down,
     " and came back; to learn whether that harmed a job, collect the job's output", kDebugStep},
});

bool is_of_network(const Finding& finding) {
  return finding.symptom != Symptom::crash && finding.symptom != Symptom::hang &&
         finding.symptom != Symptom::straggler;
}

void append(std::vector<Finding> more, Verdict& verdict) {
  std::ranges::move(more, std::back_inserter(verdict.findings));
}

}  // namespace

Finding finding_on(std::vector<Suspect> suspects, Symptom symptom, double confidence) {
  for (Suspect& suspect : suspects)
    suspect.probability = confidence / static_cast<double>(suspects.size());
  return {.suspect = suspects.front(),
          .alternatives = {suspects.begin() + 1, suspects.end()},
          .symptom = symptom,
          .confidence = confidence};
}

Postmortem::Postmortem(Account account) : account_(std::move(account)) {
  for (EventRecord& fault : nic_faults(account_)) records_.push_back(boxed(std::move(fault)));
  has_nic_fault_ = std::ranges::count(account_.events, Moment::Role::cause, &Event::role) > 0;
  failures_ = first_failures(account_);
  // Once a NIC or a process has gone, timeouts spread from rank to rank and place nothing.
  if (!has_nic_fault_ && failures_.summary.empty())
    std::ranges::move(completion_records(account_), std::back_inserter(records_));
}

void Postmortem::add_incident(Finding finding, std::string source) {
  incidents_.emplace_back(std::move(finding), std::move(source));
}

const Event* Postmortem::first_of(Event::What what) const {
  const Event* first = nullptr;
  for (const Event& event : account_.events) {
    if (event.what == what && (first == nullptr || Account::precedes(event, *first)))
      first = &event;
  }
  return first;
}

void Postmortem::complete(Verdict& verdict, std::optional<double> expected_gbps) {
  if (account_.empty() && incidents_.empty()) return;
  using enum Event::What;
  const Topology& fabric = *verdict.fabric;
  for (const auto& [finding, source] : incidents_) verdict.findings.push_back(finding);
  const auto is_explained = [&] {
    return has_nic_fault_ || !failures_.summary.empty() ||
           std::ranges::any_of(verdict.findings, [](const Finding& it) {
             return family_of(it.symptom) != Family::slow;
           });
  };
  if (!failures_.summary.empty() && !has_nic_fault_ &&
      std::ranges::none_of(verdict.findings, is_of_network))
    verdict.answer = failures_.is_only_silence
                         ? fmt::format("A node died or was cut off: {}.", failures_.summary)
                         : fmt::format("Not the network: {}.", failures_.summary);
  verdict.findings.insert(verdict.findings.begin(), failures_.findings.begin(),
                          failures_.findings.end());

  // A rank that only hangs still acknowledges packets, so timeouts are never its doing.
  const bool has_timeouts = first_of(timeout) != nullptr;
  const Hang hang = find_hang(account_);
  if (!is_explained() && has_timeouts) append(shared_peers(account_, fabric, timeout), verdict);
  if (!is_explained() && !has_timeouts) add_ranks(hang, verdict);
  if (!is_explained() && std::ranges::none_of(account_.events, is_symptom)) {
    append(shared_peers(account_, fabric, peer_closed), verdict);
    if (is_explained())
      verdict.answer = fmt::format("Not the network: the process on {} ended first.",
                                   verdict.findings.back().suspect.name);
  }
  if (is_explained()) {
    for (Event& event : account_.events) {
      const bool follows = is_symptom(event) || event.what == peer_closed || event.what == exited;
      if (event.role == Moment::Role::context && follows && !event.of_kernel)
        event.role = Moment::Role::effect;
    }
  }
  const SlowRuns runs = compare_runs(account_, fabric, expected_gbps);
  append(runs.findings, verdict);

  std::ranges::copy(account_.notes, std::back_inserter(verdict.notes));
  if (auto rails = crossed_rails(account_)) verdict.notes.push_back(*std::move(rails));
  verdict.timeline = timeline_of(account_, fabric);
  for (const auto& [finding, source] : incidents_) {
    const auto later = std::ranges::find_if(
        verdict.timeline, [&](const Moment& it) { return !it.t || it.t >= finding.began; });
    std::string headline = headline_of(finding);
    headline.pop_back();
    verdict.timeline.insert(
        later, {finding.began, Moment::Role::cause, "", std::move(headline), 1, source});
  }
  if (verdict.findings.empty()) {
    explain_unknown(hang, runs, verdict);
  } else {
    verdict.status = Status::degraded;
    verdict.reason.clear();
  }
}

void Postmortem::add_ranks(const Hang& hang, Verdict& verdict) {
  std::vector<std::string> labels;
  for (const Straggler& it : hang.stragglers) {
    if (labels.size() == kMaxRanksNamed) break;
    const auto host = account_.hosts.find(it.host);
    Finding& finding = verdict.findings.emplace_back(
        finding_on({Suspect::of_rank(it.rank.value_or(0),
                                     host == account_.hosts.end() ? it.host : host->second)},
                   Symptom::hang, it.confidence));
    finding.evidence = {it.evidence};
    finding.next_steps = {
        it.is_alive ? "Leave the cables alone. Read this rank's output and its stack (`py-spy "
                      "dump`), and its host's kernel log for the GPU's Xid errors."
                    : "Read this rank's output, and run `graylink collect` on its host: it may "
                      "have hung, died or been cut off."};
    labels.push_back(finding.suspect.label());
  }
  if (!labels.empty() && std::ranges::all_of(hang.stragglers, &Straggler::is_alive)) {
    labels.resize(hang.stragglers.size());
    verdict.answer = fmt::format("Not the network: the job waits for {}.", list_some(labels, 4));
  }
}

// "gpu1/mlx5_0 timed out against gpu2, with 3 other reports like it"
std::string Postmortem::statement_of(const Event& event, const Topology& fabric) const {
  std::string who = event.who();
  if (!event.address.empty() && who != event.address) who += " (" + event.address + ")";
  std::string text = sentence_of(event, account_, fabric);
  if (text.starts_with("timed") || text.starts_with("waited")) {
    text = fmt::format("{} {}", who.empty() ? "a rank" : who, text);
  } else if (!who.empty()) {
    text += " on " + who;
  }
  const auto others = std::ranges::count(account_.events, event.what, &Event::what) - 1;
  if (others > 0) text += fmt::format(", with {} like it", count_of(others, "other report"));
  if (event.what == Event::What::timeout && crossed_rails(account_)) text += ", across two rails";
  return text;
}

void Postmortem::explain_unknown(const Hang& hang, const SlowRuns& runs, Verdict& verdict) const {
  const auto say = [&](std::string reason, std::string_view step) {
    verdict.status = Status::unknown;
    verdict.reason = std::move(reason);
    verdict.next_steps = {std::string(step)};
  };
  const auto is_hang = [&](const Lead& it) {
    return it.what == Event::What::watchdog && !hang.summary.empty();
  };
  const auto* lead = std::ranges::find_if(
      kLeads, [&](const Lead& it) { return is_hang(it) || first_of(it.what) != nullptr; });
  if (!failures_.summary.empty()) {
    say(failures_.summary, "Read the job's output up to that line.");
  } else if (lead != kLeads.end() && is_hang(*lead)) {
    say(hang.summary + "; collect the hosts' state and NCCL's warnings", kCollectStep);
  } else if (lead != kLeads.end()) {
    say(statement_of(*first_of(lead->what), *verdict.fabric) + std::string(lead->meaning),
        lead->step);
    if (lead->what == Event::What::timeout) verdict.next_steps.emplace_back(kRouteStep);
  } else if (verdict.status == Status::healthy) {
    if (!runs.summary.empty()) verdict.notes.push_back(runs.summary + '.');
  } else if (!runs.summary.empty()) {
    say(runs.summary,
        "Give runs of the same test on other pairs or groups of hosts, or the rate to expect with "
        "--expect-gbps.");
  } else if (verdict.fabric->nodes().empty()) {
    say("the logs tell of no failure of a job or a NIC; collect the output of all ranks and the "
        "hosts' state",
        kCollectStep);
  }
}

}  // namespace graylink::postmortem
