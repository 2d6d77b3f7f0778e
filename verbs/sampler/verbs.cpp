// The verbs that the sampler wraps, none of them on the hot path. A QP is registered when it is
// connected, which covers every way of creating one.
#include <cstdlib>
#include <utility>

#include "verbs/sampler/hot_path.hpp"
#include "verbs/sampler/library.hpp"
#include "verbs/sampler/region.hpp"

namespace graylink::sampler {
namespace {

constexpr const char* kExtendedVersion = "IBVERBS_1.6";

template <class Function>
class Verb {
 public:
  constexpr explicit Verb(const char* name, const char* version = kVerbsVersion)
      : name_(name), version_(version) {}

  Function* get() {
    if (load(function_) == nullptr) {
      const KeepErrno keep;
      store(function_, reinterpret_cast<Function*>(find_verb(name_, version_)));
    }
    return load(function_);
  }

 private:
  const char* name_;
  const char* version_;
  Function* function_ = nullptr;
};

Verb<ibv_context*(ibv_device*)> real_open_device("ibv_open_device");
Verb<int(ibv_qp*, ibv_qp_attr*, int)> real_modify_qp("ibv_modify_qp");
Verb<int(ibv_qp*)> real_destroy_qp("ibv_destroy_qp");
Verb<int(ibv_cq*)> real_destroy_cq("ibv_destroy_cq");
Verb<int(ibv_comp_channel*, ibv_cq**, void**)> real_get_cq_event("ibv_get_cq_event");
Verb<int(ibv_qp*, ibv_qp_attr*, int, ibv_qp_init_attr*)> real_query_qp("ibv_query_qp");
Verb<int(ibv_context*, uint8_t, int, ibv_gid*)> real_query_gid("ibv_query_gid");
Verb<int(ibv_context*, uint8_t, ibv_port_attr*)> real_query_port("ibv_query_port");
Verb<ibv_qp_ex*(ibv_qp*)> real_qp_to_qp_ex("ibv_qp_to_qp_ex", kExtendedVersion);

// Entries are handed out round-robin, so a freed one is reused as late as possible. Unused entries
// are zero pages, and cost no memory.
template <class T, size_t N>
class Pool {
 public:
  T* take(auto is_free) {
    for (size_t tried = 0; tried < N; ++tried) {
      T& entry = reinterpret_cast<T*>(memory_.data())[cursor_++ % N];
      if (is_free(entry)) return &(entry = T{});
    }
    return nullptr;
  }

