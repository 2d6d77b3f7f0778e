#include "verbs/tracer/auditor.hpp"

#include <algorithm>
#include <climits>
#include <deque>
#include <ranges>
#include <utility>

#include <fmt/core.h>
#include <infiniband/verbs.h>

#include "core/text.hpp"
#include "verbs/tracer/names.hpp"
#include "verbs/tracer/qp_causes.hpp"
#include "verbs/tracer/refusals.hpp"

namespace graylink::tracer {
namespace {

constexpr uint64_t kSecond = 1'000'000'000;
// How long one event can explain another. A QP may retry for many seconds after its peer has left.
constexpr uint64_t kMemory = 60 * kSecond;
// Soft-RoCE gives its QPs up before it says that the port is down.
constexpr uint64_t kPatience = 2 * kSecond;
constexpr size_t kMaxWaiting = 4096;

// The two sides are not read at one instant, so a difference must show in this many dumps in a
// row. A long dump can also skip an entry while others are deleted.
constexpr int kDumpsToDiffer = 2;
constexpr int kDumpsToBeMissing = 3;

constexpr uint32_t kWholeContext = UINT32_MAX;  // in place of a handle

bool is_connected(const Object& qp) {
  return qp.state == kRtr || qp.state == kRts || qp.state == kSqd;
}

bool has_failed(uint32_t state) {
  return state == kErr || state == kSqe;
}

// The kernel lists no XRC target, and no QP of a vendor's own type.
bool is_listed(const Object& object, const DeviceView& device) {
  if (object.type == kMr) return device.shows_keys;
  return object.type == kQp && object.qp_type >= IBV_QPT_RC && object.qp_type <= IBV_QPT_UD;
}

std::vector<const Object*> living(const Believed& believed) {
  std::vector<const Object*> objects;
  for (const Object& it : believed.objects | std::views::values) {
    if (it.ended_by == 0) objects.push_back(&it);
  }
  return objects;
}

// Peers feel the loss of a QP or an MR. A stray PD or CQ after a cleanup harms nobody, and
// librdmacm and perftest leave those.
bool has_leaked(const Believed& believed) {
  const std::vector<const Object*> left = living(believed);
  const auto is_felt = [](const Object* it) { return it->type == kQp || it->type == kMr; };
  return std::ranges::any_of(left, is_felt) ||
         (!left.empty() && left.size() == believed.objects.size());
}

// A difference that has been seen, or reported, for one version of one belief.
struct Difference {
  uint64_t changed_ns = 0;
  int dumps = 0;
  uint64_t first_ns = 0;   // the dump that showed it
  uint64_t agreed_ns = 0;  // and the one before
  uint64_t last_ns = 0;
  bool is_reported = false;
};

struct ContextMemory {
  std::optional<uint32_t> device;  // its index, which no later device has
  std::string device_name;
  uint64_t ended_ns = 0;
  bool is_settled = false;  // its end has been reported on
  std::map<std::pair<uint32_t, std::string>, Difference> differences;  // by handle and subject
};

}  // namespace

struct Auditor::Memory {
  bool watches_all = false;
  std::vector<Notice> waiting;  // about one QP or CQ
  std::vector<FailedCall> refusals;
  std::deque<Notice> history;  // of what can explain others
  std::map<uint32_t, ContextMemory> contexts;
  std::map<uint32_t, std::pair<uint32_t, std::string>> devices;   // index and name, by node
  std::map<GidSlot, std::string> gids;                            // as they last were
  std::map<std::pair<uint32_t, uint32_t>, Difference> strangers;  // QPs, by device and number
  KernelView previous;
  KernelView earlier;  // the ports, one dump before that
  uint64_t previous_ns = 0;
};

class Auditor::Sweep {
 public:
  Sweep(Memory& memory, const Snapshot& now) : memory_(memory), now_(now) {}

  Findings run() {
    recognise();
    take_notices();
    take_refusals();
    for (const auto& [serial, believed] : now_.beliefs) check_context(serial, believed);
    if (memory_.watches_all) {
      for (const DeviceView& device : now_.kernel) check_strangers(device);
      for (const DeviceView& device : memory_.previous) check_strangers_device(device);
    }
    forget();
    return std::move(out_);
  }

