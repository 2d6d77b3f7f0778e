#pragma once

#include <algorithm>
#include <deque>
#include <ranges>

#include <infiniband/verbs.h>

#include "verbs/tracer/auditor.hpp"
#include "verbs/tracer/names.hpp"

// What the parts of the Auditor share.
namespace graylink::tracer {

constexpr uint64_t kSecond = 1'000'000'000;
// How long one event can explain another. A QP may retry for many seconds after its peer has left.
constexpr uint64_t kMemory = 60 * kSecond;

// The two sides are not read at one instant, so a difference must show in this many dumps in a
// row. A long dump can also skip an entry while others are deleted.
constexpr int kDumpsToDiffer = 2;
constexpr int kDumpsToBeMissing = 3;

inline bool has_failed(uint32_t state) {
  return state == kErr || state == kSqe;
}

// A difference that has been seen, or reported, since the application last changed the object.
struct Difference {
  uint64_t changed_ns = 0;
  int dumps = 0;
  uint64_t first_ns = 0;   // the dump that showed it
  uint64_t agreed_ns = 0;  // and the one before
  uint64_t last_ns = 0;
  bool is_reported = false;
};

// A port's counts of failed QPs, on both sides of one QP's failure. A dump reads the counters
// before the QPs, so these are from the dump before the first that lists it as failed, and the dump
// after.
struct CountsAround {
  PortFailures before;
  PortFailures after;
  uint64_t after_ns = 0;  // 0 until that dump
};

struct ContextMemory {
  std::optional<uint32_t> device;  // its index, which no later device has
  std::string device_name;
  uint64_t ended_ns = 0;
  bool is_settled = false;  // its end has been reported on
  std::map<std::pair<uint32_t, std::string>, Difference> differences;  // by handle and subject
};

struct AuditMemory {
  bool watches_all = false;
  std::vector<Notice> waiting;  // about one QP or CQ
  std::vector<FailedCall> refusals;
  std::deque<Notice> failed_qps;  // the latest, of which each can explain its peer's
  std::deque<Notice> history;     // of what can explain others
  std::map<uint32_t, ContextMemory> contexts;
  std::map<uint32_t, std::pair<uint32_t, std::string>> devices;  // index and name, by node
  std::map<GidSlot, std::string> gids;                           // as they last were
  std::map<std::pair<uint32_t, uint32_t>, Difference> untraced;  // QPs, by device and number
  std::map<std::pair<uint32_t, uint32_t>, CountsAround> counts;  // of failed QPs, likewise
  KernelView previous;
  uint64_t previous_ns = 0;
};

// An object, and where it is.
struct Place {
  uint32_t serial = 0;
  const AppView* app = nullptr;
  const Object* object = nullptr;
};

template <class Field, class Value>
const DeviceView* find_device(const KernelView& view, Field field, const Value& value) {
  const auto found = std::ranges::find(view, value, field);
  return found == view.end() ? nullptr : &*found;
}

// One pass of the Auditor: a snapshot, with the state kept from earlier ones.
struct AuditPass {
  // Indexes the snapshot's devices, contexts and QPs.
  AuditPass(AuditMemory& remembered, const Snapshot& snapshot);

  const DeviceView* device_of(const ContextMemory& context) const;

  // The latest notice about a device, since a time, that `matches`.
  const Notice* recall(const std::string& device, uint64_t since_ns, auto matches) const {
    for (const Notice& it : memory.history | std::views::reverse) {
      if (it.at_ns >= since_ns && matches(it) && text_of(it.device) == device) return &it;
    }
    return nullptr;
  }

  const Notice* recall_event(const std::string& device, uint64_t since_ns, ibv_event_type event,
                             std::optional<uint32_t> port = std::nullopt) const;
  const Notice* recall_gid(const std::string& device, const Object& qp) const;

  // Counts one more dump that shows a difference. True when it is due to be reported.
  bool confirms(Difference& it, uint64_t changed_ns, int dumps);
  void say_when(const Difference& it, const Notice* exactly, DriverRecord& record) const;

  // Makes this snapshot the previous one, and forgets what has grown old.
  void finish();

  AuditMemory& memory;
  const Snapshot& now;
  Auditor::Findings out;
  std::multimap<std::pair<uint32_t, uint32_t>, Place> ends;  // QPs, by their number and peer's
  std::set<std::pair<uint32_t, uint32_t>> traced_qps;        // by device and number
  std::set<std::pair<std::string, uint32_t>> held;           // QPs whose notice is waiting
};

}  // namespace graylink::tracer
