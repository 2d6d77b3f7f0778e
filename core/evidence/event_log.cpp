#include "core/evidence/event_log.hpp"

#include "core/evidence/evidence.hpp"

namespace graylink {

bool EventLog::add(const EventRecord& record, Tick now) {
  const auto is_old = [&](const Entry& it) { return now - it.arrival > Evidence::kPortWindow; };
  if (now - tidied_ > Evidence::kPortWindow) {
    std::erase_if(entries_, [&](const auto& it) { return is_old(it.second); });
    tidied_ = now;
  }
  const Entries::key_type key{record.host, record.device, record.what};
  if (entries_.size() == kMaxEntries && !entries_.contains(key)) return false;
  Entry& entry = entries_[key];
  entry = {record, (is_old(entry) ? 0 : entry.count) + record.count, now};
  return true;
}

std::string EventLog::nic_of(const EventRecord& record) {
  if (record.host.empty() || record.device.empty()) return record.device;
  return NicIdentity{record.host, record.device}.default_name();
}

}  // namespace graylink
