#include "verbs/load_connection.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <thread>

#include "core/util/random.hpp"
#include "verbs/datagram_port.hpp"

namespace graylink::verbs {
namespace {

using namespace std::chrono_literals;

// 8 MiB in flight keeps 800 Gb/s busy for 80 µs, which is several round trips.
constexpr uint32_t kWriteBytes = 64 << 10;
constexpr uint32_t kDepth = 128;
constexpr auto kSpin = 200us;  // busy-poll this long without a completion, then sleep

// Relaxed PCIe ordering, as NCCL uses. Without it the host, not the path, could limit the rate.
constexpr int kAccess =
    IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_RELAXED_ORDERING;

constexpr uint8_t kAckTimeout = 18;  // 1.07 s, since a slowed link may queue for long
constexpr uint8_t kRetries = 3;

// Drivers fold a flow label into the source port, and leave one of 14 bits as it is.
uint32_t flow_label_for(uint16_t sport) {
  constexpr uint32_t kFoldsToZero = 0x4001;  // a label of 0 means none
  const uint32_t label = sport & 0x3FFFU;
  return label != 0 || sport == 0 ? label : kFoldsToZero;
}

double gbps_of(uint64_t writes, Clock::duration time) {
  return 8.0 * static_cast<double>(writes * kWriteBytes) / static_cast<double>(time / 1ns);
}

}  // namespace

LoadConnection::LoadConnection(PortInfo port)
    : port_(std::move(port)),
      buffer_(kWriteBytes),
      domain_(own(ibv_alloc_pd(port_.context.get()), "allocate a protection domain", port_.name)),
      region_(own(ibv_reg_mr(domain_.get(), buffer_.data(), kWriteBytes, kAccess),
                  "register memory", port_.name)),
      completions_(own(ibv_create_cq(port_.context.get(), kDepth, nullptr, nullptr, 0),
                       "create a completion queue", port_.name)) {
  Random random(1);
  for (uint8_t& byte : buffer_) byte = static_cast<uint8_t>(random.next());
  ibv_qp_init_attr attributes{
      .send_cq = completions_.get(),
      .recv_cq = completions_.get(),
      .cap = {.max_send_wr = kDepth, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1},
      .qp_type = IBV_QPT_RC,
      .sq_sig_all = 1};
  qp_ = own(ibv_create_qp(domain_.get(), &attributes), "create an RC QP", port_.name);
}

LoadConnection::Offer LoadConnection::offer() const {
  return {qp_->qp_num, region_->rkey, reinterpret_cast<uintptr_t>(buffer_.data())};
}

void LoadConnection::connect(const Way& way, const Offer& remote) {
  remote_ = remote;
  ibv_qp_attr attributes{};
  attributes.port_num = port_.number;
  attributes.pkey_index = port_.partition;
  attributes.qp_access_flags = IBV_ACCESS_REMOTE_WRITE;
  attributes.path_mtu = static_cast<ibv_mtu>(std::bit_width(std::clamp(way.mtu, 256U, 4096U) >> 8));
  attributes.dest_qp_num = remote.qpn;
  attributes.timeout = kAckTimeout;
  attributes.retry_cnt = kRetries;
  attributes.ah_attr = address_of(port_, way.peer, way.service, flow_label_for(way.sport));
  const auto move_to = [&](ibv_qp_state state, int fields) {
    attributes.qp_state = state;
    require(ibv_modify_qp(qp_.get(), &attributes, IBV_QP_STATE | fields), "connect an RC QP",
            port_.name);
  };
  move_to(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
  move_to(IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                           IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
  move_to(IBV_QPS_RTS, IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                           IBV_QP_MAX_QP_RD_ATOMIC);
}

void LoadConnection::post() {
  ibv_sge segment{reinterpret_cast<uintptr_t>(buffer_.data()), kWriteBytes, region_->lkey};
  ibv_send_wr request{};
  request.sg_list = &segment;
  request.num_sge = 1;
  request.opcode = IBV_WR_RDMA_WRITE;
  request.wr.rdma = {.remote_addr = remote_.address, .rkey = remote_.rkey};
  ibv_send_wr* refused = nullptr;
  require(ibv_post_send(qp_.get(), &request, &refused), "post a write", port_.name);
}

double LoadConnection::write() {
  const Time began = Clock::now();
  for (uint32_t i = 0; i < kDepth; ++i) post();
  std::optional<Time> first;
  Time last = began;
  uint64_t writes = 0;  // since the first
  std::array<ibv_wc, kDepth> done{};
  for (Time now = began; now < began + kLongest && (!first || last < *first + kMeasured);) {
    const int count = std::max(ibv_poll_cq(completions_.get(), kDepth, done.data()), 0);
    now = Clock::now();
    if (count == 0) {
      if (now - last > kSpin) std::this_thread::sleep_for(1ms);
      continue;
    }
    if (done.at(count - 1).status != IBV_WC_SUCCESS) break;
    writes += first ? count : 0;
    first = first.value_or(now);
    last = now;
    for (int i = 0; i < count; ++i) post();
  }
  const Time ended = Clock::now();
  ibv_qp_attr stop{};
  stop.qp_state = IBV_QPS_ERR;
  require(ibv_modify_qp(qp_.get(), &stop, IBV_QP_STATE), "stop an RC QP", port_.name);
  if (!first) return 0;
  return gbps_of(writes, (last >= *first + kMeasured ? last : ended) - *first + 1ns);
}

}  // namespace graylink::verbs
