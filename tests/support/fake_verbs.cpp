#include "tests/support/fake_verbs.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <deque>
#include <list>
#include <map>
#include <mutex>
#include <span>
#include <utility>

#include <absl/container/inlined_vector.h>
#include <arpa/inet.h>
#include <endian.h>
#include <sys/eventfd.h>
#include <unistd.h>

#undef ibv_query_port
#undef ibv_reg_mr

namespace graylink::fake {
namespace {

using std::chrono::nanoseconds;

using Segments = absl::InlinedVector<ibv_sge, 2>;

struct Nic : ibv_device {
  Device spec;
  bool fail_next_send = false;
  unsigned next_member = 0;
};

struct Completion {
  ibv_wc wc{};
  uint64_t ticks = 0;
};

struct Queue : ibv_cq_ex {
  std::deque<Completion> entries;
  Completion current;
  bool armed = false;
  bool solicited_only = false;
  bool is_stamped = false;
};

struct Channel : ibv_comp_channel {
  Queue* queue = nullptr;
};

struct Handle : ibv_ah {
  ibv_ah_attr attributes{};
  std::vector<uint8_t> header;  // as its receiver sees it
};

struct QueuePair : ibv_qp {
  uint32_t qkey = 0;
  uint16_t pkey = 0;
  unsigned member = 0;
  bool failed = false;
  std::deque<std::pair<uint64_t, Segments>> receives;
};

struct World {
  std::mutex mutex;
  std::list<Nic> nics;
  Wire wire;
  std::map<uint32_t, QueuePair*> qps;
  std::vector<uint8_t> packet;                                // the one in flight
  std::map<ibv_context*, std::deque<ibv_event_type>> events;  // of each open context
  std::map<uint64_t, uint16_t> last_sports;                   // by the low half of a GID
  Connection last_connection;
  std::atomic<unsigned> last_access = 0;
  uint32_t next_qpn = 100;
  std::atomic<int> live = 0;
  std::atomic<uint64_t> wakes = 0;
  std::atomic<int64_t> sending_ns = 0;
} world;

template <class T>
T* make() {
  ++world.live;
  return new T{};
}

template <class T>
int destroy(T* object) {
  --world.live;
  delete object;
  return 0;
}

Nic& nic_of(const ibv_context* context) {
  return *static_cast<Nic*>(context->device);
}

Queue& queue_of(void* cq) {
  return *static_cast<Queue*>(static_cast<ibv_cq_ex*>(cq));
}

ibv_gid parse_gid(const std::string& text) {
  ibv_gid gid{};
  inet_pton(AF_INET6, text.c_str(), gid.raw);
  return gid;
}

// Each NIC counts from its own start at its own rate, so mixing two clocks gives nonsense.
uint64_t ticks_of(const Device& spec, nanoseconds time) {
  const auto khz = static_cast<uint64_t>(static_cast<double>(spec.clock_khz) * spec.clock_speed);
  return (spec.clock_start + time.count() * khz / 1'000'000) & spec.clock_mask;
}

nanoseconds now() {
  static const auto start = std::chrono::steady_clock::now();
  return std::chrono::steady_clock::now() - start;
}

void complete(ibv_cq* cq, const ibv_wc& wc, nanoseconds time, bool solicited = false) {
  Queue& queue = queue_of(cq);
  queue.entries.push_back({wc, ticks_of(nic_of(cq->context).spec, time)});
  if (queue.solicited_only && !solicited && wc.status == IBV_WC_SUCCESS) return;
  if (!std::exchange(queue.armed, false)) return;
  ++world.wakes;
  eventfd_write(queue.channel->fd, 1);
}

std::span<uint8_t> bytes_of(const ibv_sge& segment) {
  return {reinterpret_cast<uint8_t*>(segment.addr), segment.length};  // NOLINT(*-no-int-to-ptr)
}

std::vector<uint8_t> network_header(const Device& sender, const ibv_ah_attr& address) {
  std::vector<uint8_t> header(40, 0xEE);
  if (address.is_global == 0) return header;
  const std::string& text = sender.gids.at(address.grh.sgid_index).address;
  const ibv_gid source = parse_gid(text);
  if (text.starts_with("::ffff:")) {
    header[20 + 1] = address.grh.traffic_class;
    header[20 + 8] = address.grh.hop_limit;
    std::memcpy(&header[20 + 12], &source.raw[12], 4);
  } else {
    header[7] = address.grh.hop_limit;
    std::memcpy(&header[8], source.raw, 16);
  }
  return header;
}

bool is_addressed(const Device& spec, const ibv_ah_attr& address) {
  if (spec.lid != 0 && address.dlid != spec.lid) return false;
  if (spec.lid != 0 && address.is_global == 0) return !spec.requires_grh;
  return address.is_global != 0 && std::ranges::any_of(spec.gids, [&](const Gid& gid) {
           return std::memcmp(parse_gid(gid.address).raw, address.grh.dgid.raw, 16) == 0;
         });
}

// Two ports hear each other if they are in one partition, and one of them is a full member.
bool share_a_partition(uint16_t a, uint16_t b) {
  return (a & 0x7FFF) != 0 && ((a ^ b) & 0x7FFF) == 0 && ((a | b) & 0x8000) != 0;
}

// mlx5 refuses an address without a global route where its port needs one.
bool is_valid(const Device& spec, const ibv_ah_attr& address) {
  if (address.is_global == 0) return spec.lid != 0 && !spec.requires_grh;
  return address.grh.sgid_index < spec.gids.size();
}

// The attributes that the kernel requires of a QP on its way to a state.
int required_fields(ibv_qp_type type, ibv_qp_state state) {
  constexpr int kPlace = IBV_QP_PKEY_INDEX | IBV_QP_PORT;
  constexpr std::array<int, 4> kDatagram{0, kPlace | IBV_QP_QKEY, 0, IBV_QP_SQ_PSN};
  constexpr std::array<int, 4> kReliable{0, kPlace | IBV_QP_ACCESS_FLAGS,
                                         IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                                             IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
                                             IBV_QP_MIN_RNR_TIMER,
                                         IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                                             IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC};
  return IBV_QP_STATE | (type == IBV_QPT_UD ? kDatagram : kReliable).at(state);
}

void deliver(const QueuePair& from, const ibv_send_wr& request, nanoseconds time,
             bool is_in_train) {
  const Device& sender = nic_of(from.context).spec;
  const Handle& handle = *static_cast<Handle*>(request.wr.ud.ah);
  const ibv_ah_attr& address = handle.attributes;
  const uint16_t sport =
      ibv_flow_label_to_udp_sport(sender.ignores_flow_label ? 0 : address.grh.flow_label);
  world.last_sports[address.grh.dgid.global.interface_id] = sport;
  const auto found = world.qps.find(request.wr.ud.remote_qpn);
  if (found == world.qps.end()) return;
  QueuePair& qp = *found->second;
  const Device& receiver = nic_of(qp.context).spec;
  if (!is_addressed(receiver, address) || qp.qkey != request.wr.ud.remote_qkey ||
      !share_a_partition(from.pkey, qp.pkey)) {
    return;
  }

  std::vector<uint8_t>& bytes = world.packet;
  bytes = handle.header;
  for (const ibv_sge& segment : std::span(request.sg_list, request.num_sge)) {
    bytes.insert(bytes.end(), bytes_of(segment).begin(), bytes_of(segment).end());
  }
  const auto size = static_cast<uint32_t>(bytes.size());
  const auto delay =
      world.wire({sender.name, receiver.name, size - 40, address, sport, is_in_train, from.member});
  if (!delay || qp.receives.empty() || size - 40 > 128U << receiver.mtu) return;

  const auto [wr_id, segments] = std::move(qp.receives.front());
  qp.receives.pop_front();
  std::span<const uint8_t> rest = bytes;
  for (const ibv_sge& segment : segments) {
    const size_t count = std::min<size_t>(segment.length, rest.size());
    std::ranges::copy(rest.first(count), bytes_of(segment).begin());
    rest = rest.subspan(count);
  }
  ibv_wc wc{.wr_id = wr_id,
            .status = rest.empty() ? IBV_WC_SUCCESS : IBV_WC_LOC_LEN_ERR,
            .opcode = IBV_WC_RECV};
  wc.byte_len = size;
  wc.qp_num = qp.qp_num;
  wc.slid = sender.lid;
  wc.wc_flags = address.is_global != 0 ? IBV_WC_GRH : 0;
  complete(qp.recv_cq, wc, time + *delay, (request.send_flags & IBV_SEND_SOLICITED) != 0);
}

int transmit(ibv_qp* base, ibv_send_wr* request, ibv_send_wr** refused) {
  const std::scoped_lock lock(world.mutex);
  auto& qp = *static_cast<QueuePair*>(base);
  if (qp.state != IBV_QPS_RTS) {
    *refused = request;
    return EINVAL;
  }
  Nic& nic = nic_of(qp.context);
  qp.failed = qp.failed || std::exchange(nic.fail_next_send, false);
  nanoseconds time = now();
  const bool is_train = request->next != nullptr;
  for (; request != nullptr; request = request->next) {
    ibv_wc wc{.wr_id = request->wr_id,
              .status = qp.failed ? IBV_WC_WR_FLUSH_ERR : IBV_WC_SUCCESS,
              .opcode = IBV_WC_SEND};
    wc.qp_num = qp.qp_num;
    complete(qp.send_cq, wc, time);
    if (!qp.failed) deliver(qp, *request, time, is_train);
    time += nic.spec.train_spacing;
  }
  return 0;
}

int post_send(ibv_qp* qp, ibv_send_wr* request, ibv_send_wr** refused) {
  const auto cpu_ns = [] {
    timespec time{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1'000'000'000 + time.tv_nsec;
  };
  const int64_t before = cpu_ns();
  const int status = transmit(qp, request, refused);
  world.sending_ns += cpu_ns() - before;
  return status;
}

int post_recv(ibv_qp* qp, ibv_recv_wr* request, ibv_recv_wr** /*refused*/) {
  const std::scoped_lock lock(world.mutex);
  static_cast<QueuePair*>(qp)->receives.emplace_back(
      request->wr_id, Segments(request->sg_list, request->sg_list + request->num_sge));
  return 0;
}

int start_poll(ibv_cq_ex* cq, ibv_poll_cq_attr* /*attributes*/) {
  const std::scoped_lock lock(world.mutex);
  Queue& queue = queue_of(cq);
  if (queue.entries.empty()) return ENOENT;
  queue.current = queue.entries.front();
  queue.entries.pop_front();
  queue.status = queue.current.wc.status;
  queue.wr_id = queue.current.wc.wr_id;
  return 0;
}

int poll_cq(ibv_cq* cq, int /*most*/, ibv_wc* wc) {
  if (start_poll(&queue_of(cq), nullptr) != 0) return 0;
  *wc = queue_of(cq).current.wc;
  return 1;
}

int arm(ibv_cq* cq, int solicited_only) {
  const std::scoped_lock lock(world.mutex);
  queue_of(cq).armed = true;
  queue_of(cq).solicited_only = solicited_only != 0;
  return 0;
}

Queue* make_queue(ibv_context* context, ibv_comp_channel* channel) {
  auto* queue = make<Queue>();
  queue->context = context;
  queue->channel = channel;
  if (channel != nullptr) static_cast<Channel*>(channel)->queue = queue;
  return queue;
}

// As in the real providers, a field that was not asked for has no reader.
ibv_cq_ex* create_cq_ex(ibv_context* context, ibv_cq_init_attr_ex* attributes) {
  if (nic_of(context).spec.refuses_stamped_queues) {
    errno = EOPNOTSUPP;
    return nullptr;
  }
  Queue* queue = make_queue(context, attributes->channel);
  const auto wants = [&](uint64_t flag) { return (attributes->wc_flags & flag) != 0; };
  queue->start_poll = start_poll;
  queue->end_poll = [](ibv_cq_ex*) {};
  queue->read_opcode = [](ibv_cq_ex* cq) { return queue_of(cq).current.wc.opcode; };
  queue->read_wc_flags = [](ibv_cq_ex* cq) { return queue_of(cq).current.wc.wc_flags; };
  if (wants(IBV_WC_EX_WITH_BYTE_LEN)) {
    queue->read_byte_len = [](ibv_cq_ex* cq) { return queue_of(cq).current.wc.byte_len; };
  }
  if (wants(IBV_WC_EX_WITH_QP_NUM)) {
    queue->read_qp_num = [](ibv_cq_ex* cq) { return queue_of(cq).current.wc.qp_num; };
  }
  if (wants(IBV_WC_EX_WITH_SLID)) {
    queue->read_slid = [](ibv_cq_ex* cq) -> uint32_t { return queue_of(cq).current.wc.slid; };
  }
  if (wants(IBV_WC_EX_WITH_COMPLETION_TIMESTAMP)) {
    queue->is_stamped = true;
    queue->read_completion_ts = [](ibv_cq_ex* cq) { return queue_of(cq).current.ticks; };
  }
  return queue;
}

int query_device(ibv_context* context, const ibv_query_device_ex_input* /*input*/,
                 ibv_device_attr_ex* attributes, size_t /*size*/) {
  const Device& spec = nic_of(context).spec;
  *attributes = {};
  attributes->orig_attr.vendor_id = spec.vendor;
  attributes->orig_attr.vendor_part_id = spec.part;
  attributes->orig_attr.node_guid = std::hash<std::string>()(spec.name);
  attributes->orig_attr.phys_port_cnt = 1;
  attributes->hca_core_clock = spec.clock_khz;
  attributes->completion_timestamp_mask = spec.clock_khz == 0 ? 0 : spec.clock_mask;
  return 0;
}

int query_port(ibv_context* context, uint8_t /*port*/, ibv_port_attr* attributes, size_t /*size*/) {
  const Device& spec = nic_of(context).spec;
  *attributes = {.state = spec.state, .active_mtu = spec.mtu, .gid_tbl_len = 16};
  attributes->lid = spec.lid;
  attributes->flags = spec.lid == 0 || spec.requires_grh ? IBV_QPF_GRH_REQUIRED : 0;
  attributes->link_layer = spec.lid != 0 ? IBV_LINK_LAYER_INFINIBAND : IBV_LINK_LAYER_ETHERNET;
  return 0;
}

}  // namespace

Device connectx(const std::string& name, const std::string& ipv4) {
  return {.name = name,
          .gids = {{"fe80::1", IBV_GID_TYPE_ROCE_V1},
                   {"fe80::1"},
                   {"::ffff:" + ipv4, IBV_GID_TYPE_ROCE_V1},
                   {"::ffff:" + ipv4}},
          .clock_start = std::hash<std::string>()(name)};
}

Hardware::Hardware(const std::vector<Device>& devices, Wire wire) {
  world.wire = std::move(wire);
  for (const Device& device : devices) {
    Nic& nic = world.nics.emplace_back();
    nic.spec = device;
    nic.transport_type = IBV_TRANSPORT_IB;
  }
}

Hardware::~Hardware() {
  world.nics.clear();
}

void Hardware::fail_next_send(const std::string& device) {
  const std::scoped_lock lock(world.mutex);
  for (Nic& nic : world.nics) nic.fail_next_send = nic.spec.name == device;
}

void Hardware::readdress(const Device& device) {
  const std::scoped_lock lock(world.mutex);
  for (Nic& nic : world.nics) {
    if (nic.spec.name == device.name) nic.spec.gids = device.gids;
  }
}

void Hardware::raise(const std::string& device, ibv_event_type event) {
  const std::scoped_lock lock(world.mutex);
  for (auto& [context, events] : world.events) {
    if (nic_of(context).spec.name != device) continue;
    events.push_back(event);
    eventfd_write(context->async_fd, 1);
  }
}

uint16_t Hardware::last_sport_to(const std::string& gid) {
  const std::scoped_lock lock(world.mutex);
  return world.last_sports[parse_gid(gid).global.interface_id];
}

Connection Hardware::last_connection() {
  const std::scoped_lock lock(world.mutex);
  return world.last_connection;
}

unsigned Hardware::last_access() {
  return world.last_access;
}

nanoseconds Hardware::sending_time() {
  return nanoseconds(world.sending_ns);
}

uint64_t Hardware::wakes() {
  return world.wakes;
}

int Hardware::live_objects() {
  return world.live;
}

}  // namespace graylink::fake

using namespace graylink::fake;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name,readability-named-parameter)
extern "C" {

ibv_device** ibv_get_device_list(int* count) {
  auto** list = new ibv_device* [world.nics.size() + 1] {};
  *count = 0;
  for (Nic& nic : world.nics) list[(*count)++] = &nic;
  return list;
}

void ibv_free_device_list(ibv_device** list) {
  delete[] list;
}

const char* ibv_get_device_name(ibv_device* device) {
  return static_cast<Nic*>(device)->spec.name.c_str();
}

ibv_context* ibv_open_device(ibv_device* device) {
  auto* verbs = make<verbs_context>();
  verbs->sz = sizeof(verbs_context);
  verbs->query_device_ex = query_device;
  verbs->query_port = query_port;
  verbs->create_cq_ex = create_cq_ex;
  ibv_context& context = verbs->context;
  context.device = device;
  context.async_fd = eventfd(0, EFD_SEMAPHORE | EFD_CLOEXEC);
  context.abi_compat = __VERBS_ABI_IS_EXTENDED;  // NOLINT(*-no-int-to-ptr)
  context.ops.post_send = post_send;
  context.ops.post_recv = post_recv;
  context.ops.poll_cq = poll_cq;
  context.ops.req_notify_cq = arm;
  const std::scoped_lock lock(world.mutex);
  world.events[&context];
  return &context;
}

int ibv_close_device(ibv_context* context) {
  const std::scoped_lock lock(world.mutex);
  world.events.erase(context);
  close(context->async_fd);
  return destroy(verbs_get_ctx(context));
}

int ibv_get_async_event(ibv_context* context, ibv_async_event* event) {
  eventfd_t one = 0;
  if (eventfd_read(context->async_fd, &one) != 0) return -1;
  const std::scoped_lock lock(world.mutex);
  *event = {.event_type = world.events[context].front()};
  world.events[context].pop_front();
  return 0;
}

void ibv_ack_async_event(ibv_async_event*) {}

int ibv_query_pkey(ibv_context* context, uint8_t, int index, __be16* pkey) {
  const std::vector<uint16_t>& pkeys = nic_of(context).spec.pkeys;
  if (std::cmp_greater_equal(index, pkeys.size())) return -1;
  *pkey = htobe16(pkeys[index]);
  return 0;
}

int _ibv_query_gid_ex(ibv_context* context, uint32_t, uint32_t index, ibv_gid_entry* entry,
                      uint32_t, size_t) {
  const Device& spec = nic_of(context).spec;
  if (index >= spec.gids.size()) return ENODATA;
  *entry = {.gid = parse_gid(spec.gids[index].address),
            .gid_index = index,
            .gid_type = spec.lid != 0 ? IBV_GID_TYPE_IB : spec.gids[index].type};
  return 0;
}

ibv_pd* ibv_alloc_pd(ibv_context* context) {
  auto* pd = make<ibv_pd>();
  pd->context = context;
  return pd;
}

int ibv_dealloc_pd(ibv_pd* pd) {
  return destroy(pd);
}

ibv_mr* ibv_reg_mr(ibv_pd*, void*, size_t, int access) {
  world.last_access = access & ~IBV_ACCESS_OPTIONAL_RANGE;
  return make<ibv_mr>();
}

ibv_mr* ibv_reg_mr_iova2(ibv_pd*, void*, size_t, uint64_t, unsigned access) {
  world.last_access = access;
  return make<ibv_mr>();
}

int ibv_dereg_mr(ibv_mr* mr) {
  return destroy(mr);
}

ibv_comp_channel* ibv_create_comp_channel(ibv_context* context) {
  auto* channel = make<Channel>();
  channel->context = context;
  channel->fd = eventfd(0, EFD_SEMAPHORE);
  return channel;
}

int ibv_destroy_comp_channel(ibv_comp_channel* channel) {
  close(channel->fd);
  return destroy(static_cast<Channel*>(channel));
}

ibv_cq* ibv_create_cq(ibv_context* context, int, void*, ibv_comp_channel* channel, int) {
  return ibv_cq_ex_to_cq(make_queue(context, channel));
}

int ibv_destroy_cq(ibv_cq* cq) {
  return destroy(&queue_of(cq));
}

int ibv_get_cq_event(ibv_comp_channel* channel, ibv_cq** cq, void**) {
  eventfd_t events = 0;
  *cq = ibv_cq_ex_to_cq(static_cast<Channel*>(channel)->queue);
  return eventfd_read(channel->fd, &events);
}

void ibv_ack_cq_events(ibv_cq*, unsigned) {}

ibv_qp* ibv_create_qp(ibv_pd* pd, ibv_qp_init_attr* attributes) {
  const std::scoped_lock lock(world.mutex);
  if (nic_of(pd->context).spec.stamps_only_real_time && queue_of(attributes->recv_cq).is_stamped) {
    errno = EOPNOTSUPP;
    return nullptr;
  }
  auto* qp = make<QueuePair>();
  qp->qp_type = attributes->qp_type;
  qp->context = pd->context;
  qp->send_cq = attributes->send_cq;
  qp->recv_cq = attributes->recv_cq;
  qp->qp_num = world.next_qpn++;
  return world.qps[qp->qp_num] = qp;
}

int ibv_modify_qp(ibv_qp* base, ibv_qp_attr* attributes, int fields) {
  const std::scoped_lock lock(world.mutex);
  auto& qp = *static_cast<QueuePair*>(base);
  const bool reset = attributes->qp_state == IBV_QPS_RESET;
  if (!reset && (qp.failed || attributes->qp_state != qp.state + 1)) return EINVAL;
  if ((required_fields(qp.qp_type, attributes->qp_state) & ~fields) != 0) return EINVAL;
  const Device& spec = nic_of(qp.context).spec;
  if ((fields & IBV_QP_PKEY_INDEX) != 0) qp.pkey = spec.pkeys.at(attributes->pkey_index);
  if ((fields & IBV_QP_AV) != 0) {
    if (!is_valid(spec, attributes->ah_attr)) return EINVAL;
    world.last_connection = {*attributes, qp.pkey};
  }
  if ((fields & IBV_QP_QKEY) != 0) qp.qkey = attributes->qkey;
  if (attributes->qp_state == IBV_QPS_INIT)
    qp.member = nic_of(qp.context).next_member++ % spec.bond_members;
  qp.failed = false;
  qp.state = attributes->qp_state;
  return 0;
}

int ibv_destroy_qp(ibv_qp* qp) {
  const std::scoped_lock lock(world.mutex);
  world.qps.erase(qp->qp_num);
  return destroy(static_cast<QueuePair*>(qp));
}

ibv_ah* ibv_create_ah(ibv_pd* pd, ibv_ah_attr* attributes) {
  const std::scoped_lock lock(world.mutex);
  if (!is_valid(nic_of(pd->context).spec, *attributes)) {
    errno = EINVAL;
    return nullptr;
  }
  auto* handle = make<Handle>();
  handle->attributes = *attributes;
  handle->header = network_header(nic_of(pd->context).spec, *attributes);
  return handle;
}

int ibv_destroy_ah(ibv_ah* handle) {
  return destroy(static_cast<Handle*>(handle));
}
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name,readability-named-parameter)
