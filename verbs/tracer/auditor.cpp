#include "verbs/tracer/auditor.hpp"

#include <climits>
#include <utility>

#include "core/util/text.hpp"
#include "verbs/tracer/qp_facts.hpp"
#include "verbs/tracer/refusals.hpp"
#include "verbs/tracer/strangers.hpp"

namespace graylink::tracer {
namespace {

// Soft-RoCE gives its QPs up before it says that the port is down.
constexpr uint64_t kPatience = 2 * kSecond;
constexpr size_t kMaxWaiting = 4096;

constexpr uint32_t kWholeContext = UINT32_MAX;  // in place of a handle

bool is_connected(const Object& qp) {
  return qp.state == kRtr || qp.state == kRts || qp.state == kSqd;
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

DriverRecord record_of(const Sweep& sweep, const Object& object, const std::string& device) {
  DriverRecord record = mismatch_record(sweep.now, object.pid, device);
  record.object = object_name(object.type);
  record.handle = object.handle;
  record.application = object.type == kQp ? state_name(object.state) : "alive";
  if (object.type == kQp) record.qpn = object.number;
  return record;
}

bool awaits_a_cause(const Sweep& sweep, const Explanation& why, uint64_t since_ns) {
  return why.kind == kUnexplained && !sweep.now.is_last && since_ns + kPatience > sweep.now.at_ns;
}

// A hook saw the kernel do it, so it needs no dump to confirm it. False if it should wait.
bool take_notice(Sweep& sweep, const Notice& notice) {
  const std::string name = text_of(notice.device);
  const bool is_qp = notice.hook != kCqEventHook;
  const bool is_believed = notice.belief.type == (is_qp ? kQp : kCq);
  if (is_believed ? is_qp && notice.belief.state == kErr : !sweep.memory.watches_all) return true;
  const DeviceView* device = find_device(sweep.now.kernel, &DeviceView::name, name);
  Object object = notice.belief;
  if (!is_believed) {
    object = {.handle = notice.key.handle, .pid = notice.pid, .number = notice.number};
    object.type = is_qp ? kQp : kCq;
    if (device != nullptr && device->qps.contains(notice.number))
      object.port = static_cast<uint8_t>(device->qps.at(notice.number).port);
  }
  const Explanation why =
      is_qp ? explain(facts_of_failure(sweep, notice.key.context, object, name, &notice))
            : explain_cq_overrun();
  if (awaits_a_cause(sweep, why, notice.at_ns)) {
    sweep.held.emplace(name, notice.number);
    return false;
  }
  Difference& said =
      is_believed
          ? sweep.memory.contexts[notice.key.context].differences[{object.handle, "state"}]
          : sweep.memory.strangers[{device != nullptr ? device->index : 0,
                                    is_qp ? notice.number : ~(notice.pid ^ object.handle << 22)}];
  if (said.is_reported && said.changed_ns == object.changed_ns) return true;
  said = {.changed_ns = object.changed_ns, .last_ns = sweep.now.at_ns, .is_reported = true};

  DriverRecord& record = sweep.out.records.emplace_back(record_of(sweep, object, name));
  why.add_to(record);
  if (!is_believed) record.application = kUnknownBelief;
  record.kernel = is_qp ? state_name(kErr) : "overrun";
  sweep.say_when(said, &notice, record);
  return true;
}

void take_notices(Sweep& sweep) {
  std::erase_if(sweep.memory.waiting, [&](const Notice& notice) {
    if (notice.at_ns <= sweep.now.at_ns) return take_notice(sweep, notice);
    sweep.held.emplace(text_of(notice.device), notice.number);
    return false;
  });
  sweep.out.wants_another = !sweep.memory.waiting.empty();
}

void take_refusals(Sweep& sweep) {
  std::erase_if(sweep.memory.refusals, [&](const FailedCall& call) {
    if (call.failure.event.call.began_ns > sweep.now.at_ns) return false;
    sweep.out.records.push_back(refusal_record(
        call, sweep.now, find_device(sweep.now.kernel, &DeviceView::name, call.device)));
    return true;
  });
  sweep.out.wants_another = sweep.out.wants_another || !sweep.memory.refusals.empty();
}

void check_qp_state(Sweep& sweep, const Place& place, const DeviceView& device, uint32_t state) {
  const Object& qp = *place.object;
  // iWARP's connection manager moves a QP forward by itself, but nothing moves one back.
  const bool went_back = is_connected(qp) && state <= kInit;
  if (!went_back && (!has_failed(state) || has_failed(qp.state))) return;
  if (sweep.held.contains({device.name, qp.number})) return;
  Difference& it = sweep.memory.contexts[place.serial].differences[{qp.handle, "state"}];
  if (it.is_reported && it.changed_ns == qp.changed_ns) return;
  const Explanation why =
      went_back ? Explanation{"qp_state", Blame::driver,
                              "The driver accepted a change of state that the QP does not have.",
                              kReportTheDriver}
                : explain(facts_of_failure(sweep, place.serial, qp, device.name, nullptr));
  const bool waits = awaits_a_cause(sweep, why, it.first_ns);
  if (!sweep.confirms(it, qp.changed_ns, waits ? INT_MAX : kDumpsToDiffer)) return;
  DriverRecord& record = sweep.out.records.emplace_back(record_of(sweep, qp, device.name));
  why.add_to(record);
  record.kernel = state_name(state);
  sweep.say_when(it, nullptr, record);
}

// A QP that the kernel still calls ready, though its port or its address has gone.
void check_qp_path(Sweep& sweep, const Place& place, const DeviceView& device) {
  const Object& qp = *place.object;
  QpFacts facts;
  add_port_facts(sweep, device, qp, facts);
  if (!is_connected(qp) || (!facts.port_is_down && !facts.empty_gid)) return;
  const char* subject = facts.port_is_down ? "port" : "gid";
  Difference& it = sweep.memory.contexts[place.serial].differences[{qp.handle, subject}];
  if (!sweep.confirms(it, qp.changed_ns, kDumpsToDiffer)) return;
  DriverRecord& record = sweep.out.records.emplace_back(record_of(sweep, qp, device.name));
  explain(facts).add_to(record);
  record.kernel = record.application +
                  (facts.port_is_down ? " on a port that is down" : " with a GID that has gone");
  sweep.say_when(it,
                 facts.port_is_down
                     ? sweep.recall_event(device.name, qp.changed_ns, IBV_EVENT_PORT_ERR, qp.port)
                     : sweep.recall_gid(device.name, qp),
                 record);
}

void report_missing(Sweep& sweep, const Difference& it, DriverRecord record) {
  Explanation{"missing_object", Blame::driver,
              "The process never destroyed it, yet the kernel no longer has it.", kReportTheDriver}
      .add_to(record);
  sweep.say_when(it, nullptr, record);
  sweep.out.records.push_back(std::move(record));
}

void check_object(Sweep& sweep, const Place& place, const DeviceView& device) {
  const Object& object = *place.object;
  if (!is_listed(object, device)) return;
  const auto& table = object.type == kQp ? device.qps : device.mrs;
  const auto found = table.find(object.number);
  if (found != table.end()) {
    if (object.type != kQp) return;
    check_qp_state(sweep, place, device, found->second.state);
    if (found->second.state == object.state) check_qp_path(sweep, place, device);
  } else if (device.is_whole && sweep.now.sees_closing) {
    Difference& it = sweep.memory.contexts[place.serial].differences[{object.handle, "missing"}];
    if (!sweep.confirms(it, object.changed_ns, kDumpsToBeMissing)) return;
    DriverRecord record = record_of(sweep, object, device.name);
    record.kernel = "absent";
    report_missing(sweep, it, std::move(record));
  }
}

// Nothing joins a PD's or a CQ's handle to the kernel's id for it, so they are counted.
void check_counts(Sweep& sweep, uint32_t serial, const Believed& believed,
                  const DeviceView& device) {
  const std::optional<uint32_t> context = kernel_context(believed, device);
  if (!context || !device.is_whole) return;
  const std::vector<const Object*> objects = living(believed);
  uint64_t changed_ns = 0;
  for (const Object& it : believed.objects | std::views::values)
    changed_ns = std::max(changed_ns, it.changed_ns);
  for (const ObjectType type : {kPd, kCq}) {
    const auto wanted = std::ranges::count(objects, type, &Object::type);
    const auto listed = std::ranges::count(
        (type == kPd ? device.pds : device.cqs) | std::views::values, *context, &Resource::context);
    if (listed >= wanted) continue;
    const std::string name = object_name(type);
    Difference& it = sweep.memory.contexts[serial].differences[{kWholeContext, name}];
    if (!sweep.confirms(it, changed_ns, kDumpsToBeMissing)) continue;
    DriverRecord record = mismatch_record(sweep.now, believed.context.pid, device.name);
    record.object = name;
    record.application = count_of(wanted, name);
    record.kernel = count_of(listed, name);
    report_missing(sweep, it, std::move(record));
  }
}

DriverRecord& report_context(Sweep& sweep, const Believed& believed, const ContextMemory& context) {
  DriverRecord& record = sweep.out.records.emplace_back(
      mismatch_record(sweep.now, believed.context.pid, context.device_name));
  const std::vector<const Object*> objects = living(believed);
  const auto qp = std::ranges::find(objects, kQp, &Object::type);
  if (qp != objects.end()) record.qpn = (*qp)->number;
  record.object = "context";
  record.application = objects.empty() ? "open" : "open, with " + count_by_type(objects);
  return record;
}

// True if the device was removed, or failed, while the context was open.
bool check_device(Sweep& sweep, const Believed& believed, ContextMemory& context) {
  const auto while_open = [&](const Notice* it) {
    return it != nullptr && (context.ended_ns == 0 || it->at_ns < context.ended_ns) ? it : nullptr;
  };
  const uint64_t opened_ns = believed.context.opened_ns;
  const Notice* removed = while_open(sweep.recall(
      context.device_name, opened_ns, [](const Notice& it) { return it.hook == kRemoveHook; }));
  const Notice* failed =
      while_open(sweep.recall_event(context.device_name, opened_ns, IBV_EVENT_DEVICE_FATAL));
  const bool is_gone =
      removed != nullptr || (sweep.device_of(context) == nullptr && context.ended_ns == 0);
  if (!is_gone && failed == nullptr) return false;
  const Notice* seen = removed != nullptr ? removed : failed;
  Difference& it = context.differences[{kWholeContext, "device"}];
  if (!sweep.confirms(it, 0, seen != nullptr ? 1 : kDumpsToDiffer)) return true;
  DriverRecord& record = report_context(sweep, believed, context);
  (is_gone ? explain_device_removal() : explain_device_failure()).add_to(record);
  record.kernel = is_gone ? "removed" : "failed";
  sweep.say_when(it, seen, record);
  context.is_settled = true;
  return true;
}

void report_leak(Sweep& sweep, const Believed& believed, const ContextMemory& context) {
  DriverRecord& record = report_context(sweep, believed, context);
  Explanation{
      "leak_at_exit", Blame::application,
      "The process exited or closed the device without destroying these, so the kernel did.",
      "None is needed. If the process was meant to end cleanly, it was killed or it "
      "skipped its cleanup."}
      .add_to(record);
  record.kernel = "destroyed";
  record.parted = sweep.now.epoch.at(context.ended_ns);
  record.t = std::max(record.t, record.parted);
  record.informational = true;
}

void check_context(Sweep& sweep, uint32_t serial, const Believed& believed) {
  ContextMemory& context = sweep.memory.contexts[serial];
  if (context.ended_ns != 0 &&
      (believed.objects.empty() || context.ended_ns + kMemory < sweep.now.at_ns))
    sweep.out.finished.push_back(serial);
  // A device in another network namespace cannot be seen from here.
  if (context.is_settled || !context.device || check_device(sweep, believed, context)) return;
  if (context.ended_ns != 0) {
    if (has_leaked(believed)) report_leak(sweep, believed, context);
    context.is_settled = true;
    return;
  }
  const DeviceView* device = sweep.device_of(context);
  if (device == nullptr || sweep.now.changing.contains(believed.context.pid)) return;
  for (const Object* object : living(believed)) {
    if (!sweep.now.changing.contains(object->pid))
      check_object(sweep, {serial, &believed, object}, *device);
  }
  check_counts(sweep, serial, believed, *device);
}

}  // namespace

Auditor::Auditor(bool watches_all) : memory_(std::make_unique<AuditMemory>()) {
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
  Sweep sweep(*memory_, now);
  take_notices(sweep);
  take_refusals(sweep);
  for (const auto& [serial, believed] : now.beliefs) check_context(sweep, serial, believed);
  if (memory_->watches_all) audit_strangers(sweep);
  sweep.finish();
  return std::move(sweep.out);
}

}  // namespace graylink::tracer