 private:
  // An object, and where it is.
  struct Place {
    uint32_t serial = 0;
    const Believed* believed = nullptr;
    const Object* object = nullptr;
  };

  void recognise() {
    for (const DeviceView& device : now_.kernel) {
      memory_.devices[device.node] = {device.index, device.name};
      for (const auto& [number, port] : device.ports) {
        for (const auto& [index, gid] : port.gids) {
          if (!gid.empty()) memory_.gids[{device.node, number, index}] = gid;
        }
      }
    }
    for (const auto& [serial, believed] : now_.beliefs) {
      ContextMemory& context = memory_.contexts[serial];
      const auto device = memory_.devices.find(believed.context.node);
      if (!context.device && device != memory_.devices.end())
        std::tie(context.device, context.device_name) = device->second;
      if (context.ended_ns == 0) context.ended_ns = end_of(believed, device_of(context));
      for (const Object& object : believed.objects | std::views::values) {
        if (object.type != kQp) continue;
        if (object.peer_qpn != 0)
          ends_.insert({{object.number, object.peer_qpn}, {serial, &believed, &object}});
        if (object.ended_by == 0 && context.ended_ns == 0 && context.device)
          believed_qps_.emplace(*context.device, object.number);
      }
    }
  }

  // With no hook to say so, a context has closed once its opener has exited and left nothing.
  uint64_t end_of(const Believed& believed, const DeviceView* device) const {
    if (believed.context.closed_ns != 0 || now_.sees_closing) return believed.context.closed_ns;
    const bool is_held = device != nullptr && kernel_context(believed, *device).has_value();
    return now_.dead.contains(believed.context.pid) && !is_held ? now_.at_ns : 0;
  }

  template <class Field, class Value>
  static const DeviceView* find_device(const KernelView& view, Field field, const Value& value) {
    const auto found = std::ranges::find(view, value, field);
    return found == view.end() ? nullptr : &*found;
  }

  const DeviceView* device_of(const ContextMemory& context) const {
    return context.device ? find_device(now_.kernel, &DeviceView::index, *context.device) : nullptr;
  }

  // The latest notice about a device, since a time, that `matches`.
  const Notice* recall(const std::string& device, uint64_t since_ns, auto matches) const {
    for (const Notice& it : memory_.history | std::views::reverse) {
      if (it.at_ns >= since_ns && matches(it) && text_of(it.device) == device) return &it;
    }
    return nullptr;
  }

  const Notice* recall_event(const std::string& device, uint64_t since_ns, ibv_event_type event,
                             std::optional<uint32_t> port = std::nullopt) const {
    return recall(device, since_ns, [&](const Notice& it) {
      return it.hook == kDeviceEventHook && it.event == event && port.value_or(it.port) == it.port;
    });
  }

  const Notice* recall_gid(const std::string& device, const Object& qp) const {
    return recall(device, qp.changed_ns, [&](const Notice& it) {
      return it.hook == kGidHook && it.port == qp.port && it.number == qp.gid_index;
    });
  }

  // Counts one more dump that shows a difference. True when it is due to be reported.
  bool confirms(Difference& it, uint64_t changed_ns, int dumps) {
    if (it.changed_ns != changed_ns) it = {.changed_ns = changed_ns};
    if (it.last_ns != memory_.previous_ns) it.dumps = 0;
    if (it.dumps++ == 0) {
      it.first_ns = now_.at_ns;
      it.agreed_ns = std::max(memory_.previous_ns, changed_ns);
    }
    it.last_ns = now_.at_ns;
    if (it.is_reported) return false;
    it.is_reported = it.dumps >= dumps;
    out_.wants_another = out_.wants_another || !it.is_reported;
    return it.is_reported;
  }

  void say_when(const Difference& it, const Notice* exactly, DriverRecord& record) const {
    record.parted = now_.epoch.at(exactly != nullptr ? exactly->at_ns : it.first_ns);
    record.t = std::max(record.t, record.parted);
    if (exactly == nullptr && it.agreed_ns != 0 && it.first_ns > it.agreed_ns)
      record.parted_within_s = rounded_seconds(it.first_ns - it.agreed_ns);
  }

