#include "verbs/tracer/audit_pass.hpp"

#include <utility>

#include "verbs/tracer/refusals.hpp"

namespace graylink::tracer {
namespace {

// Without the close hook, a context counts as closed once its opener has exited and the kernel
// lists none of its objects.
uint64_t end_of(const Snapshot& now, const AppView& app, const DeviceView* device) {
  if (app.context.closed_ns != 0 || now.sees_closing) return app.context.closed_ns;
  const bool is_held = device != nullptr && kernel_context(app, *device).has_value();
  return now.dead.contains(app.context.pid) && !is_held ? now.at_ns : 0;
}

// The counts are kept as the kernel lists a failure, however much later its process can be judged.
void keep_counts(AuditMemory& memory, const Snapshot& now) {
  const auto kept = std::exchange(memory.counts, {});
  for (const DeviceView& device : now.kernel) {
    const DeviceView* before = find_device(memory.previous, &DeviceView::index, device.index);
    for (const auto& [number, qp] : device.qps) {
      if (!has_failed(qp.state) || !device.ports.contains(qp.port)) continue;
      const PortFailures& latest = device.ports.at(qp.port).failures;
      const std::pair key{device.index, number};
      if (const auto it = kept.find(key); it != kept.end()) {
        const CountsAround& so_far = it->second;
        memory.counts[key] =
            so_far.after_ns != 0 ? so_far : CountsAround{so_far.before, latest, now.at_ns};
      } else if (before != nullptr && before->ports.contains(qp.port)) {
        memory.counts[key] = {before->ports.at(qp.port).failures, latest};
      }
    }
  }
}

// A QP can be connected anew and fail again between two dumps.
void forget_older_failure(AuditMemory& memory, uint32_t device, const Object& qp) {
  const auto it = memory.counts.find({device, qp.number});
  if (it != memory.counts.end() && it->second.after_ns != 0 && it->second.after_ns < qp.changed_ns)
    memory.counts.erase(it);
}

}  // namespace

AuditPass::AuditPass(AuditMemory& remembered, const Snapshot& snapshot)
    : memory(remembered), now(snapshot) {
  for (const DeviceView& device : now.kernel) {
    memory.devices[device.node] = {device.index, device.name};
    for (const auto& [number, port] : device.ports) {
      for (const auto& [index, gid] : port.gids) {
        if (!gid.empty()) memory.gids[{device.node, number, index}] = gid;
      }
    }
  }
  for (const auto& [serial, app] : now.app_views) {
    ContextMemory& context = memory.contexts[serial];
    const auto device = memory.devices.find(app.context.node);
    if (!context.device && device != memory.devices.end())
      std::tie(context.device, context.device_name) = device->second;
    if (context.ended_ns == 0) context.ended_ns = end_of(now, app, device_of(context));
    for (const Object& object : app.objects | std::views::values) {
      if (object.type != kQp) continue;
      if (object.peer_qpn != 0)
        ends.insert({{object.number, object.peer_qpn}, {serial, &app, &object}});
      if (object.ended_by != 0 || context.ended_ns != 0 || !context.device) continue;
      traced_qps.emplace(*context.device, object.number);
      forget_older_failure(memory, *context.device, object);
    }
  }
  keep_counts(memory, now);
}

const DeviceView* AuditPass::device_of(const ContextMemory& context) const {
  return context.device ? find_device(now.kernel, &DeviceView::index, *context.device) : nullptr;
}

const Notice* AuditPass::recall_event(const std::string& device, uint64_t since_ns,
                                      ibv_event_type event, std::optional<uint32_t> port) const {
  return recall(device, since_ns, [&](const Notice& it) {
    return it.hook == kDeviceEventHook && it.event == event && port.value_or(it.port) == it.port;
  });
}

const Notice* AuditPass::recall_gid(const std::string& device, const Object& qp) const {
  return recall(device, qp.changed_ns, [&](const Notice& it) {
    return it.hook == kGidHook && it.port == qp.port && it.number == qp.gid_index;
  });
}

bool AuditPass::confirms(Difference& it, uint64_t changed_ns, int dumps) {
  if (it.changed_ns != changed_ns) it = {.changed_ns = changed_ns};
  if (it.last_ns != memory.previous_ns) it.dumps = 0;
  if (it.dumps++ == 0) {
    it.first_ns = now.at_ns;
    it.agreed_ns = std::max(memory.previous_ns, changed_ns);
  }
  it.last_ns = now.at_ns;
  if (it.is_reported) return false;
  it.is_reported = it.dumps >= dumps;
  out.wants_another = out.wants_another || !it.is_reported;
  return it.is_reported;
}

void AuditPass::say_when(const Difference& it, const Notice* exactly, DriverRecord& record) const {
  record.parted = now.epoch.at(exactly != nullptr ? exactly->at_ns : it.first_ns);
  record.t = std::max(record.t, record.parted);
  if (exactly == nullptr && it.agreed_ns != 0 && it.first_ns > it.agreed_ns)
    record.parted_within_s = rounded_seconds(it.first_ns - it.agreed_ns);
}

void AuditPass::finish() {
  std::erase_if(memory.contexts, [&](const auto& it) { return !now.app_views.contains(it.first); });
  std::erase_if(memory.untraced,
                [&](const auto& it) { return it.second.last_ns + kMemory < now.at_ns; });
  while (!memory.history.empty() && memory.history.front().at_ns + kMemory < now.at_ns)
    memory.history.pop_front();
  memory.previous = now.kernel;
  memory.previous_ns = now.at_ns;
}

}  // namespace graylink::tracer
