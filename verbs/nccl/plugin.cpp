// An NCCL profiler plugin. It splits the time of each send between the network, a late peer and a
// late GPU, and sums that by communicator, collective, peer and channel.
#include <unistd.h>

#include "verbs/nccl/abi.hpp"
#include "verbs/sampler/index.hpp"
#include "verbs/sampler/region.hpp"

namespace graylink::nccl {
namespace {

using namespace sampler;

constexpr size_t kStepsInFlight = 8;  // NCCL's own limit
constexpr size_t kMaxOps = 4096;

constexpr std::array kFunctions{"unknown",   "AllReduce", "AllGather", "ReduceScatter",
                                "Broadcast", "Reduce",    "AlltoAll",  "Gather",
                                "Scatter",   "Send",      "Recv",      "SendRecv"};

// NCCL stops a collective's event when it is queued, long before its sends begin. So the handle is
// not a pointer: it encodes a marker bit, the function and the sequence number.
struct CollectiveHandle {
  static void* make(const char* function, uint64_t sequence) {
    uint64_t number = kFunctions.size() - 1;
    while (number > 0 && (function == nullptr || std::strcmp(function, kFunctions[number]) != 0))
      --number;
    return reinterpret_cast<void*>(sequence << 8 | number << 1 | 1);  // NOLINT(*-no-int-to-ptr)
  }

  static bool is(const void* handle) { return (key_of(handle) & 1) != 0; }
  static size_t function(const void* handle) {
    return is(handle) ? (key_of(handle) >> 1 & 0x7F) % kFunctions.size() : 0;
  }
  static uint32_t sequence(const void* handle) {
    return is(handle) ? static_cast<uint32_t>(key_of(handle) >> 8) : 0;
  }
};

// A send's steps overlap. Each moment is charged to only one wait: the last in this list that any
// step is in.
enum Wait : uint8_t { kForGpu, kForPeer, kForNetwork, kWaits };

struct Op;

// What an op's handle and a step's both point to.
struct Part {
  Op* op;
  Wait wait;
  bool is_open;
};

// Only the proxy thread that started it touches it.
struct Op {
  uint32_t in_use;
  uint32_t sequence;
  Slot* slot;
  uint64_t bytes;
  uint64_t changed_ns;
  std::array<uint64_t, kWaits> waited_ns;
  std::array<uint8_t, kWaits> waiting;  // steps
  Part whole;
  std::array<Part, kStepsInFlight> steps;

