#include "verbs/datagram_port.hpp"

#include <algorithm>
#include <array>

#include <arpa/inet.h>

#include "base/entropy.hpp"
#include "core/util/error.hpp"
#include "core/util/random.hpp"

namespace graylink::verbs {
namespace {

constexpr uint16_t kPortSlots = 32;
// Both are shared out among the sending QPs. Each has room for a train and the probes around it.
constexpr uint32_t kSendDepth = 1024;
constexpr uint32_t kSendSlots = 2048;  // so that no slot in flight is reused
constexpr uint64_t kTrainTag = UINT64_MAX;
constexpr uint32_t kLargestMtu = 4096;
constexpr uint8_t kHopLimit = 64;

// A UD receive starts with 40 bytes of network header. An IPv4 header is the last 20 of them.
using NetworkHeader = std::array<uint8_t, 40>;

std::string source_in(const NetworkHeader& header, bool ipv4) {
  std::array<char, INET6_ADDRSTRLEN> text{};
  return inet_ntop(ipv4 ? AF_INET : AF_INET6, &header[ipv4 ? 20 + 12 : 8], text.data(),
                   text.size());
}

uint8_t tclass_in(const NetworkHeader& header, bool ipv4) {
  return ipv4 ? header[20 + 1] : static_cast<uint8_t>(header[0] << 4 | header[1] >> 4);
}

// rxe_qp_init_req() in the kernel's rxe_qp.c.
uint16_t soft_roce_source_port(uint32_t qpn) {
  return static_cast<uint16_t>(0xC000 + (qpn * 0x61C88647U >> 18));
}

// The initial TTL is ours, unless the sender's route set 128 or 255.
uint8_t hops_from_ttl(uint8_t ttl) {
  constexpr std::array<uint8_t, 3> kStarts{kHopLimit, 128, 255};
  return static_cast<uint8_t>(*std::ranges::lower_bound(kStarts, ttl) - ttl);
}

template <class T>
ibv_sge segment(T& buffer, size_t bytes, const ibv_mr& region) {
  return {reinterpret_cast<uintptr_t>(&buffer), static_cast<uint32_t>(bytes), region.lkey};
}

}  // namespace

ibv_ah_attr address_of(const PortInfo& port, const Peer& peer, ServiceClass service,
                       uint32_t flow_label) {
  ibv_ah_attr attributes{.dlid = peer.lid, .sl = service.sl, .port_num = port.number};
  if (port.network == Network::infiniband && peer.ip.empty()) {
    if (port.ip.empty()) return attributes;
    throw OsError(EAFNOSUPPORT, fmt::format("address LID {} from {}", peer.lid, port.name),
                  "a virtual function that requires global routing can probe only its like");
  }
  attributes.is_global = 1;
  attributes.grh = {.flow_label = flow_label,
                    .sgid_index = static_cast<uint8_t>(port.gid_index),
                    .hop_limit = kHopLimit,
                    .traffic_class = service.tclass};
  const std::string gid = port.network == Network::ipv4 ? "::ffff:" + peer.ip : peer.ip;
  if (inet_pton(AF_INET6, gid.c_str(), attributes.grh.dgid.raw) != 1) {
    throw OsError(EAFNOSUPPORT, "address " + peer.ip, "use one IP version on every host");
  }
  return attributes;
}

// Only a datagram's first bytes carry a message, so all datagrams share one buffer for the padding.
struct DatagramPort::Buffers {
  struct Received {
    NetworkHeader header;
    MessageBytes message;
  };