  DriverRecord record_of(const Object& object, const std::string& device) const {
    DriverRecord record = mismatch_record(now_, object.pid, device);
    record.object = object_name(object.type);
    record.handle = object.handle;
    record.application = object.type == kQp ? state_name(object.state) : "alive";
    if (object.type == kQp) record.qpn = object.number;
    return record;
  }

  void add_port_facts(const DeviceView& device, const Object& qp, QpFacts& facts) const {
    const auto port = device.ports.find(qp.port);
    if (port == device.ports.end()) return;
    facts.port_is_down = !port->second.is_active;
    const auto gid = port->second.gids.find(qp.gid_index);
    if (qp.has_gid != 0 && gid != port->second.gids.end() && gid->second.empty()) {
      facts.empty_gid = qp.gid_index;
      const auto was = memory_.gids.find({device.node, qp.port, qp.gid_index});
      if (was != memory_.gids.end()) facts.gid_was = was->second;
    }
  }

  // Two dumps have shown the failure, so the counters are compared with the one before those.
  void add_counter_facts(const DeviceView& device, const Object& qp, QpFacts& facts) const {
    const DeviceView* before = find_device(memory_.earlier, &DeviceView::index, device.index);
    if (before == nullptr || !before->ports.contains(qp.port) || !device.ports.contains(qp.port))
      return;
    facts.port_timed_out = device.ports.at(qp.port).timeouts > before->ports.at(qp.port).timeouts;
    facts.port_was_refused = device.ports.at(qp.port).refusals > before->ports.at(qp.port).refusals;
  }

  void add_deregistered(const Believed& believed, uint32_t rkey, QpFacts& facts) const {
    for (const Object& it : believed.objects | std::views::values) {
      if (it.type != kMr || it.ended_by == 0 || it.changed_ns + kMemory < now_.at_ns) continue;
      const bool is_better = !facts.deregistered || it.changed_ns > facts.deregistered->changed_ns;
      if (rkey != 0 ? it.rkey == rkey : is_better) facts.deregistered = it;
    }
  }

  void add_peer_facts(uint32_t serial, const Object& qp, uint64_t at_ns, QpFacts& facts) {
    const auto own = now_.beliefs.find(serial);
    const uint32_t rkey = facts.notice && facts.notice->status == 0 ? facts.notice->rkey : 0;
    if (own != now_.beliefs.end()) add_deregistered(own->second, rkey, facts);
    // Two QPs that name each other are taken for a pair.
    for (auto [it, end] = ends_.equal_range({qp.peer_qpn, qp.number}); it != end; ++it) {
      const auto& [peer_serial, believed, peer] = it->second;
      if (peer_serial == serial && peer->handle == qp.handle) continue;
      const ContextMemory& context = memory_.contexts[peer_serial];
      if (peer->ended_by != 0 && peer->changed_ns < at_ns) facts.peer_ended_by = peer->ended_by;
      if (peer->ended_by == 0 && context.ended_ns != 0 && context.ended_ns <= at_ns)
        facts.peer_ended_by = peer->pid;
      const DeviceView* device = device_of(context);
      facts.peer_failed = device != nullptr && device->qps.contains(peer->number) &&
                          has_failed(device->qps.at(peer->number).state);
      if (rkey == 0) add_deregistered(*believed, 0, facts);
    }
  }

  QpFacts facts_of_failure(uint32_t serial, const Object& qp, const std::string& name,
                           const Notice* notice) {
    QpFacts facts;
    if (notice != nullptr) facts.notice = *notice;
    const uint64_t at_ns = notice != nullptr ? notice->at_ns : now_.at_ns;
    if (const DeviceView* device = find_device(now_.kernel, &DeviceView::name, name)) {
      add_port_facts(*device, qp, facts);
      if (notice == nullptr) add_counter_facts(*device, qp, facts);
    }
    const uint64_t since_ns = std::max(qp.changed_ns, at_ns - std::min(at_ns, kMemory));
    facts.port_is_down |= recall_event(name, since_ns, IBV_EVENT_PORT_ERR, qp.port) != nullptr;
    facts.device_failed = recall_event(name, since_ns, IBV_EVENT_DEVICE_FATAL) != nullptr;
    if (qp.has_gid != 0 && recall_gid(name, qp) != nullptr) facts.empty_gid = qp.gid_index;
    facts.cq_overran =
        serial != 0 && recall(name, since_ns, [&](const Notice& it) {
                         return it.hook == kCqEventHook && it.key.context == serial &&
                                (it.key.handle == qp.send_cq || it.key.handle == qp.recv_cq);
                       }) != nullptr;
    add_peer_facts(serial, qp, at_ns, facts);
    return facts;
  }

