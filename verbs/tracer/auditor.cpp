#include "verbs/tracer/auditor.hpp"

#include <climits>
#include <utility>

#include <fmt/format.h>

#include "core/util/text.hpp"
#include "verbs/tracer/qp_facts.hpp"
#include "verbs/tracer/refusals.hpp"
#include "verbs/tracer/untraced.hpp"

namespace graylink::tracer {
namespace {

// Soft-RoCE moves its QPs to the error state before it reports that the port is down.
constexpr uint64_t kPortDownDelay = 2 * kSecond;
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

std::vector<const Object*> living(const AppView& app) {
  std::vector<const Object*> objects;
  for (const Object& it : app.objects | std::views::values) {
    if (it.ended_by == 0) objects.push_back(&it);
  }
  return objects;
}

// A leaked QP or MR affects peers. A leftover PD or CQ is harmless, and librdmacm and perftest
// leave those.
bool has_leaked(const AppView& app) {
  const std::vector<const Object*> left = living(app);
  const auto is_felt = [](const Object* it) { return it->type == kQp || it->type == kMr; };
  return std::ranges::any_of(left, is_felt) || (!left.empty() && left.size() == app.objects.size());
}

DriverRecord record_of(const AuditPass& pass, const Object& object, const std::string& device) {
  DriverRecord record = mismatch_record(pass.now, object.pid, device);
  record.object = object_name(object.type);
  record.handle = object.handle;
  record.application = object.type == kQp ? state_name(object.state) : "alive";
  if (object.type == kQp) record.qpn = object.number;
  if (object.peer_qpn != 0) record.peer_qpn = object.peer_qpn;
  record.peer = peer_name(object);
  return record;
}

bool awaits_a_cause(const AuditPass& pass, const Explanation& why, uint64_t since_ns) {
  return why.kind == kUnexplained && !pass.now.is_last &&
         since_ns + kPortDownDelay > pass.now.at_ns;
}

// A hook saw the kernel make this change, so no dump is needed to confirm it. Returns false if the
// event must wait.
bool take_notice(AuditPass& pass, const Notice& notice) {
  const std::string name = text_of(notice.device);
  const bool is_qp = notice.hook != kCqEventHook;
  const bool is_traced = notice.app_object.type == (is_qp ? kQp : kCq);
  if (is_traced ? is_qp && notice.app_object.state == kErr : !pass.memory.watches_all) return true;
  const DeviceView* device = find_device(pass.now.kernel, &DeviceView::name, name);
  Object object = notice.app_object;
  if (!is_traced) {
    object = {.handle = notice.key.handle, .pid = notice.pid, .number = notice.number};
    object.type = is_qp ? kQp : kCq;
    if (device != nullptr && device->qps.contains(notice.number))
      object.port = static_cast<uint8_t>(device->qps.at(notice.number).port);
  }
  const Explanation why =
      is_qp ? explain(facts_of_failure(pass, notice.key.context, object, name, &notice))
            : explain_cq_overrun();
  if (awaits_a_cause(pass, why, notice.at_ns)) {
    pass.held.emplace(name, notice.number);
    return false;
  }
  Difference& said =
      is_traced
          ? pass.memory.contexts[notice.key.context].differences[{object.handle, "state"}]
          : pass.memory.untraced[{device != nullptr ? device->index : 0,
                                  is_qp ? notice.number : ~(notice.pid ^ object.handle << 22)}];
  if (said.is_reported && said.changed_ns == object.changed_ns) return true;
  said = {.changed_ns = object.changed_ns, .last_ns = pass.now.at_ns, .is_reported = true};

  DriverRecord& record = pass.out.records.emplace_back(record_of(pass, object, name));
  why.add_to(record);
  if (!is_traced) record.application = kUnknownAppState;
  record.kernel = is_qp ? state_name(kErr) : "overrun";
  pass.say_when(said, &notice, record);
  return true;
}

void take_notices(AuditPass& pass) {
  std::erase_if(pass.memory.waiting, [&](const Notice& notice) {
    if (notice.at_ns <= pass.now.at_ns) return take_notice(pass, notice);
    pass.held.emplace(text_of(notice.device), notice.number);
    return false;
  });
  pass.out.wants_another = !pass.memory.waiting.empty();
}

void take_refusals(AuditPass& pass) {
  std::erase_if(pass.memory.refusals, [&](const FailedCall& call) {
    if (call.failure.event.call.began_ns > pass.now.at_ns) return false;
    pass.out.records.push_back(refusal_record(
        call, pass.now, find_device(pass.now.kernel, &DeviceView::name, call.device)));
    return true;
  });
  pass.out.wants_another = pass.out.wants_another || !pass.memory.refusals.empty();
}

void check_qp_state(AuditPass& pass, const Place& place, const DeviceView& device, uint32_t state) {
  const Object& qp = *place.object;
  // iWARP's connection manager moves a QP forward by itself, but nothing moves one back.
  const bool went_back = is_connected(qp) && state <= kInit;
  if (!went_back && (!has_failed(state) || has_failed(qp.state))) return;
  if (pass.held.contains({device.name, qp.number})) return;
  Difference& it = pass.memory.contexts[place.serial].differences[{qp.handle, "state"}];
  if (it.is_reported && it.changed_ns == qp.changed_ns) return;
  const Explanation why =
      went_back ? Explanation{"qp_state", Blame::driver,
                              "The driver accepted a change of state that the QP does not have.",
                              kReportTheDriver}
                : explain(facts_of_failure(pass, place.serial, qp, device.name, nullptr));
  const bool waits = awaits_a_cause(pass, why, it.first_ns);
  if (!pass.confirms(it, qp.changed_ns, waits ? INT_MAX : kDumpsToDiffer)) return;
  DriverRecord& record = pass.out.records.emplace_back(record_of(pass, qp, device.name));
  why.add_to(record);
  record.kernel = state_name(state);
  pass.say_when(it, nullptr, record);
}

// A QP that the kernel still lists as ready, though its port is down or its GID has gone.
void check_qp_path(AuditPass& pass, const Place& place, const DeviceView& device) {
  const Object& qp = *place.object;
  QpFacts facts;
  add_port_facts(pass, device, qp, facts);
  if (!is_connected(qp) || (!facts.port_is_down && !facts.empty_gid)) return;
  const char* subject = facts.port_is_down ? "port" : "gid";
  Difference& it = pass.memory.contexts[place.serial].differences[{qp.handle, subject}];
  if (!pass.confirms(it, qp.changed_ns, kDumpsToDiffer)) return;
  DriverRecord& record = pass.out.records.emplace_back(record_of(pass, qp, device.name));
  explain(facts).add_to(record);
  record.kernel = record.application +
                  (facts.port_is_down ? " on a port that is down" : " with a GID that has gone");
  pass.say_when(it,
                facts.port_is_down
                    ? pass.recall_event(device.name, qp.changed_ns, IBV_EVENT_PORT_ERR, qp.port)
                    : pass.recall_gid(device.name, qp),
                record);
}

void report_missing(AuditPass& pass, const Difference& it, DriverRecord record) {
  Explanation{"missing_object", Blame::driver,
              "The process never destroyed it, yet the kernel no longer has it.", kReportTheDriver}
      .add_to(record);
  pass.say_when(it, nullptr, record);
  pass.out.records.push_back(std::move(record));
}

void check_object(AuditPass& pass, const Place& place, const DeviceView& device) {
  const Object& object = *place.object;
  if (!is_listed(object, device)) return;
  const auto& table = object.type == kQp ? device.qps : device.mrs;
  const auto found = table.find(object.number);
  if (found != table.end()) {
    if (object.type != kQp) return;
    check_qp_state(pass, place, device, found->second.state);
    if (found->second.state == object.state) check_qp_path(pass, place, device);
  } else if (device.is_whole && pass.now.sees_closing) {
    Difference& it = pass.memory.contexts[place.serial].differences[{object.handle, "missing"}];
    if (!pass.confirms(it, object.changed_ns, kDumpsToBeMissing)) return;
    DriverRecord record = record_of(pass, object, device.name);
    record.kernel = "absent";
    report_missing(pass, it, std::move(record));
  }
}

// The handle of a PD or a CQ cannot be mapped to its kernel id, so only their counts are compared.
void check_counts(AuditPass& pass, uint32_t serial, const AppView& app, const DeviceView& device) {
  const std::optional<uint32_t> context = kernel_context(app, device);
  if (!context || !device.is_whole) return;
  const std::vector<const Object*> objects = living(app);
  uint64_t changed_ns = 0;
  for (const Object& it : app.objects | std::views::values)
    changed_ns = std::max(changed_ns, it.changed_ns);
  for (const ObjectType type : {kPd, kCq}) {
    const auto wanted = std::ranges::count(objects, type, &Object::type);
    const auto listed = std::ranges::count(
        (type == kPd ? device.pds : device.cqs) | std::views::values, *context, &Resource::context);
    if (listed >= wanted) continue;
    const std::string name = object_name(type);
    Difference& it = pass.memory.contexts[serial].differences[{kWholeContext, name}];
    if (!pass.confirms(it, changed_ns, kDumpsToBeMissing)) continue;
    DriverRecord record = mismatch_record(pass.now, app.context.pid, device.name);
    record.object = name;
    record.application = count_of(wanted, name);
    record.kernel = count_of(listed, name);
    report_missing(pass, it, std::move(record));
  }
}

DriverRecord& report_context(AuditPass& pass, const AppView& app, const ContextMemory& context) {
  DriverRecord& record = pass.out.records.emplace_back(
      mismatch_record(pass.now, app.context.pid, context.device_name));
  const std::vector<const Object*> objects = living(app);
  const auto qp = std::ranges::find(objects, kQp, &Object::type);
  if (qp != objects.end()) record.qpn = (*qp)->number;
  record.object = "context";
  record.application = objects.empty() ? "open" : "open, with " + count_by_type(objects);
  return record;
}

// True if the device was removed, or failed, while the context was open.
bool check_device(AuditPass& pass, const AppView& app, ContextMemory& context) {
  const auto while_open = [&](const Notice* it) {
    return it != nullptr && (context.ended_ns == 0 || it->at_ns < context.ended_ns) ? it : nullptr;
  };
  const uint64_t opened_ns = app.context.opened_ns;
  const Notice* removed = while_open(pass.recall(
      context.device_name, opened_ns, [](const Notice& it) { return it.hook == kRemoveHook; }));
  const Notice* failed =
      while_open(pass.recall_event(context.device_name, opened_ns, IBV_EVENT_DEVICE_FATAL));
  const bool is_gone =
      removed != nullptr || (pass.device_of(context) == nullptr && context.ended_ns == 0);
  if (!is_gone && failed == nullptr) return false;
  const Notice* seen = removed != nullptr ? removed : failed;
  Difference& it = context.differences[{kWholeContext, "device"}];
  if (!pass.confirms(it, 0, seen != nullptr ? 1 : kDumpsToDiffer)) return true;
  DriverRecord& record = report_context(pass, app, context);
  (is_gone ? explain_device_removal() : explain_device_failure()).add_to(record);
  record.kernel = is_gone ? "removed" : "failed";
  pass.say_when(it, seen, record);
  context.is_settled = true;
  return true;
}

void report_leak(AuditPass& pass, const AppView& app, const ContextMemory& context) {
  DriverRecord& record = report_context(pass, app, context);
  const uint32_t signal = app.context.signal;
  Explanation{"leak_at_exit", Blame::application,
              fmt::format("The process {} without destroying these, so the kernel did.",
                          signal == 0 ? "exited or closed the device"
                                      : "was killed by " + signal_name(signal)),
              signal == 0 ? "None is needed, unless the process was meant to clean up."
                          : "Find out why. The QPs' peers will fail next."}
      .add_to(record);
  if (signal != 0) record.signal = signal_name(signal);
  record.kernel = "destroyed";
  record.parted = pass.now.epoch.at(context.ended_ns);
  record.t = std::max(record.t, record.parted);
  record.informational = true;
}

void check_context(AuditPass& pass, uint32_t serial, const AppView& app) {
  ContextMemory& context = pass.memory.contexts[serial];
  if (context.ended_ns != 0 && (app.objects.empty() || context.ended_ns + kMemory < pass.now.at_ns))
    pass.out.finished.push_back(serial);
  // A device in another network namespace cannot be seen from here.
  if (context.is_settled || !context.device || check_device(pass, app, context)) return;
  if (context.ended_ns != 0) {
    if (has_leaked(app)) report_leak(pass, app, context);
    context.is_settled = true;
    return;
  }
  const DeviceView* device = pass.device_of(context);
  if (device == nullptr || pass.now.changing.contains(app.context.pid)) return;
  for (const Object* object : living(app)) {
    if (!pass.now.changing.contains(object->pid))
      check_object(pass, {serial, &app, object}, *device);
  }
  check_counts(pass, serial, app, *device);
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
  std::deque<Notice>& kept = is_of_qp ? memory_->failed_qps : memory_->history;
  if (kept.size() == kMaxWaiting) kept.pop_front();
  kept.push_back(notice);
}

void Auditor::add(FailedCall call) {
  if (memory_->refusals.size() < kMaxWaiting) memory_->refusals.push_back(std::move(call));
}

Auditor::Findings Auditor::audit(const Snapshot& now) {
  AuditPass pass(*memory_, now);
  take_notices(pass);
  take_refusals(pass);
  for (const auto& [serial, app] : now.app_views) check_context(pass, serial, app);
  if (memory_->watches_all) audit_untraced(pass);
  pass.finish();
  return std::move(pass.out);
}

}  // namespace graylink::tracer