  void catch_up() {
    const uint64_t now = now_ns();
    const Wait busiest = waiting[kForPeer] > 0 ? kForPeer : kForGpu;
    waited_ns[waiting[kForNetwork] > 0 ? kForNetwork : busiest] += now - changed_ns;
    changed_ns = now;
  }
};

std::array<Op, kMaxOps> ops;
uint32_t next_op = 0;
Index<Slot, 14> connections;
uint32_t connections_made = 0;
std::array<uint64_t, kMaxSlots> connection_keys;
int own_pid = 0;

uint64_t mix(uint64_t a, uint64_t b) {
  const uint64_t product = (a ^ b) * 0xBF58'476D'1CE4'E5B9;
  return product ^ product >> 31;
}

// Only the first send of its kind takes a lock.
Slot* connection_for(uint64_t communicator, size_t function, int rank, int peer, uint8_t channel) {
  const uint64_t key =
      mix(mix(mix(communicator, function << 8 | channel), static_cast<uint32_t>(rank)),
          static_cast<uint32_t>(peer)) |
      2;
  if (Slot* known = connections.find(key)) return known;
  if (load(connections_made) == kMaxSlots) return nullptr;
  const KeepErrno keep;
  const ControlLock lock;
  if (Slot* known = connections.find(key)) return known;
  auto* const free_key = std::ranges::find(connection_keys, 0);
  Slot* slot = free_key != connection_keys.end() ? claim_slot(lock, SlotKind::nccl) : nullptr;
  if (slot == nullptr || !connections.insert(key, slot)) {
    store(connections_made, kMaxSlots);
    return nullptr;
  }
  *free_key = key;
  fetch_add(connections_made, 1);
  slot->nccl = {.communicator = communicator, .rank = rank, .peer = peer, .channel = channel};
  copy_text(slot->nccl.collective, kFunctions[function]);
  publish(lock, *slot);
  return slot;
}

// A receive's time includes its sender's lateness, so only sends are followed.
template <class Type>
Part* start_op(const void* context, const Event<Type>& event) {
  const auto& proxy = event.proxy_op;
  if (proxy.is_send == 0) return nullptr;
  const void* collective = proxy.pid == load(own_pid) ? event.parent : nullptr;
  Slot* slot = connection_for(key_of(context), CollectiveHandle::function(collective), event.rank,
                              proxy.peer, proxy.channel);
  for (int tried = 0; slot != nullptr && tried < 64; ++tried) {
    Op& op = ops[fetch_add(next_op, 1) % kMaxOps];
    if (!change(op.in_use, 0, 1)) continue;
    op.sequence = CollectiveHandle::sequence(collective);
    op.slot = slot;
    op.bytes = 0;
    op.changed_ns = 0;
    op.waited_ns = {};
    op.waiting = {};
    op.steps = {};
    op.whole = {.op = &op};
    return &op.whole;
  }
  return nullptr;
}

Part* start_step(void* parent, int number) {
  if (parent == nullptr || CollectiveHandle::is(parent)) return nullptr;
  Op& op = *static_cast<Part*>(parent)->op;
  // Until its first step, an op is only queued behind others, and that time is not counted.
  if (op.changed_ns == 0) op.changed_ns = now_ns();
  Part& step = op.steps[static_cast<unsigned>(number) % kStepsInFlight];
  if (step.is_open) return nullptr;
  step = {.op = &op, .wait = kForGpu, .is_open = true};
  ++op.waiting[kForGpu];
  return &step;
}

void finish(Op& op) {
  NcclSlot& sums = op.slot->nccl;
  fetch_add(sums.operations, 1);
  fetch_add(sums.bytes, op.bytes);
  fetch_add(sums.network_ns, op.waited_ns[kForNetwork]);
  fetch_add(sums.peer_wait_ns, op.waited_ns[kForPeer]);
  fetch_add(sums.gpu_wait_ns, op.waited_ns[kForGpu]);
  add_sample(*op.slot, {.bytes = saturated(op.bytes),
                        .time_ns = saturated(op.waited_ns[kForNetwork]),
                        .detail = op.sequence});
  store(op.in_use, 0, std::memory_order_release);
}

// The context is the communicator's id itself, which means the same in every process.
Result init(void** context, uint64_t id, int* mask) {
  store(own_pid, getpid());
  *context = reinterpret_cast<void*>(id != 0 ? id : 1);  // NOLINT(*-no-int-to-ptr)
  *mask = kCollective | kPointToPoint | kProxyOp | kProxyStep;
  return kSuccess;
}

Result init_v4(void** context, int* mask, const char* /*name*/, uint64_t id, int /*nodes*/,
               int /*ranks*/, int /*rank*/, void* /*log*/) {
  return init(context, id, mask);
}

Result init_v5(void** context, uint64_t id, int* mask, const char* /*name*/, int /*nodes*/,
               int /*ranks*/, int /*rank*/, void* /*log*/) {
  return init(context, id, mask);
}

template <class Type>
Result start_event(void* context, void** handle, Event<Type>* event) {
  switch (event->type) {
    case kCollective:
      *handle = CollectiveHandle::make(event->collective.function, event->collective.sequence);
      break;
    case kPointToPoint:
      *handle = CollectiveHandle::make(event->point_to_point.function, 0);
      break;
    case kProxyOp:
      *handle = start_op(context, *event);
      break;
    case kProxyStep:
      *handle = start_step(event->parent, event->proxy_step.step);
      break;
    default:
      *handle = nullptr;
  }
  return kSuccess;
}

Result stop_event(void* handle) {
  if (handle == nullptr || CollectiveHandle::is(handle)) return kSuccess;
  Part& part = *static_cast<Part*>(handle);
  Op& op = *part.op;
  if (&part == &op.whole) {
    finish(op);
  } else if (part.is_open) {
    op.catch_up();
    --op.waiting[part.wait];
    part.is_open = false;
  }
  return kSuccess;
}

Result record_state(void* handle, EventState state, StateArguments* arguments) {
  if (handle == nullptr || CollectiveHandle::is(handle)) return kSuccess;
  if (state != kSendWaitsForPeer && state != kSendWaitsForNetwork) return kSuccess;
  Part& step = *static_cast<Part*>(handle);
  const Wait next = state == kSendWaitsForPeer ? kForPeer : kForNetwork;
  if (!step.is_open || next <= step.wait) return kSuccess;
  Op& op = *step.op;
  op.catch_up();
  --op.waiting[step.wait];
  ++op.waiting[next];
  step.wait = next;
  if (next == kForNetwork && arguments != nullptr) op.bytes += arguments->transfer_bytes;
  return kSuccess;
}

Result finalize(void* context) {
  const ControlLock lock;
  for (uint64_t& key : connection_keys) {
    Slot* slot = key != 0 ? connections.find(key) : nullptr;
    if (slot == nullptr || slot->nccl.communicator != key_of(context)) continue;
    store(slot->ended, 1);
    connections.erase(key);
    key = 0;
  }
  store(connections_made,
        static_cast<uint32_t>(kMaxSlots - std::ranges::count(connection_keys, 0)));
  return kSuccess;
}

}  // namespace

extern "C" {
[[gnu::visibility("default")]] ProfilerV4 ncclProfiler_v4{"graylink", init_v4,      start_event,
                                                          stop_event, record_state, finalize};
[[gnu::visibility("default")]] ProfilerV5 ncclProfiler_v5{"graylink", init_v5,      start_event,
                                                          stop_event, record_state, finalize};
[[gnu::visibility("default"), gnu::alias("ncclProfiler_v5")]] extern ProfilerV5 ncclProfiler_v6;
[[gnu::visibility("default"), gnu::alias("ncclProfiler_v5")]] extern ProfilerV5 ncclProfiler_v7;
}

}  // namespace graylink::nccl