  bool awaits_a_cause(const Explanation& why, uint64_t since_ns) const {
    return why.kind == kUnexplained && !now_.is_last && since_ns + kPatience > now_.at_ns;
  }

  // A hook saw the kernel do it, so it needs no dump to confirm it. False if it should wait.
  bool take_notice(const Notice& notice) {
    const std::string name = text_of(notice.device);
    const bool is_qp = notice.hook != kCqEventHook;
    const bool is_believed = notice.belief.type == (is_qp ? kQp : kCq);
    if (is_believed ? is_qp && notice.belief.state == kErr : !memory_.watches_all) return true;
    const DeviceView* device = find_device(now_.kernel, &DeviceView::name, name);
    Object object = notice.belief;
    if (!is_believed) {
      object = {.handle = notice.key.handle, .pid = notice.pid, .number = notice.number};
      object.type = is_qp ? kQp : kCq;
      if (device != nullptr && device->qps.contains(notice.number))
        object.port = static_cast<uint8_t>(device->qps.at(notice.number).port);
    }
    const Explanation why =
        is_qp ? explain(facts_of_failure(notice.key.context, object, name, &notice))
              : explain_cq_overrun();
    if (awaits_a_cause(why, notice.at_ns)) {
      held_.emplace(name, notice.number);
      return false;
    }
    Difference& said =
        is_believed
            ? memory_.contexts[notice.key.context].differences[{object.handle, "state"}]
            : memory_.strangers[{device != nullptr ? device->index : 0,
                                 is_qp ? notice.number : ~(notice.pid ^ object.handle << 22)}];
    if (said.is_reported && said.changed_ns == object.changed_ns) return true;
    said = {.changed_ns = object.changed_ns, .last_ns = now_.at_ns, .is_reported = true};

    DriverRecord& record = out_.records.emplace_back(record_of(object, name));
    why.add_to(record);
    if (!is_believed) record.application = kUnknownBelief;
    record.kernel = is_qp ? state_name(kErr) : "overrun";
    say_when(said, &notice, record);
    return true;
  }

  void take_notices() {
    std::erase_if(memory_.waiting, [&](const Notice& notice) {
      if (notice.at_ns <= now_.at_ns) return take_notice(notice);
      held_.emplace(text_of(notice.device), notice.number);
      return false;
    });
    out_.wants_another = !memory_.waiting.empty();
  }

  void take_refusals() {
    std::erase_if(memory_.refusals, [&](const FailedCall& call) {
      if (call.failure.event.call.began_ns > now_.at_ns) return false;
      out_.records.push_back(
          refusal_record(call, now_, find_device(now_.kernel, &DeviceView::name, call.device)));
      return true;
    });
    out_.wants_another = out_.wants_another || !memory_.refusals.empty();
  }

  void check_qp_state(const Place& place, const DeviceView& device, uint32_t state) {
    const Object& qp = *place.object;
    // iWARP's connection manager moves a QP forward by itself, but nothing moves one back.
    const bool went_back = is_connected(qp) && state <= kInit;
    if (!went_back && (!has_failed(state) || has_failed(qp.state))) return;
    if (held_.contains({device.name, qp.number})) return;
    Difference& it = memory_.contexts[place.serial].differences[{qp.handle, "state"}];
    if (it.is_reported && it.changed_ns == qp.changed_ns) return;
    const Explanation why =
        went_back ? Explanation{"qp_state", Blame::driver,
                                "The driver accepted a change of state that the QP does not have.",
                                kReportTheDriver}
                  : explain(facts_of_failure(place.serial, qp, device.name, nullptr));
    const bool waits = awaits_a_cause(why, it.first_ns);
    if (!confirms(it, qp.changed_ns, waits ? INT_MAX : kDumpsToDiffer)) return;
    DriverRecord& record = out_.records.emplace_back(record_of(qp, device.name));
    why.add_to(record);
    record.kernel = state_name(state);
    say_when(it, nullptr, record);
  }

