#include "testbed/workloads/node.hpp"

#include <array>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <random>

#include <arpa/inet.h>
#include <fmt/core.h>
#include <unistd.h>

namespace graylink::workload {
namespace {

constexpr int kGidIndex = 1;  // Soft-RoCE's IPv4 address
constexpr uint32_t kQueueDepth = 64;
constexpr int kCqDepth = 16'384;

void require(bool succeeded, const char* action) {
  if (!succeeded) throw std::runtime_error(fmt::format("cannot {}: {}", action, strerror(errno)));
}

template <class T>
T* made(T* object, const char* action) {
  require(object != nullptr, action);
  return object;
}

ibv_context* open_device(const std::string& name) {
  ibv_device** devices = made(ibv_get_device_list(nullptr), "list the RDMA devices");
  ibv_device** device = devices;
  while (*device != nullptr && name != ibv_get_device_name(*device)) ++device;
  if (*device == nullptr) throw std::runtime_error("there is no device " + name);
  ibv_context* context = made(ibv_open_device(*device), "open the device");
  ibv_free_device_list(devices);
  return context;
}

}  // namespace

Node::Node(Settings settings)
    : settings_(std::move(settings)),
      memory_(settings_.words),
      context_(open_device(settings_.device)),
      domain_(made(ibv_alloc_pd(context_), "make a protection domain")),
      region_(made(ibv_reg_mr(domain_, memory_.data(), memory_.size() * sizeof(uint32_t),
                              IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE),
                   "register memory")),
      events_(made(ibv_create_comp_channel(context_), "make a completion channel")),
      cq_(made(ibv_create_cq(context_, kCqDepth, nullptr, events_, 0), "make a CQ")) {}

void Node::leave(const std::string& name, const void* bytes, size_t size) const {
  const std::string path = fmt::format("{}/{}", settings_.meeting_place, name);
  std::ofstream(path + ".new").write(static_cast<const char*>(bytes), static_cast<long>(size));
  std::filesystem::rename(path + ".new", path);
}

void Node::fetch(const std::string& name, void* bytes, size_t size) const {
  const std::string path = fmt::format("{}/{}", settings_.meeting_place, name);
  while (access(path.c_str(), R_OK) != 0) usleep(20'000);
  std::ifstream(path).read(static_cast<char*>(bytes), static_cast<long>(size));
}

void Node::meet(const std::string& occasion, int ranks) const {
  char nothing = 0;
  leave(fmt::format("{}.{}", occasion, settings_.rank), &nothing, 1);
  for (int rank = 0; rank < ranks; ++rank) fetch(fmt::format("{}.{}", occasion, rank), &nothing, 1);
}

int Node::add_connection(const std::string& name, int peer) {
  ibv_qp_init_attr shape{.send_cq = cq_,
                         .recv_cq = cq_,
                         .cap = {kQueueDepth, kQueueDepth, 1, 1},
                         .qp_type = IBV_QPT_RC};
  ibv_qp* qp = made(ibv_create_qp(domain_, &shape), "make a QP");
  ibv_qp_attr first{
      .qp_state = IBV_QPS_INIT, .qp_access_flags = IBV_ACCESS_REMOTE_WRITE, .port_num = 1};
  require(ibv_modify_qp(qp, &first,
                        IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS) == 0,
          "initialise a QP");
  Address own{.memory = reinterpret_cast<uintptr_t>(memory_.data()),
              .key = region_->rkey,
              .qpn = qp->qp_num};
  require(ibv_query_gid(context_, 1, kGidIndex, &own.gid) == 0, "read the GID");
  leave(fmt::format("{}.{}", name, settings_.rank), &own, sizeof(own));
  connections_.push_back({name, peer, qp});
  const int number = static_cast<int>(connections_.size()) - 1;
  for (uint32_t i = 0; i < kQueueDepth; ++i) post_receive(number);
  return number;
}

void Node::connect(int ranks) {
  // Each end has a flow label of its own, so that the two directions take independent paths.
  std::seed_seq seeds{settings_.seed, static_cast<uint32_t>(settings_.rank)};
  std::mt19937 random(seeds);
  for (Connection& it : connections_) {
    fetch(fmt::format("{}.{}", it.name, it.peer), &it.remote, sizeof(it.remote));
    ibv_qp_attr state{
        .qp_state = IBV_QPS_RTR,
        .path_mtu = IBV_MTU_1024,
        .dest_qp_num = it.remote.qpn,
        .ah_attr = {.grh = {.dgid = it.remote.gid,
                            .flow_label = static_cast<uint32_t>(1 + random() % 0xFFFFF),
                            .sgid_index = kGidIndex,
                            .hop_limit = 64},
                    .is_global = 1,
                    .port_num = 1},
        .max_rd_atomic = 1,
        .max_dest_rd_atomic = 1,
        .min_rnr_timer = 12,
        .timeout = 16,
        .retry_cnt = settings_.retries,
        .rnr_retry = 7};
    require(
        ibv_modify_qp(it.qp, &state,
                      IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                          IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER) == 0,
        "connect a QP");
    state.qp_state = IBV_QPS_RTS;
    require(ibv_modify_qp(it.qp, &state,
                          IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                              IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC) == 0,
            "ready a QP");
  }
  meet("connected", ranks);
}

void Node::post_receive(int connection) {
  ibv_recv_wr request{.wr_id = static_cast<uint64_t>(connection)};
  ibv_recv_wr* refused = nullptr;
  require(ibv_post_recv(connections_[connection].qp, &request, &refused) == 0, "post a receive");
}

void Node::post(int connection, ibv_send_wr& request, size_t from, size_t to, size_t words) {
  const Connection& it = connections_[connection];
  ibv_sge piece{reinterpret_cast<uintptr_t>(&memory_[from]),
                static_cast<uint32_t>(words * sizeof(uint32_t)), region_->lkey};
  request.sg_list = &piece;
  request.num_sge = 1;
  request.wr.rdma = {it.remote.memory + to * sizeof(uint32_t), it.remote.key};
  ibv_send_wr* refused = nullptr;
  require(ibv_post_send(it.qp, &request, &refused) == 0, "post a write");
  request.sg_list = nullptr;
  bytes_sent_ += piece.length;
  poll();
}

void Node::write(int connection, size_t from, size_t to, size_t words, uint32_t value) {
  ibv_send_wr request{.opcode = IBV_WR_RDMA_WRITE_WITH_IMM, .send_flags = IBV_SEND_SIGNALED};
  request.imm_data = htonl(value);
  ++writes_in_flight_;
  post(connection, request, from, to, words);
}

void Node::write_quietly(int connection, size_t from, size_t to, size_t words) {
  ibv_send_wr request{.opcode = IBV_WR_RDMA_WRITE};
  post(connection, request, from, to, words);
}

bool Node::poll() {
  std::array<ibv_wc, 32> completions{};
  const int count = ibv_poll_cq(cq_, completions.size(), completions.data());
  require(count >= 0, "poll");
  for (const ibv_wc& done : std::span(completions).first(count)) {
    if (done.status != IBV_WC_SUCCESS)
      throw std::runtime_error(
          fmt::format("a transfer failed: {}", ibv_wc_status_str(done.status)));
    if ((done.opcode & IBV_WC_RECV) == 0) {
      --writes_in_flight_;
      continue;
    }
    connections_[done.wr_id].received.push_back(ntohl(done.imm_data));
    post_receive(static_cast<int>(done.wr_id));
  }
  return count > 0;
}

// The testbed has more ranks than CPUs, so they sleep where NCCL would spin.
void Node::wait() {
  if (poll()) return;
  require(ibv_req_notify_cq(cq_, 0) == 0, "ask for an event");
  if (poll()) return;
  ibv_cq* cq = nullptr;
  void* unused = nullptr;
  require(ibv_get_cq_event(events_, &cq, &unused) == 0, "wait for an event");
  ibv_ack_cq_events(cq, 1);
  poll();
}

uint32_t Node::receive(int connection) {
  std::vector<uint32_t>& received = connections_[connection].received;
  while (received.empty()) wait();
  const uint32_t value = received.front();
  received.erase(received.begin());
  return value;
}

void Node::drain() {
  while (writes_in_flight_ > 0) wait();
}

}  // namespace graylink::workload
