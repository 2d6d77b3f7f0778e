#include "verbs/tracer/refusals.hpp"

#include <algorithm>
#include <ranges>

#include <fmt/core.h>

#include "core/util/text.hpp"
#include "verbs/tracer/names.hpp"

namespace graylink::tracer {
namespace {

const Resource* resource_of(const Object& object, const DeviceView& device) {
  if (object.type != kQp && (object.type != kMr || !device.shows_keys)) return nullptr;
  const auto& table = object.type == kQp ? device.qps : device.mrs;
  const auto found = table.find(object.number);
  return object.ended_by == 0 && found != table.end() ? &found->second : nullptr;
}

std::vector<const Object*> holders_of(const Object& held, const AppView& app, uint64_t ns) {
  std::vector<const Object*> holders;
  for (const Object& it : app.objects | std::views::values) {
    const bool holds = held.type == kPd ? (it.type == kQp || it.type == kMr) && it.pd == held.handle
                                        : it.type == kQp && (it.send_cq == held.handle ||
                                                             it.recv_cq == held.handle);
    if (holds && (it.ended_by == 0 || it.changed_ns > ns)) holders.push_back(&it);
  }
  return holders;
}

// The kernel's use count of a PD or a CQ, if the object can be identified in the dump.
std::optional<uint64_t> use_count(const Object& held, const std::vector<const Object*>& holders,
                                  const AppView& app, const DeviceView& device) {
  if (held.type == kPd) {
    const Resource* holder = holders.empty() ? nullptr : resource_of(*holders.front(), device);
    if (holder == nullptr || !device.pds.contains(holder->pd)) return std::nullopt;
    return device.pds.at(holder->pd).users;
  }
  const std::optional<uint32_t> context = kernel_context(app, device);
  std::vector<uint64_t> counts;
  for (const Resource& cq : device.cqs | std::views::values) {
    if (cq.context == context && cq.size == held.number && cq.users > 0) counts.push_back(cq.users);
  }
  return counts.size() == 1 ? std::optional(counts.front()) : std::nullopt;
}

void describe_busy(const Failure& failure, const Snapshot& now, const DeviceView* device,
                   DriverRecord& record) {
  record.application = "unused";
  record.kernel = "in use";
  const auto app = now.app_views.find(failure.context);
  if (app == now.app_views.end() || failure.app_object.type == kNoObject) return;
  const auto holders = holders_of(failure.app_object, app->second, failure.event.call.began_ns);
  if (!holders.empty()) {
    record.kernel += " by " + count_by_type(holders);
    record.cause = fmt::format("The {} is still {}, so it lives on.", record.object, record.kernel);
  }
  const auto qp = std::ranges::find(holders, kQp, &Object::type);
  if (qp != holders.end()) record.qpn = (*qp)->number;
  if (device == nullptr) return;
  if (const auto users = use_count(failure.app_object, holders, app->second, *device))
    record.kernel += fmt::format(" (use count {})", *users);
}

// A dump is later than the call, so it counts only if the process has changed nothing since.
std::string state_at(const Failure& failure, const Snapshot& now, const DeviceView* device) {
  const Object& app_object = failure.app_object;
  if (app_object.type != kQp) return "another state";
  const auto app = now.app_views.find(failure.context);
  const bool is_unchanged =
      app != now.app_views.end() && app->second.context.closed_ns == 0 &&
      app->second.objects.contains(app_object.handle) &&
      app->second.objects.at(app_object.handle).changed_ns == app_object.changed_ns;
  const Resource* qp =
      is_unchanged && device != nullptr ? resource_of(app_object, *device) : nullptr;
  return state_name(qp != nullptr ? qp->state : app_object.state);
}

}  // namespace

std::string count_by_type(const std::vector<const Object*>& objects) {
  std::vector<std::string> parts;
  for (const ObjectType type : {kQp, kMr, kCq, kPd}) {
    const auto count = std::ranges::count(objects, type, &Object::type);
    if (count > 0) parts.push_back(count_of(count, object_name(type)));
  }
  return list_some(parts, parts.size());
}

std::optional<uint32_t> kernel_context(const AppView& app, const DeviceView& device) {
  for (const Object& object : app.objects | std::views::values) {
    const Resource* resource = resource_of(object, device);
    if (resource != nullptr && device.pds.contains(resource->pd))
      return device.pds.at(resource->pd).context;
  }
  return std::nullopt;
}

bool was_left_behind(const Failure& failure, const AppViews& apps) {
  const auto app = apps.find(failure.context);
  if (app == apps.end() || app->second.context.closed_ns == 0) return false;
  const auto held = app->second.objects.find(failure.event.request.handle);
  return held != app->second.objects.end() && held->second.ended_by == 0 &&
         holders_of(held->second, app->second, UINT64_MAX).empty();
}

DriverRecord refusal_record(const FailedCall& call, const Snapshot& now, const DeviceView* device) {
  const Failure& failure = call.failure;
  const Object& request = failure.event.request;
  const Object& app_object = failure.app_object;
  DriverRecord record = error_record(call, {}, now.epoch);
  record.event = DriverRecord::Event::mismatch;
  record.parted = record.t;
  explain(call).add_to(record);
  if (record.kind == "illegal_transition") {
    record.application = request.state == kNoState ? "as it was" : state_name(request.state);
    record.kernel = state_at(failure, now, device);
  } else if (record.kind == "stale_gid") {
    record.application = fmt::format("GID index {}", request.gid_index);
    record.kernel = "an empty slot";
    if (record.object.empty()) record.object = "GID";
  } else if (record.kind == "busy_object") {
    describe_busy(failure, now, device, record);
  } else if (record.kind == "memlock") {
    record.application =
        request.length == 0 ? "fit to pin" : format_bytes(request.length) + " to pin";
    record.kernel = "over the limit of " + format_bytes(failure.memlock_bytes);
  } else if (record.kind == "use_after_destroy") {
    record.application =
        app_object.type == kQp && request.type == kQp ? state_name(app_object.state) : "alive";
    record.kernel = "destroyed";
    if (app_object.type != kNoObject) record.parted = now.epoch.at(app_object.changed_ns);
  } else {
    if (record.object.empty()) record.object = "context";
    record.application = "its own";
    record.kernel = failure.opener == 0 || failure.opener == failure.event.pid
                        ? "opened with other credentials"
                        : fmt::format("opened by process {}", failure.opener);
  }
  return record;
}

}  // namespace graylink::tracer