  // A QP that the kernel still calls ready, though its port or its address has gone.
  void check_qp_path(const Place& place, const DeviceView& device) {
    const Object& qp = *place.object;
    QpFacts facts;
    add_port_facts(device, qp, facts);
    if (!is_connected(qp) || (!facts.port_is_down && !facts.empty_gid)) return;
    const char* subject = facts.port_is_down ? "port" : "gid";
    Difference& it = memory_.contexts[place.serial].differences[{qp.handle, subject}];
    if (!confirms(it, qp.changed_ns, kDumpsToDiffer)) return;
    DriverRecord& record = out_.records.emplace_back(record_of(qp, device.name));
    explain(facts).add_to(record);
    record.kernel = record.application +
                    (facts.port_is_down ? " on a port that is down" : " with a GID that has gone");
    say_when(it,
             facts.port_is_down
                 ? recall_event(device.name, qp.changed_ns, IBV_EVENT_PORT_ERR, qp.port)
                 : recall_gid(device.name, qp),
             record);
  }

  void report_missing(const Difference& it, DriverRecord record) {
    Explanation{"missing_object", Blame::driver,
                "The process never destroyed it, yet the kernel no longer has it.",
                kReportTheDriver}
        .add_to(record);
    say_when(it, nullptr, record);
    out_.records.push_back(std::move(record));
  }

  void check_object(const Place& place, const DeviceView& device) {
    const Object& object = *place.object;
    if (!is_listed(object, device)) return;
    const auto& table = object.type == kQp ? device.qps : device.mrs;
    const auto found = table.find(object.number);
    if (found != table.end()) {
      if (object.type != kQp) return;
      check_qp_state(place, device, found->second.state);
      if (found->second.state == object.state) check_qp_path(place, device);
    } else if (device.is_whole && now_.sees_closing) {
      Difference& it = memory_.contexts[place.serial].differences[{object.handle, "missing"}];
      if (!confirms(it, object.changed_ns, kDumpsToBeMissing)) return;
      DriverRecord record = record_of(object, device.name);
      record.kernel = "absent";
      report_missing(it, std::move(record));
    }
  }

  // Nothing joins a PD's or a CQ's handle to the kernel's id for it, so they are counted.
  void check_counts(uint32_t serial, const Believed& believed, const DeviceView& device) {
    const std::optional<uint32_t> context = kernel_context(believed, device);
    if (!context || !device.is_whole) return;
    const std::vector<const Object*> objects = living(believed);
    uint64_t changed_ns = 0;
    for (const Object& it : believed.objects | std::views::values)
      changed_ns = std::max(changed_ns, it.changed_ns);
    for (const ObjectType type : {kPd, kCq}) {
      const auto wanted = std::ranges::count(objects, type, &Object::type);
      const auto listed =
          std::ranges::count((type == kPd ? device.pds : device.cqs) | std::views::values, *context,
                             &Resource::context);
      if (listed >= wanted) continue;
      const std::string name = object_name(type);
      Difference& it = memory_.contexts[serial].differences[{kWholeContext, name}];
      if (!confirms(it, changed_ns, kDumpsToBeMissing)) continue;
      DriverRecord record = mismatch_record(now_, believed.context.pid, device.name);
      record.object = name;
      record.application = count_of(wanted, name);
      record.kernel = count_of(listed, name);
      report_missing(it, std::move(record));
    }
  }

  DriverRecord& report_context(const Believed& believed, const ContextMemory& context) {
    DriverRecord& record =
        out_.records.emplace_back(mismatch_record(now_, believed.context.pid, context.device_name));
    const std::vector<const Object*> objects = living(believed);
    const auto qp = std::ranges::find(objects, kQp, &Object::type);
    if (qp != objects.end()) record.qpn = (*qp)->number;
    record.object = "context";
    record.application = objects.empty() ? "open" : "open, with " + count_by_type(objects);
    return record;
  }

  static Explanation removal() {
    return {"device_removed", Blame::driver,
            "The device was removed while the process had it open: its driver was unloaded or "
            "reset, or the NIC fell off the bus.",
            "End the process, for which the removal may be waiting. The kernel log tells who "
            "removed the device; drain a host before reloading its driver."};
  }