 private:
  alignas(T) std::array<std::byte, N * sizeof(T)> memory_{};
  size_t cursor_ = 0;
};

Pool<Device, 512> device_pool;
Pool<Cq, 2 * size_t{kMaxSlots}> cq_pool;
Pool<Qp, kMaxSlots> qp_pool;
uint64_t serials = 0;

// The QPs whose extended interface the program has asked for. The sampler may not ask by itself:
// with a provider that has none, such as irdma, libibverbs answers from the provider's own fields,
// and hooking would write over them.
Index<ibv_qp_ex, 14> extended_qps;

[[gnu::constructor]] void read_settings() {
  const KeepErrno keep;
  if (const char* every = secure_getenv(kEveryVariable))
    SampleSchedule::fixed_stride =
        static_cast<uint32_t>(std::clamp(std::strtol(every, nullptr, 10), 0L, 1'000'000L));
}

ibv_cq_ex* create_cq_ex(ibv_context* context, ibv_cq_init_attr_ex* attributes);

// A device that was closed leaves its entry to the next one at the same address.
Device* take_up(const ControlLock& /*held*/, ibv_context* context) {
  Device* device = devices.find(key_of(context));
  if (device == nullptr) {
    device = device_pool.take([](const Device& it) { return it.id == 0; });
    if (device == nullptr) return nullptr;
    device->id = ++serials;
    if (!devices.insert(key_of(context), device)) return nullptr;
  }
  hook(*context, *device);
  verbs_context* extended = verbs_get_ctx(context);
  if (extended != nullptr &&
      extended->sz >= sizeof(verbs_context) - offsetof(verbs_context, create_cq_ex)) {
    replace(extended->create_cq_ex, create_cq_ex, device->create_cq_ex);
  }
  return device;
}

Cq* take_up(const ControlLock& /*held*/, const void* verbs_cq, Device& device) {
  Cq* cq = cqs.find(key_of(verbs_cq));
  if (cq == nullptr) {
    cq = cq_pool.take([](const Cq& it) { return it.serial == 0; });
    if (cq == nullptr || !cqs.insert(key_of(verbs_cq), cq)) return nullptr;
  }
  if (load(cq->device) != &device) store(cq->device, &device);
  cq->serial = ++serials;
  return cq;
}

// A completion can be matched to its QP only if the CQ was created to report QP numbers.
ibv_cq_ex* create_cq_ex(ibv_context* context, ibv_cq_init_attr_ex* attributes) {
  Device& device = *devices.find(key_of(context));
  const int errno_before = errno;
  ibv_cq_init_attr_ex telling = *attributes;
  telling.wc_flags |= IBV_WC_EX_WITH_QP_NUM;
  ibv_cq_ex* cq = device.create_cq_ex(context, &telling);
  if (cq == nullptr) {
    errno = errno_before;
    return device.create_cq_ex(context, attributes);
  }
  if (cq->read_qp_num == nullptr || cq->read_opcode == nullptr) return cq;
  const KeepErrno keep;
  const ControlLock lock;
  if (Cq* state = take_up(lock, cq, device)) hook(*cq, *state);
  return cq;
}

void let_go(const ControlLock& /*held*/, ibv_qp* verbs_qp) {
  Qp* qp = qps.find(key_of(verbs_qp));
  if (qp == nullptr) return;
  if (qp->extended != nullptr) unhook(*qp->extended, *qp);
  qps.erase(key_of(verbs_qp));
  if (qps_by_number.find(qp->number_key) == qp) qps_by_number.erase(qp->number_key);
  abandon_timing(*qp);
  store(qp->slot->ended, 1);
  qp->in_use = false;
}

// All that is learned of a QP by asking libibverbs, which is never done under the lock.
struct Connection {
  QpSlot identity{};
  bool signals_all = false;
};

Connection connection_of(ibv_qp* qp, const ibv_qp_attr& change, int mask) {
  Connection connection;
  QpSlot& identity = connection.identity;
  copy_text(identity.device, qp->context->device->name);
  identity.qpn = qp->qp_num;
  identity.is_reliable = qp->qp_type == IBV_QPT_RC || qp->qp_type == IBV_QPT_XRC_SEND;
  if ((mask & IBV_QP_DEST_QPN) != 0) identity.remote_qpn = change.dest_qp_num;
  if ((mask & IBV_QP_MIN_RNR_TIMER) != 0) identity.rnr_timer = change.min_rnr_timer;

  ibv_qp_attr now{};
  ibv_qp_init_attr made{};
  if (auto* query = real_query_qp.get(); query && query(qp, &now, IBV_QP_PORT, &made) == 0)
    connection.signals_all = made.sq_sig_all != 0;
  identity.port = now.port_num;
  if ((mask & IBV_QP_AV) == 0) return connection;

  const ibv_ah_attr& way = change.ah_attr;
  identity.port = way.port_num;
  ibv_port_attr port{};
  if (auto* query = real_query_port.get(); query && query(qp->context, way.port_num, &port) == 0 &&
                                           port.link_layer != IBV_LINK_LAYER_ETHERNET) {
    identity.lid = port.lid;
    identity.remote_lid = way.dlid;
  }
  if (way.is_global == 0) return connection;
  identity.flow_label = way.grh.flow_label;
  identity.tclass = way.grh.traffic_class;
  std::ranges::copy(way.grh.dgid.raw, identity.remote_gid.begin());
  ibv_gid gid{};
  if (auto* query = real_query_gid.get();
      query && query(qp->context, way.port_num, way.grh.sgid_index, &gid) == 0) {
    std::ranges::copy(gid.raw, identity.gid.begin());
  }
  return connection;
}

void take_up(const ControlLock& held, ibv_qp* verbs_qp, const Connection& connection) {
  Slot* slot = claim_slot(held, SlotKind::qp);
  if (slot == nullptr) return;
  slot->qp = connection.identity;
  publish(held, *slot);  // if the rest fails, readers see a QP without posts, which is uncovered

  Device* device = take_up(held, verbs_qp->context);
  Cq* send_cq = device && verbs_qp->send_cq ? take_up(held, verbs_qp->send_cq, *device) : nullptr;
  Qp* qp = send_cq ? qp_pool.take([](const Qp& it) { return !it.in_use; }) : nullptr;
  if (qp == nullptr) return;
  if (verbs_qp->recv_cq != nullptr) take_up(held, verbs_qp->recv_cq, *device);
  qp->slot = slot;
  qp->device = device;
  qp->send_cq = send_cq;
  qp->always_flags = connection.signals_all ? IBV_SEND_SIGNALED : 0;
  qp->number_key = device->key_for(verbs_qp->qp_num);
  qp->extended = extended_qps.find(key_of(verbs_qp));
  qp->in_use = qps.insert(key_of(verbs_qp), qp);
  if (!qp->in_use) return;
  qps_by_number.erase(qp->number_key);
  qps_by_number.insert(qp->number_key, qp);
}

void after_modify(ibv_qp* verbs_qp, const ibv_qp_attr& change, int mask) {
  const KeepErrno keep;
  const bool moves = (mask & IBV_QP_STATE) != 0;
  const bool connects = moves && change.qp_state == IBV_QPS_RTR;
  const Connection connection = connects ? connection_of(verbs_qp, change, mask) : Connection{};
  const ControlLock lock;
  if (moves && change.qp_state <= IBV_QPS_RTR) let_go(lock, verbs_qp);
  if (connects) take_up(lock, verbs_qp, connection);
  // A provider may swap its functions as the state changes.
  Qp* qp = qps.find(key_of(verbs_qp));
  if (qp != nullptr && qp->extended != nullptr) hook(*qp->extended, *qp);
}

ibv_context* open_device(ibv_device* device) {
  auto* real = real_open_device.get();
  if (real == nullptr) errno = ENOSYS;
  ibv_context* context = real != nullptr ? real(device) : nullptr;
  if (context != nullptr) take_up(ControlLock(), context);
  return context;
}

int modify_qp(ibv_qp* qp, ibv_qp_attr* change, int mask) {
  auto* real = real_modify_qp.get();
  const int result = real != nullptr ? real(qp, change, mask) : ENOSYS;
  if (result == 0) after_modify(qp, *change, mask);
  return result;
}

// Some programs call it for every post, so only the first call takes the lock.
ibv_qp_ex* qp_to_qp_ex(ibv_qp* verbs_qp) {
  auto* real = real_qp_to_qp_ex.get();
  ibv_qp_ex* extended = real != nullptr ? real(verbs_qp) : nullptr;
  if (extended == nullptr || extended_qps.find(key_of(verbs_qp)) != nullptr) return extended;
  const KeepErrno keep;
  const ControlLock lock;
  if (extended_qps.find(key_of(verbs_qp)) != nullptr) return extended;
  if (Qp* qp = qps.find(key_of(verbs_qp))) {
    qp->extended = extended;
    hook(*extended, *qp);
  }
  extended_qps.insert(key_of(verbs_qp), extended);
  return extended;
}

int destroy_qp(ibv_qp* qp) {
  {
    const ControlLock lock;
    let_go(lock, qp);
    extended_qps.erase(key_of(qp));
  }
  auto* real = real_destroy_qp.get();
  return real != nullptr ? real(qp) : ENOSYS;
}

// Destroying a CQ may block, or fail and leave it in use. Once it has gone, another thread may get
// one at the same address. So its entry is freed afterwards, unless it has been registered again.
int destroy_cq(ibv_cq* verbs_cq) {
  const auto serial_of = [&](const ControlLock& /*held*/) {
    const Cq* cq = cqs.find(key_of(verbs_cq));
    return cq != nullptr ? cq->serial : 0;
  };
  const uint64_t serial = serial_of(ControlLock());
  auto* real = real_destroy_cq.get();
  const int result = real != nullptr ? real(verbs_cq) : ENOSYS;
  if (const ControlLock lock; result == 0 && serial != 0 && serial_of(lock) == serial) {
    cqs.find(key_of(verbs_cq))->serial = 0;
    cqs.erase(key_of(verbs_cq));
  }
  return result;
}

int get_cq_event(ibv_comp_channel* channel, ibv_cq** verbs_cq, void** cq_context) {
  auto* real = real_get_cq_event.get();
  const uint64_t began = now_ns();
  const int result = real != nullptr ? real(channel, verbs_cq, cq_context) : -1;
  Cq* cq = result == 0 ? cqs.find(key_of(*verbs_cq)) : nullptr;
  if (Device* device = cq != nullptr ? load(cq->device) : nullptr)
    waited(*cq, *device, began, now_ns());
  return result;
}

}  // namespace

void* wrapper_for(const char* name, const char* version) {
  if (std::strcmp(version, kExtendedVersion) == 0 && std::strcmp(name, "ibv_qp_to_qp_ex") == 0)
    return reinterpret_cast<void*>(qp_to_qp_ex);
  if (std::strcmp(version, kVerbsVersion) != 0) return nullptr;
  const std::array<std::pair<const char*, void*>, 5> wrappers{{
      {"ibv_open_device", reinterpret_cast<void*>(open_device)},
      {"ibv_modify_qp", reinterpret_cast<void*>(modify_qp)},
      {"ibv_destroy_qp", reinterpret_cast<void*>(destroy_qp)},
      {"ibv_destroy_cq", reinterpret_cast<void*>(destroy_cq)},
      {"ibv_get_cq_event", reinterpret_cast<void*>(get_cq_event)},
  }};
  for (const auto& [verb, wrapper] : wrappers) {
    if (std::strcmp(verb, name) == 0) return wrapper;
  }
  return nullptr;
}

}  // namespace graylink::sampler

#pragma GCC visibility push(default)

ibv_context* ibv_open_device(ibv_device* device) {
  return graylink::sampler::open_device(device);
}

int ibv_modify_qp(ibv_qp* qp, ibv_qp_attr* attr, int attr_mask) {
  return graylink::sampler::modify_qp(qp, attr, attr_mask);
}

ibv_qp_ex* ibv_qp_to_qp_ex(ibv_qp* qp) {
  return graylink::sampler::qp_to_qp_ex(qp);
}

int ibv_destroy_qp(ibv_qp* qp) {
  return graylink::sampler::destroy_qp(qp);
}

int ibv_destroy_cq(ibv_cq* cq) {
  return graylink::sampler::destroy_cq(cq);
}

int ibv_get_cq_event(ibv_comp_channel* channel, ibv_cq** cq, void** cq_context) {
  return graylink::sampler::get_cq_event(channel, cq, cq_context);
}

#pragma GCC visibility pop
