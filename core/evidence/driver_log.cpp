#include "core/evidence/driver_log.hpp"

#include <algorithm>
#include <ranges>

#include <fmt/core.h>

#include "core/evidence/evidence.hpp"
#include "core/util/text.hpp"

namespace graylink {
namespace {

using Blame = DriverRecord::Blame;
using Entry = DriverLog::Entry;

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

}  // namespace graylink