  // True if the device was removed, or failed, while the context was open.
  bool check_device(const Believed& believed, ContextMemory& context) {
    const auto while_open = [&](const Notice* it) {
      return it != nullptr && (context.ended_ns == 0 || it->at_ns < context.ended_ns) ? it
                                                                                      : nullptr;
    };
    const uint64_t opened_ns = believed.context.opened_ns;
    const Notice* removed = while_open(recall(
        context.device_name, opened_ns, [](const Notice& it) { return it.hook == kRemoveHook; }));
    const Notice* failed =
        while_open(recall_event(context.device_name, opened_ns, IBV_EVENT_DEVICE_FATAL));
    const bool is_gone =
        removed != nullptr || (device_of(context) == nullptr && context.ended_ns == 0);
    if (!is_gone && failed == nullptr) return false;
    const Notice* seen = removed != nullptr ? removed : failed;
    Difference& it = context.differences[{kWholeContext, "device"}];
    if (!confirms(it, 0, seen != nullptr ? 1 : kDumpsToDiffer)) return true;
    DriverRecord& record = report_context(believed, context);
    (is_gone ? removal() : explain_device_failure()).add_to(record);
    record.kernel = is_gone ? "removed" : "failed";
    say_when(it, seen, record);
    context.is_settled = true;
    return true;
  }

  void report_leak(const Believed& believed, const ContextMemory& context) {
    DriverRecord& record = report_context(believed, context);
    Explanation{
        "leak_at_exit", Blame::application,
        "The process exited or closed the device without destroying these, so the kernel did.",
        "None is needed. If the process was meant to end cleanly, it was killed or it "
        "skipped its cleanup."}
        .add_to(record);
    record.kernel = "destroyed";
    record.parted = now_.epoch.at(context.ended_ns);
    record.t = std::max(record.t, record.parted);
    record.informational = true;
  }

  void check_context(uint32_t serial, const Believed& believed) {
    ContextMemory& context = memory_.contexts[serial];
    if (context.ended_ns != 0 &&
        (believed.objects.empty() || context.ended_ns + kMemory < now_.at_ns))
      out_.finished.push_back(serial);
    // A device in another network namespace cannot be seen from here.
    if (context.is_settled || !context.device || check_device(believed, context)) return;
    if (context.ended_ns != 0) {
      if (has_leaked(believed)) report_leak(believed, context);
      context.is_settled = true;
      return;
    }
    const DeviceView* device = device_of(context);
    if (device == nullptr || now_.changing.contains(believed.context.pid)) return;
    for (const Object* object : living(believed)) {
      if (!now_.changing.contains(object->pid)) check_object({serial, &believed, object}, *device);
    }
    check_counts(serial, believed, *device);
  }

  DriverRecord& report_stranger(uint32_t pid, const DeviceView& device, const char* object) {
    DriverRecord& record = out_.records.emplace_back(mismatch_record(now_, pid, device.name));
    record.object = object;
    record.application = kUnknownBelief;
    return record;
  }

  static std::map<uint32_t, std::string> holdings_by_process(const DeviceView& device) {
    std::map<uint32_t, std::vector<std::string>> parts;
    for (const auto& [type, table] : {std::pair{kQp, &device.qps},
                                      {kMr, &device.mrs},
                                      {kCq, &device.cqs},
                                      {kPd, &device.pds}}) {
      std::map<uint32_t, uint64_t> counts;
      for (const Resource& it : *table | std::views::values) ++counts[it.pid];
      for (const auto& [pid, count] : counts)
        parts[pid].push_back(count_of(count, object_name(type)));
    }
    std::map<uint32_t, std::string> holdings;
    for (const auto& [pid, list] : parts) holdings[pid] = list_some(list, list.size());
    return holdings;
  }

  bool has_beliefs(uint32_t pid) const {
    return std::ranges::any_of(now_.beliefs | std::views::values, [&](const Believed& it) {
      return it.context.pid == pid && it.context.seen_opening != 0;
    });
  }

