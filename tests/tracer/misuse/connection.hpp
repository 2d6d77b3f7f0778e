#pragma once

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string_view>
#include <vector>

#include <infiniband/verbs.h>
#include <unistd.h>

// Two RC QPs on one device, each connected to the other. Nothing is checked but what must work.
namespace graylink::misuse {

template <class T>
T must(T result, const char* what) {
  if (!result) {
    std::perror(what);
    _exit(1);
  }
  return result;
}

inline ibv_context* open_device(std::string_view name) {
  ibv_device** list = must(ibv_get_device_list(nullptr), "list the devices");
  ibv_context* context = nullptr;
  for (ibv_device** it = list; *it != nullptr; ++it) {
    if (name == ibv_get_device_name(*it)) context = ibv_open_device(*it);
  }
  ibv_free_device_list(list);
  return must(context, "open the device");
}

class Connection {
 public:
  static constexpr int kGidIndex = 1;  // Soft-RoCE's for its IPv4 address
  static constexpr int kAccess = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;

  // Without `connects`, each QP has yet to be given its peer.
  explicit Connection(std::string_view device, int cq_entries = 128, bool connects = true)
      : context(open_device(device)),
        pd(must(ibv_alloc_pd(context), "allocate a PD")),
        cq(must(ibv_create_cq(context, cq_entries, nullptr, nullptr, 0), "create a CQ")),
        source(must(ibv_reg_mr(pd, memory_.data(), 4096, kAccess), "register")),
        target(must(ibv_reg_mr(pd, &memory_[4096], 4096, kAccess), "register")),
        sender(new_qp()),
        receiver(new_qp()),
        source_key(source->lkey),
        target_key(target->rkey),
        target_address(reinterpret_cast<uintptr_t>(target->addr)) {
    must(ibv_query_gid(context, 1, kGidIndex, &gid) == 0, "read the GID");
    if (!connects) return;
    for (const auto& [qp, peer] : {std::pair{sender, receiver}, {receiver, sender}})
      must(to_init(qp) == 0 && to_rtr(qp, peer->qp_num) == 0 && to_rts(qp) == 0, "connect");
  }

  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  ~Connection() {
    for (ibv_qp* qp : {sender, receiver, spare}) {
      if (qp != nullptr) ibv_destroy_qp(qp);
    }
    for (ibv_mr* mr : {source, target}) {
      if (mr != nullptr) ibv_dereg_mr(mr);
    }
    ibv_destroy_cq(cq);
    ibv_dealloc_pd(pd);
    ibv_close_device(context);
  }

  ibv_qp* new_qp() const {
    ibv_qp_init_attr wanted{
        .send_cq = cq, .recv_cq = cq, .cap = {128, 8, 1, 1}, .qp_type = IBV_QPT_RC};
    return must(ibv_create_qp(pd, &wanted), "create a QP");
  }

  static int to_init(ibv_qp* qp) {
    ibv_qp_attr attributes{.qp_state = IBV_QPS_INIT,
                           .qp_access_flags = kAccess | IBV_ACCESS_REMOTE_READ,
                           .port_num = 1};
    return ibv_modify_qp(qp, &attributes,
                         IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
  }

  int to_rtr(ibv_qp* qp, uint32_t peer, uint8_t is_global = 1) const {
    ibv_qp_attr attributes{.qp_state = IBV_QPS_RTR, .path_mtu = IBV_MTU_1024, .dest_qp_num = peer};
    attributes.ah_attr = {.grh = {.dgid = gid, .sgid_index = kGidIndex, .hop_limit = 1},
                          .is_global = is_global,
                          .port_num = 1};
    attributes.max_dest_rd_atomic = 1;
    attributes.min_rnr_timer = 1;
    return ibv_modify_qp(qp, &attributes,
                         IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                             IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
  }

  // It waits about four seconds for an answer in all, so that a slow machine is not taken for a
  // peer that has gone, and never for a receive.
  static int to_rts(ibv_qp* qp, uint8_t reads = 1) {
    ibv_qp_attr attributes{
        .qp_state = IBV_QPS_RTS, .max_rd_atomic = reads, .timeout = 18, .retry_cnt = 3};
    return ibv_modify_qp(qp, &attributes,
                         IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                             IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC);
  }

  int post(ibv_wr_opcode opcode) const {
    ibv_sge piece{reinterpret_cast<uintptr_t>(memory_.data()), 8, source_key};
    ibv_send_wr request{
        .sg_list = &piece, .num_sge = 1, .opcode = opcode, .send_flags = IBV_SEND_SIGNALED};
    request.wr.rdma = {target_address, target_key};
    ibv_send_wr* refused = nullptr;
    return ibv_post_send(sender, &request, &refused);
  }

  void post_receive(uint32_t bytes) const {
    ibv_sge piece{target_address, bytes, target->lkey};
    ibv_recv_wr request{.sg_list = &piece, .num_sge = 1};
    ibv_recv_wr* refused = nullptr;
    must(ibv_post_recv(receiver, &request, &refused) == 0, "post a receive");
  }

  // The status of the next completion.
  int completion() const {
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(60);
    ibv_wc done{};
    while (ibv_poll_cq(cq, 1, &done) == 0) {
      must(std::chrono::steady_clock::now() < deadline, "wait for a completion");
      usleep(5000);
    }
    return done.status;
  }

 private:
  std::vector<char> memory_ = std::vector<char>(8192);

 public:
  ibv_context* context;
  ibv_pd* pd;
  ibv_cq* cq;
  ibv_mr* source;
  ibv_mr* target;
  ibv_qp* sender;
  ibv_qp* receiver;
  ibv_qp* spare = nullptr;
  // What requests are posted with, and QPs connected to.
  uint32_t source_key;
  uint32_t target_key;
  uint64_t target_address;
  ibv_gid gid{};
};

}  // namespace graylink::misuse
