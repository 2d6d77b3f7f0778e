#pragma once

#include <map>
#include <string>
#include <tuple>

#include "core/evidence/series.hpp"
#include "core/records/event_record.hpp"

namespace graylink {

// What hosts have logged of their NICs, with the events that are alike summed.
class EventLog {
 public:
  static constexpr size_t kMaxEntries = 16'384;

  struct Entry {
    EventRecord latest;
    uint64_t count = 0;
    Tick arrival = 0;
  };
  using Entries = std::map<std::tuple<std::string, std::string, EventRecord::What>, Entry>;

  // Returns false if there is no room for it.
  bool add(const EventRecord& record, Tick now);

  const Entries& entries() const { return entries_; }

  // What the evidence's ports call the NIC of an event; empty if the event names none.
  static std::string nic_of(const EventRecord& record);

 private:
  Entries entries_;
  Tick tidied_ = 0;
};

}  // namespace graylink
