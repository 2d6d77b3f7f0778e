#include "verbs/tracer/failures.hpp"

#include <algorithm>
#include <cerrno>
#include <cmath>

#include <fmt/core.h>

#include "verbs/tracer/arguments.hpp"
#include "verbs/tracer/broken_rules.hpp"
#include "verbs/tracer/names.hpp"

namespace graylink::tracer {
namespace {

using Maybe = std::optional<Explanation>;

bool failed_in(const FailedCall& call, std::string_view function) {
  return std::ranges::count(call.inner, function, &FailedFunction::name) > 0;
}

bool arose_in_a_driver(const FailedCall& call) {
  const FailedFunction* first = root_cause(call.inner, call.failure.event.call.error);
  return first != nullptr && !first->module.empty() && first->module != "ib_core" &&
         first->module != "ib_uverbs" && first->module != "rdma_cm";
}

// The kernel's table of the InfiniBand specification's state diagram.
bool is_legal(uint32_t from, uint32_t to) {
  if (to == kReset) return true;
  if (to == kErr) return from != kReset;
  if (to == kInit) return from == kReset || from == kInit;
  if (to == kRtr) return from == kInit;
  if (to == kRts) return from == kRtr || from == kRts || from == kSqd || from == kSqe;
  return to == kSqd && (from == kRts || from == kSqd);
}

Maybe as_firmware(const InnerFailures& inner_failures) {
  if (inner_failures.opcode == 0) return std::nullopt;
  // An internal error, a bad system state, or a command or reply of the wrong length.
  const bool is_its_own = inner_failures.status == 0x1 || inner_failures.status == 0x4 ||
                          inner_failures.status == 0x50 || inner_failures.status == 0x51;
  const std::string command =
      fmt::format("command {:#x} (status {:#x}, syndrome {:#x})", inner_failures.opcode,
                  inner_failures.status, inner_failures.syndrome);
  if (is_its_own)
    return {{"", Blame::driver, "The NIC's firmware failed in " + command + ".", kReportTheDriver}};
  return {{"", Blame::unknown,
           "The NIC's firmware refused " + command +
               ". The request may be beyond the NIC, or the driver may have worded it wrongly.",
           "Look the syndrome up with the NIC's vendor. If the same call works on other hosts, "
           "compare their firmware and driver with this one's."}};
}

Maybe as_use_after_destroy(const Failure& failure) {
  const Object& request = failure.event.request;
  const Object& app_object = failure.app_object;
  const uint32_t error = failure.event.call.error;
  const bool is_alive = app_object.type == request.type && app_object.ended_by == 0;
  const bool shows_it = error == ENOENT || (error == EINVAL && app_object.type != kNoObject);
  if (request.has_handle == 0 || is_alive || !shows_it) return std::nullopt;
  const std::string object = object_name(request.type);
  std::string cause = fmt::format("The kernel has no {} with this handle.", object);
  if (app_object.type == request.type && app_object.ended_by == failure.event.pid) {
    cause = fmt::format("This process had already destroyed the {}.", object);
  } else if (app_object.type == request.type) {
    cause = fmt::format("Process {}, which shares the open device, had destroyed the {}.",
                        app_object.ended_by, object);
  } else if (app_object.type != kNoObject) {
    cause = fmt::format("The {} was destroyed, and its handle has since gone to a new {}.", object,
                        object_name(app_object.type));
  }
  return {
      {"use_after_destroy", Blame::application, cause,
       "Look for cleanup that runs twice, in another thread, or in a forked child as it exits."}};
}

Maybe as_illegal_transition(const FailedCall& call) {
  const Object& request = call.failure.event.request;
  const Object& app_object = call.failure.app_object;
  const bool knows_both = app_object.type == kQp && request.state != kNoState;
  if (knows_both && !is_legal(app_object.state, request.state)) {
    return {{"illegal_transition", Blame::application,
             fmt::format("A QP cannot go from {} to {}.", state_name(app_object.state),
                         state_name(request.state)),
             "Take the QP through RESET, INIT, RTR and RTS in that order, and check the result of "
             "each step."}};
  }
  if (app_object.type == kQp) {
    const uint32_t to = knows_both ? request.state : app_object.state;
    if (Maybe found = wrong_attributes(app_object.qp_type, app_object.state, to, request.mask))
      return found;
  }
  if (!failed_in(call, "ib_modify_qp_is_ok")) return std::nullopt;
  return {{"illegal_transition", Blame::application,
           "The kernel does not allow this change from the state that the QP is in, which may be "
           "ERR, or not with these attributes.",
           "Check with ibv_query_qp that the QP has not failed, and compare attr_mask with the "
           "table in `man ibv_modify_qp`."}};
}

Maybe as_memlock(const FailedCall& call) {
  const Failure& failure = call.failure;
  const uint64_t wanted = failure.event.request.length;
  const uint64_t limit = failure.memlock_bytes;
  constexpr uint64_t kRounding = 8192;  // a region is pinned in whole pages
  const bool is_over = failure.event.call.verb == kRegMr
                           ? wanted > limit || failure.pinned_bytes + wanted + kRounding > limit
                           : failed_in(call, "ib_umem_get");
  if (limit == UINT64_MAX || !is_over) return std::nullopt;
  return {{"memlock", Blame::configuration,
           fmt::format("Pinning {} would pass the limit on locked memory. The process may lock {}, "
                       "and had locked {}.",
                       wanted == 0 ? "this" : format_bytes(wanted), format_bytes(limit),
                       format_bytes(failure.pinned_bytes)),
           "Raise the limit where the job starts: `ulimit -l unlimited`, LimitMEMLOCK=infinity for "
           "slurmd or the container runtime, or CAP_IPC_LOCK for a pod."}};
}

Explanation foreign_caller(const Failure& failure) {
  const bool is_child = failure.opener != 0 && failure.opener != failure.event.pid;
  return {"fork_or_credentials", Blame::application,
          is_child
              ? fmt::format("Process {} opened this device. A forked child may not use it.",
                            failure.opener)
              : "The process has forked, or changed its user or capabilities, since the device "
                "was opened.",
          "Open the device in the process that uses it, after it has forked and changed its user."};
}

Maybe as_mismatch(const FailedCall& call) {
  const Failure& failure = call.failure;
  const Object& request = failure.event.request;
  const uint32_t verb = failure.event.call.verb;
  const uint32_t error = failure.event.call.error;
  // rdma_cm also returns EACCES for a privileged port, but from an inner function.
  if (error == EACCES && failure.syscall_kind != kIoctlSyscall && call.inner.empty())
    return foreign_caller(failure);
  if (Maybe found = as_use_after_destroy(failure)) return found;
  if (error == EINVAL && verb == kModifyQp) return as_illegal_transition(call);
  if (error == ENOMEM || error == EPERM) return as_memlock(call);
  if (error == ENODATA && request.has_gid != 0) {
    return {{"stale_gid", Blame::configuration,
             fmt::format("GID index {} is empty. Indexes move when an address is removed or the "
                         "interface restarts.",
                         request.gid_index),
             "Find the present index with `ibv_devinfo -v`, and look it up when connecting rather "
             "than fixing it (NCCL_IB_GID_INDEX). Check what changed the address."}};
  }
  if (error == EBUSY && (verb == kDeallocPd || verb == kDestroyCq)) {
    return {
        {"busy_object", Blame::application,
         fmt::format("Other objects still use the {}, so it lives on.", object_name(request.type)),
         "Destroy QPs first, then MRs, address handles and CQs, and the PD last."}};
  }
  return std::nullopt;
}

Explanation by_errno(const FailedCall& call) {
  const bool of_cm = call.failure.syscall_kind == kCmSyscall;
  switch (call.failure.event.call.error) {
    case EIO:
      return {"", Blame::driver, "The driver has lost the NIC, or the NIC has failed.",
              kReportTheDriver};
    case ETIMEDOUT:
    case ENXIO:
      if (arose_in_a_driver(call))
        return {"", Blame::driver, "The NIC did not answer its driver.", kReportTheDriver};
      [[fallthrough]];
    case EHOSTUNREACH:
    case ENETUNREACH:
    case ENETDOWN:
      return {"", Blame::network, "The peer's address could not be resolved on this interface.",
              "Ping the peer from this NIC's address. Check the route, the VLAN and the GID index "
              "at both ends."};
    case ENODEV:
    case EADDRNOTAVAIL:
      return {"", Blame::configuration,
              of_cm ? "No RDMA device of this host has that address."
                    : "The device or its network interface has gone.",
              "Compare the address and the device with `rdma link` and `ip address`."};
    case EADDRINUSE:
      return {"", Blame::application, "Another process holds that port.",
              "`rdma resource show cm_id` names it."};
    case ENOMEM:
    case ENOSPC:
    case EAGAIN:
    case EMFILE:
      return {"", Blame::unknown, "The NIC or the kernel has no room for another such object.",
              "Compare `rdma resource` with the limits in `ibv_devinfo -v` and in the job's rdma "
              "cgroup. A count that only grows is a leak."};
    case EFAULT:
      return {"", Blame::application,
              "The memory is not mapped, not writable, or not of a kind that can be pinned.",
              "Check the address and the length. GPU memory needs nvidia-peermem or dma-buf."};
    case EOPNOTSUPP:
    case EPROTONOSUPPORT:
    case ENOSYS:
      return {"", Blame::application, "This driver lacks the feature that was asked for.",
              "Do without it, or check that rdma-core and the kernel's driver are of one release."};
    case EPERM:
    case EACCES:
      return {"", Blame::configuration, "The process lacks a privilege that this takes.",
              "Raw QPs take CAP_NET_RAW, and a port below 1024 CAP_NET_BIND_SERVICE."};
    case EINVAL:
    case ENOENT:
    case EBUSY:
    case EBADF:
    case E2BIG:
    case ERANGE:
    case EAFNOSUPPORT:
      return {"", Blame::application,
              "The kernel refused an argument, or an object was not in a state for this call.",
              "Compare the arguments with `ibv_devinfo -v`. If the same program works on another "
              "kernel, record both runs and use `graylink trace --compare`."};
    default:
      return {"", Blame::unknown, "The errno does not tell the cause.",
              "Read the kernel log, and watch the driver with `graylink trace --function`."};
  }
}

double microseconds(uint64_t ns) {
  return std::round(static_cast<double>(ns) / 100) / 10;
}

}  // namespace

const FailedFunction* root_cause(std::span<const FailedFunction> inner, uint32_t error) {
  const auto first = std::ranges::find_if(
      inner, [&](const FailedFunction& it) { return it.error == 0 || it.error == error; });
  if (first != inner.end()) return &*first;
  return inner.empty() ? nullptr : &inner.front();
}

Explanation explain(const FailedCall& call) {
  if (Maybe found = as_firmware(call.failure.event.inner_failures))
    return found->blame == Blame::driver ? *found : broken_rule(call).value_or(*found);
  if (Maybe found = as_mismatch(call)) return *found;
  if (Maybe found = broken_rule(call)) return *found;
  return by_errno(call);
}

std::vector<DriverRecord::EarlierCall> calls_before(std::vector<Call> calls, uint64_t ns) {
  std::erase_if(calls, [&](const Call& it) { return it.began_ns == 0 || it.began_ns >= ns; });
  std::ranges::sort(calls, {}, &Call::began_ns);
  std::vector<DriverRecord::EarlierCall> earlier;
  for (const Call& call : std::span(calls).last(std::min<size_t>(calls.size(), kRecentCalls))) {
    earlier.push_back({verb_name(call.verb), errno_name(call.error),
                       microseconds(ns - call.began_ns), microseconds(call.took_ns)});
  }
  return earlier;
}

DriverRecord error_record(const FailedCall& call, std::vector<Call> others, Epoch epoch) {
  const Failure& failure = call.failure;
  const CallEvent& event = failure.event;
  DriverRecord record{.event = DriverRecord::Event::error,
                      .t = epoch.at(event.call.began_ns + event.call.took_ns),
                      .device = call.device,
                      .pid = event.pid,
                      .tid = event.tid};
  record.verb = verb_name(event.call.verb);
  record.arguments = Arguments(failure).text();
  record.error = errno_name(event.call.error);
  const FailedFunction* first = root_cause(call.inner, event.call.error);
  record.function = first != nullptr ? first->name : entry_point_name(failure.syscall_kind);
  for (const FailedFunction& function : call.inner) record.stack.push_back(function.name);
  if (event.inner_failures.opcode != 0)
    record.firmware = {event.inner_failures.opcode, event.inner_failures.status,
                       event.inner_failures.syndrome};
  if (event.request.type != kNoObject) record.object = object_name(event.request.type);
  if (event.request.has_handle != 0) record.handle = event.request.handle;
  if (event.request.type == kQp && failure.app_object.type == kQp)
    record.qpn = failure.app_object.number;
  others.insert(others.end(), std::begin(failure.recent), std::end(failure.recent));
  record.recent = calls_before(std::move(others), event.call.began_ns);
  explain(call).add_to(record);
  return record;
}

}  // namespace graylink::tracer