  std::array<MessageBytes, kSendSlots> outgoing;
  std::array<Received, kReceiveDepth> incoming;
  std::array<uint8_t, kLargestMtu> padding;
  std::array<uint8_t, kLargestMtu> discarded;
};

DatagramPort::DatagramPort(PortInfo info)
    : info_(std::move(info)),
      buffers_(std::make_unique<Buffers>()),
      domain_(own(ibv_alloc_pd(info_.context.get()), "allocate a protection domain", info_.name)),
      region_(
          own(ibv_reg_mr(domain_.get(), buffers_.get(), sizeof(Buffers), IBV_ACCESS_LOCAL_WRITE),
              "register memory", info_.name)),
      completions_(info_, kReceiveDepth + kSendSlots),
      receiver_(create_receiver()) {
  // The padding is random, because some bit errors do not affect a run of zeros.
  Random random(1);
  for (uint8_t& byte : buffers_->padding) byte = static_cast<uint8_t>(random.next());
  for (uint64_t slot = 0; slot < kReceiveDepth; ++slot) post_receive(slot);

  const bool pool = info_.steering != Steering::flow_label && info_.steering != Steering::none;
  const uint32_t qps = pool ? kPortSlots : 1;
  for (uint32_t i = 0; i < qps; ++i)
    senders_.push_back({create_qp(std::min(kSendDepth / qps, kReceiveDepth), 1)});

  endpoint_ = {
      .device = info_.name,
      .guid = info_.guid,
      .network = info_.network,
      .address = {.ip = info_.ip, .lid = info_.lid, .qpn = receiver_->qp_num, .key = entropy()},
      .mtu = std::min(info_.mtu, kLargestMtu),
      .port_slots = std::vector<uint16_t>(kPortSlots)};
  for (uint16_t port_slot = 0; port_slot < kPortSlots; ++port_slot) {
    if (info_.steering == Steering::source_qp) {
      endpoint_.port_slots[port_slot] = soft_roce_source_port(qpn(port_slot));
    } else if (info_.steering == Steering::flow_label) {
      endpoint_.port_slots[port_slot] = ibv_flow_label_to_udp_sport(flow_label(port_slot));
    }
  }
}

DatagramPort::~DatagramPort() = default;

// Distinct, never 0 (for which mlx5 draws a random port), and different from run to run.
uint32_t DatagramPort::flow_label(uint16_t port_slot) const {
  if (info_.steering == Steering::source_qp || info_.steering == Steering::none) return 0;
  constexpr uint32_t kLabels = 0x3FFF;
  constexpr uint32_t kStride = 6257;  // coprime to kLabels
  return 1 + static_cast<uint32_t>(
                 (mix(endpoint_.address.key) % kLabels + uint64_t{port_slot} * kStride) % kLabels);
}

Owned<ibv_qp> DatagramPort::create_qp(uint32_t send_depth, uint32_t receive_depth) {
  ibv_qp_init_attr attributes{.send_cq = completions_.get(),
                              .recv_cq = completions_.get(),
                              .cap = {.max_send_wr = send_depth,
                                      .max_recv_wr = receive_depth,
                                      .max_send_sge = 2,
                                      .max_recv_sge = 2},
                              .qp_type = IBV_QPT_UD,
                              .sq_sig_all = 1};
  Owned<ibv_qp> qp = own(ibv_create_qp(domain_.get(), &attributes), "create a UD QP", info_.name);
  make_ready(qp.get());
  return qp;
}

// If a NIC has only a real-time clock, mlx5 creates the timestamped CQ but refuses every QP on it.
Owned<ibv_qp> DatagramPort::create_receiver() {
  try {
    return create_qp(1, kReceiveDepth);
  } catch (const OsError& error) {
    if (error.code() != EOPNOTSUPP || !clock()) throw;
  }
  completions_.do_without_stamps();
  return create_qp(1, kReceiveDepth);
}

void DatagramPort::make_ready(ibv_qp* qp) const {
  ibv_qp_attr attributes{};
  attributes.qkey = kQueueKey;
  attributes.pkey_index = info_.partition;
  attributes.port_num = info_.number;
  const auto move_to = [&](ibv_qp_state state, int fields) {
    attributes.qp_state = state;
    require(ibv_modify_qp(qp, &attributes, IBV_QP_STATE | fields), "set up a UD QP", info_.name);
  };
  if (qp->state != IBV_QPS_RESET) move_to(IBV_QPS_RESET, 0);
  move_to(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);
  move_to(IBV_QPS_RTR, 0);
  move_to(IBV_QPS_RTS, IBV_QP_SQ_PSN);
}

void DatagramPort::post_receive(uint64_t slot) {
  std::array segments{segment(buffers_->incoming.at(slot), sizeof(Buffers::Received), *region_),
                      segment(buffers_->discarded, kLargestMtu, *region_)};
  ibv_recv_wr request{.wr_id = slot, .sg_list = segments.data(), .num_sge = 2};
  ibv_recv_wr* refused = nullptr;
  require(ibv_post_recv(receiver_.get(), &request, &refused), "post a receive", info_.name);
}

DatagramPort::Destination DatagramPort::resolve(const Peer& peer, uint16_t port_slot,
                                                ServiceClass service) const {
  port_slot %= kPortSlots;
  ibv_ah_attr attributes = address_of(info_, peer, service, flow_label(port_slot));
  Owned<ibv_ah> handle(ibv_create_ah(domain_.get(), &attributes));
  if (!handle) {
    const int code = errno;
    throw OsError(code, fmt::format("reach {} from {}", peer.ip, info_.name),
                  "check the routes and neighbours of its interface");
  }
  return {std::move(handle), peer, port_slot};
}

void DatagramPort::prepare(Request& request, const Destination& to, const ProbeMessage& message,
                           uint32_t size, uint64_t tag) {
  const size_t index = to.port_slot % senders_.size();
  const size_t slots = kSendSlots / senders_.size();
  MessageBytes& slot = buffers_->outgoing.at(index * slots + senders_[index].next_slot++ % slots);
  slot = message.encode();
  const uint32_t padding = std::clamp(size, kMessageBytes, endpoint_.mtu) - kMessageBytes;
  request.segments = {segment(slot, kMessageBytes, *region_),
                      segment(buffers_->padding, padding, *region_)};
  ibv_send_wr& send = request.send;
  send.wr_id = tag;
  send.sg_list = request.segments.data();
  send.num_sge = padding > 0 ? 2 : 1;
  send.opcode = IBV_WR_SEND;
  const bool ends_train =
      message.type == ProbeMessage::Type::train && message.position == kTrainPackets - 1;
  if (message.type == ProbeMessage::Type::probe || ends_train) send.send_flags = IBV_SEND_SOLICITED;
  send.wr.ud = {.ah = to.handle.get(), .remote_qpn = to.peer.qpn, .remote_qkey = kQueueKey};
}

bool DatagramPort::post(const Destination& to, std::span<Request> requests) {
  Sender& sender = senders_[to.port_slot % senders_.size()];
  if (std::exchange(sender.failed, false)) make_ready(sender.qp.get());
  for (size_t i = 1; i < requests.size(); ++i) requests[i - 1].send.next = &requests[i].send;
  ibv_send_wr* refused = nullptr;
  if (ibv_post_send(sender.qp.get(), &requests.front().send, &refused) == 0) return true;
  for (; refused != nullptr; refused = refused->next) --sender.next_slot;
  return false;
}

bool DatagramPort::send(const Destination& to, const ProbeMessage& message, uint32_t size,
                        uint64_t tag) {
  Request request;
  prepare(request, to, message, size, tag);
  return post(to, {&request, 1});
}

void DatagramPort::send_train(const Destination& to, ProbeMessage message, uint32_t size) {
  std::array<Request, kTrainPackets> requests;
  for (message.position = 0; message.position < kTrainPackets; ++message.position)
    prepare(requests.at(message.position), to, message, size, kTrainTag);
  post(to, requests);
}

std::optional<DatagramPort::Event> DatagramPort::poll() {
  while (const auto entry = completions_.poll()) {
    const ibv_wc& wc = entry->wc;
    if (wc.qp_num == receiver_->qp_num) {
      if (auto arrival = receive(*entry)) return std::move(*arrival);
    } else if (wc.status != IBV_WC_SUCCESS) {
      // A failed send, such as one with no route, stops its QP until that is set up again.
      for (Sender& sender : senders_) sender.failed |= sender.qp->qp_num == wc.qp_num;
    } else if (clock() && wc.wr_id != kTrainTag) {
      return Departure{wc.wr_id, entry->ticks};
    }
  }
  return std::nullopt;
}

std::optional<DatagramPort::Arrival> DatagramPort::receive(const CompletionQueue::Entry& entry) {
  const Time now = Clock::now();
  const ibv_wc& wc = entry.wc;
  if (wc.status != IBV_WC_SUCCESS) {
    throw Error("cannot receive on {}: {}; read the kernel's log for the driver's reason",
                info_.name, ibv_wc_status_str(wc.status));
  }
  const Buffers::Received received = buffers_->incoming.at(wc.wr_id);
  post_receive(wc.wr_id);
  const auto message = ProbeMessage::decode(received.message);
  if (wc.byte_len < sizeof(received) || !message || message->key != endpoint_.address.key) {
    return std::nullopt;
  }

  Arrival arrival{.message = *message,
                  .size = static_cast<uint32_t>(wc.byte_len - sizeof(NetworkHeader)),
                  .time = now,
                  .ticks = entry.ticks};
  const bool is_infiniband = info_.network == Network::infiniband;
  const bool ipv4 = info_.network == Network::ipv4;
  if (!is_infiniband) arrival.hops = hops_from_ttl(received.header[ipv4 ? 20 + 8 : 7]);
  if (!is_infiniband) arrival.tclass = tclass_in(received.header, ipv4);
  if (message->type != ProbeMessage::Type::probe) return arrival;
  if (is_infiniband) arrival.from.lid = wc.slid;
  if (!is_infiniband || (wc.wc_flags & IBV_WC_GRH) != 0)
    arrival.from.ip = source_in(received.header, ipv4);
  return arrival;
}

}  // namespace graylink::verbs
