#include <algorithm>
#include <ranges>

#include <fmt/core.h>

#include "core/evidence/logs.hpp"
#include "core/evidence/parameters.hpp"
#include "core/findings/sources/sources.hpp"
#include "core/util/text.hpp"

namespace graylink::sources {
namespace {

using DriverEntry = DriverLog::Entry;

constexpr size_t kMaxDriverFacts = 5;
constexpr size_t kMaxDriverNotes = 8;

// Those that still count, the most frequent first.
std::vector<const DriverEntry*> current(const DriverLog::Entries& entries,
                                        const Evidence& evidence) {
  std::vector<const DriverEntry*> kept;
  if (entries.empty()) return kept;
  const Tick oldest =
      evidence.timeline().span.begin + Evidence::kFlowWindow - Evidence::kPortWindow;
  for (const DriverEntry& entry : entries | std::views::values) {
    if (!evidence.is_live() || entry.arrival >= oldest) kept.push_back(&entry);
  }
  std::ranges::stable_sort(kept, std::greater(), &DriverEntry::count);
  return kept;
}

std::string event_of(const DriverEntry& entry) {
  return entry.latest.who() + ": " + entry.latest.what();
}

// The entry's NIC, or else its host.
Suspect owner_of(const DriverEntry& entry, const Ports& ports) {
  const auto port = std::ranges::find_if(ports.all(), [&](const PortView& it) {
    return it.is_nic() && equal_ignoring_case(it.state().node, entry.nic);
  });
  return entry.nic.empty() || port == ports.all().end()
             ? Suspect::of_host(entry.latest.host)
             : Suspect::of_node(*ports.table().fabric, port->node);
}

void add_driver_fault(const DriverEntry& entry, const Suspect& owner, Candidates& found) {
  // A bare count needs repeating, but a tracer has ruled the application out.
  const Candidate sure = direct_candidate({owner}, Symptom::errors, Cause::driver,
                                          posterior_after(kParams.confidence.conclusive), {});
  auto c = std::ranges::find_if(found, [&](const Candidate& it) {
    return it.finding.cause == Cause::driver && is_same(it.finding.suspect, owner);
  });
  if (c == found.end()) c = found.insert(c, sure);
  c->finding.confidence = c->finding.suspect.probability = sure.finding.confidence;
  if (c->facts.size() >= kMaxDriverFacts) return;
  c->facts.emplace_back(fact::Reported{event_of(entry), entry.count});
  const DriverRecord& record = entry.latest;
  const JobImpact job{record.slurm_job, record.pod, record.user, record.program};
  if (!job.program.empty() && std::ranges::count(c->finding.jobs, job) == 0)
    c->finding.jobs.push_back(job);
}

std::string_view whose(DriverRecord::Blame blame) {
  switch (blame) {
    case DriverRecord::Blame::application:
      return "The application's own doing";
    case DriverRecord::Blame::configuration:
      return "A matter of the host's settings";
    default:
      return "Seen by the tracer";
  }
}

}  // namespace

void add_driver_events(const Evidence& evidence, const Ports& ports, Candidates& found,
                       Notes& notes) {
  const DriverLog& log = evidence.logs().drivers;
  for (const DriverEntry* entry : current(log.faults(), evidence)) {
    const Suspect owner = owner_of(*entry, ports);
    if (!owner.name.empty()) add_driver_fault(*entry, owner, found);
  }

  const std::vector<const DriverEntry*> others = current(log.others(), evidence);
  for (const DriverEntry* entry : others | std::views::take(kMaxDriverNotes)) {
    const DriverRecord& record = entry->latest;
    notes.push_back(fmt::format("{}, on {}{}{}: {}{}.{}{}", whose(record.blame),
                                record.host.empty() ? "a host" : record.host,
                                record.device.empty() ? "" : "/", record.device, event_of(*entry),
                                entry->count > 1 ? " (" + count_of(entry->count, "time") + ")" : "",
                                record.cause.empty() ? "" : " ", record.cause));
  }
  if (others.size() > kMaxDriverNotes) {
    notes.push_back(fmt::format("The tracers saw {} that no driver is to blame for.",
                                count_of(others.size() - kMaxDriverNotes, "more problem")));
  }
}

}  // namespace graylink::sources