  // The objects of processes that are older than the tracer.
  void check_strangers(const DeviceView& device) {
    const bool is_first = memory_.previous_ns == 0;
    for (const auto& [pid, holdings] :
         is_first ? holdings_by_process(device) : std::map<uint32_t, std::string>()) {
      if (has_beliefs(pid)) continue;
      DriverRecord& record = report_stranger(pid, device, "context");
      record.event = DriverRecord::Event::state;
      record.kernel = holdings;
    }
    for (const auto& [number, qp] : device.qps) {
      if (believed_qps_.contains({device.index, number})) continue;
      const bool is_down = (qp.state == kRtr || qp.state == kRts) &&
                           device.ports.contains(qp.port) && !device.ports.at(qp.port).is_active;
      if (has_failed(qp.state) || is_down) {
        if (!held_.contains({device.name, number})) check_stranger(device, number, qp);
      } else if (is_first && !has_beliefs(qp.pid)) {
        DriverRecord& record = report_stranger(qp.pid, device, "QP");
        record.event = DriverRecord::Event::state;
        record.qpn = number;
        record.kernel = state_name(qp.state);
      }
    }
  }

  void check_stranger(const DeviceView& device, uint32_t number, const Resource& qp) {
    Difference& it = memory_.strangers[{device.index, number}];
    if (now_.changing.contains(qp.pid) && !it.is_reported) return;
    if (!confirms(it, 0, kDumpsToDiffer)) return;
    const Object object{.number = number, .type = kQp, .port = static_cast<uint8_t>(qp.port)};
    const Explanation why = explain(facts_of_failure(0, object, device.name, nullptr));
    DriverRecord& record = report_stranger(qp.pid, device, "QP");
    why.add_to(record);
    record.qpn = number;
    record.kernel = state_name(qp.state) + (has_failed(qp.state) ? "" : " on a port that is down");
    if (it.agreed_ns != 0) say_when(it, nullptr, record);
  }

  void check_strangers_device(const DeviceView& before) {
    if (find_device(now_.kernel, &DeviceView::index, before.index) != nullptr) return;
    for (const auto& [pid, holdings] : holdings_by_process(before)) {
      const auto is_its = [pid = pid](const Believed& it) { return it.context.pid == pid; };
      if (std::ranges::none_of(now_.beliefs | std::views::values, is_its)) {
        DriverRecord& record = report_stranger(pid, before, "context");
        removal().add_to(record);
        record.blame = Blame::unknown;  // it may have closed the device in time
        record.kernel = "removed";
        say_when({.first_ns = now_.at_ns, .agreed_ns = memory_.previous_ns}, nullptr, record);
      }
    }
  }

  void forget() {
    std::erase_if(memory_.contexts,
                  [&](const auto& it) { return !now_.beliefs.contains(it.first); });
    std::erase_if(memory_.strangers,
                  [&](const auto& it) { return it.second.last_ns + kMemory < now_.at_ns; });
    while (!memory_.history.empty() && memory_.history.front().at_ns + kMemory < now_.at_ns)
      memory_.history.pop_front();
    memory_.earlier = std::exchange(memory_.previous, now_.kernel);
    for (DeviceView& device : memory_.earlier)
      device = {.index = device.index, .ports = device.ports};
    memory_.previous_ns = now_.at_ns;
  }

  Memory& memory_;
  const Snapshot& now_;
  Findings out_;
  std::multimap<std::pair<uint32_t, uint32_t>, Place> ends_;  // QPs, by their number and peer's
  std::set<std::pair<uint32_t, uint32_t>> believed_qps_;      // by device and number
  std::set<std::pair<std::string, uint32_t>> held_;           // QPs whose notice is waiting
};

Auditor::Auditor(bool watches_all) : memory_(std::make_unique<Memory>()) {
  memory_->watches_all = watches_all;
}

Auditor::~Auditor() = default;

void Auditor::add(const Notice& notice) {
  const bool is_of_qp = notice.hook == kQpEventHook || notice.hook == kRxeErrorHook;
  if ((is_of_qp || notice.hook == kCqEventHook) && memory_->waiting.size() < kMaxWaiting)
    memory_->waiting.push_back(notice);
  if (is_of_qp) return;
  if (memory_->history.size() == kMaxWaiting) memory_->history.pop_front();
  memory_->history.push_back(notice);
}

void Auditor::add(FailedCall call) {
  if (memory_->refusals.size() < kMaxWaiting) memory_->refusals.push_back(std::move(call));
}

Auditor::Findings Auditor::audit(const Snapshot& now) {
  return Sweep(*memory_, now).run();
}

}  // namespace graylink::tracer
