#include "core/evidence/driver_log.hpp"

#include <algorithm>
#include <ranges>

#include <fmt/core.h>

#include "core/evidence/logs.hpp"
#include "core/findings/counters/clues.hpp"
#include "core/util/text.hpp"

namespace graylink {
namespace {

using Blame = DriverRecord::Blame;
using Entry = DriverLog::Entry;

constexpr size_t kMostEvidence = 5;
constexpr size_t kMostNotes = 8;

Entry& entry_for(const DriverRecord& record, DriverLog::Entries& entries, Tick now) {
  const DriverLog::Key key{
      record.host, record.device,
      fmt::format("{} {} {} {} {} {}", name_of(record.event), record.kind, record.verb,
                  record.error, record.program, record.slurm_job)};
  if (entries.size() >= DriverLog::kMaxEntries && !entries.contains(key)) {
    // Many go at once, so that a flood of new ones costs little each.
    std::vector<Tick> arrivals;
    for (const Entry& entry : entries | std::views::values) arrivals.push_back(entry.arrival);
    std::ranges::sort(arrivals);
    const Tick middle = arrivals[arrivals.size() / 2];
    size_t left = entries.size() / 2;
    std::erase_if(entries, [&](const auto& it) {
      const bool goes = left > 0 && it.second.arrival <= middle;
      left -= goes ? 1 : 0;
      return goes;
    });
  }
  Entry& entry = entries[key];
  if (now - entry.arrival > Evidence::kPortWindow) entry.count = 0;
  entry.latest = record;
  entry.arrival = now;
  ++entry.count;
  return entry;
}

// Those that still count, the most frequent first.
std::vector<const Entry*> current(const DriverLog::Entries& entries, const Evidence& evidence) {
  std::vector<const Entry*> kept;
  if (entries.empty()) return kept;
  const Tick oldest =
      evidence.timeline().span.begin + Evidence::kFlowWindow - Evidence::kPortWindow;
  for (const Entry& entry : entries | std::views::values) {
    if (!evidence.is_live() || entry.arrival >= oldest) kept.push_back(&entry);
  }
  std::ranges::stable_sort(kept, std::greater(), &Entry::count);
  return kept;
}

std::string account_of(const Entry& entry) {
  return fmt::format("{}: {}{}", entry.latest.who(), entry.latest.what(),
                     entry.count > 1 ? " (" + count_of(entry.count, "time") + ")" : "");
}

Finding* clue_for(const Entry& entry, const Ports& ports, std::vector<Finding>& clues) {
  Suspect suspect{.kind = Suspect::Kind::host, .name = entry.latest.host};
  if (!entry.nic.empty()) {
    const auto port = std::ranges::find_if(ports.all(), [&](const PortView& it) {
      return it.is_nic() && equal_ignoring_case(it.state().node, entry.nic);
    });
    if (port != ports.all().end()) suspect = Suspect::of_node(*ports.table().fabric, port->node);
  }
  if (suspect.name.empty()) return nullptr;
  const auto known = std::ranges::find_if(clues, [&](const Finding& it) {
    return it.cause == Cause::driver && it.suspect.kind == suspect.kind &&
           it.suspect.name == suspect.name;
  });
  if (known != clues.end()) return &*known;
  return &clues.emplace_back(
      Finding{.suspect = suspect, .symptom = Symptom::errors, .cause = Cause::driver});
}

std::string_view whose(Blame blame) {
  switch (blame) {
    case Blame::application:
      return "The application's own doing";
    case Blame::configuration:
      return "A matter of the host's settings";
    default:
      return "Seen by the tracer";
  }
}

}  // namespace

DriverLog::Implied DriverLog::add(const DriverRecord& record, std::span<const NicRecord> nics,
                                  Tick now) {
  using enum DriverRecord::Event;
  if (record.event == state || record.event == suppressed || record.informational) return {};
  const bool is_fault = record.blame == Blame::driver;
  Entry& entry = entry_for(record, is_fault ? faults_ : others_, now);
  if (!is_fault || record.device.empty()) return {};

  Implied implied;
  const NicIdentity identity{.host = record.host, .device = record.device, .ip = record.ip};
  const auto latest_first = nics | std::views::reverse;
  const auto known = std::ranges::find_if(latest_first, [&](const NicRecord& nic) {
    return nic.identity.host == record.host &&
           nic.identity.device.substr(0, nic.identity.device.find(':')) == record.device;
  });
  entry.nic = known != latest_first.end() ? known->name : identity.default_name();
  if (known == latest_first.end()) implied.nic = NicRecord{entry.nic, identity};
  implied.port = PortRecord{.t = record.t, .node = entry.nic};
  implied.port->counts[Count::driver_errors] = 1;
  return implied;
}

void clues::add_traced(const Evidence& evidence, const Ports& ports, std::vector<Finding>& clues,
                       std::vector<std::string>& notes) {
  const DriverLog& log = evidence.logs().drivers;
  for (const Entry* entry : current(log.faults(), evidence)) {
    Finding* clue = clue_for(*entry, ports, clues);
    if (clue == nullptr) continue;
    // A bare count needs repeating, but a tracer has ruled the application out.
    clue->confidence = clue->suspect.probability = kSure;
    if (clue->evidence.size() >= kMostEvidence) continue;
    clue->evidence.push_back(account_of(*entry));
    const DriverRecord& record = entry->latest;
    const JobImpact job{record.slurm_job, record.pod, record.user, record.program};
    if (!job.program.empty() && std::ranges::count(clue->jobs, job) == 0) clue->jobs.push_back(job);
  }

  const std::vector<const Entry*> others = current(log.others(), evidence);
  for (const Entry* entry : others | std::views::take(kMostNotes)) {
    const DriverRecord& record = entry->latest;
    notes.push_back(fmt::format("{}, on {}{}{}: {}.{}{}", whose(record.blame),
                                record.host.empty() ? "a host" : record.host,
                                record.device.empty() ? "" : "/", record.device, account_of(*entry),
                                record.cause.empty() ? "" : " ", record.cause));
  }
  if (others.size() > kMostNotes) {
    notes.push_back(fmt::format("The tracers saw {} that no driver is to blame for.",
                                count_of(others.size() - kMostNotes, "more problem")));
  }
}

}  // namespace graylink
