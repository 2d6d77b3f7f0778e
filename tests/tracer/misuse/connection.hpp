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

  explicit Connection(std::string_view device, int cq_entries = 128)
      : context(open_device(device)),
        pd(must(ibv_alloc_pd(context), "allocate a PD")),
        cq(must(ibv_create_cq(context, cq_entries, nullptr, nullptr, 0), "create a CQ")),
        source(must(ibv_reg_mr(pd, memory_.data(), 4096, kAccess), "register")),
        target(must(ibv_reg_mr(pd, &memory_[4096], 4096, kAccess), "register")),
        sender(new_qp()),
        receiver(new_qp()),
        target_key_(target->rkey) {
    must(ibv_query_gid(context, 1, kGidIndex, &gid_) == 0, "read the GID");
    for (const auto& [qp, peer] : {std::pair{sender, receiver}, {receiver, sender}})
      must(to_init(qp) == 0 && to_rtr(qp, peer) == 0 && to_rts(qp) == 0, "connect");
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
    ibv_qp_attr attributes{.qp_state = IBV_QPS_INIT, .qp_access_flags = kAccess, .port_num = 1};
    return ibv_modify_qp(qp, &attributes,
                         IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
  }

  int to_rtr(ibv_qp* qp, const ibv_qp* peer) const {
    ibv_qp_attr attributes{
        .qp_state = IBV_QPS_RTR, .path_mtu = IBV_MTU_1024, .dest_qp_num = peer->qp_num};
    attributes.ah_attr = {.grh = {.dgid = gid_, .sgid_index = kGidIndex, .hop_limit = 1},
                          .is_global = 1,
                          .port_num = 1};
    attributes.min_rnr_timer = 1;
    return ibv_modify_qp(qp, &attributes,
                         IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                             IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
  }

  // It waits about four seconds for an answer in all, so that a slow machine is not taken for a
  // peer that has gone, and never for a receive.
  static int to_rts(ibv_qp* qp) {
    ibv_qp_attr attributes{.qp_state = IBV_QPS_RTS, .timeout = 18, .retry_cnt = 3};
    return ibv_modify_qp(qp, &attributes,
                         IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                             IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC);
  }

  int post(ibv_wr_opcode opcode, unsigned flags = IBV_SEND_SIGNALED) const {
    ibv_sge piece{reinterpret_cast<uintptr_t>(memory_.data()), 8, source->lkey};
    ibv_send_wr request{.sg_list = &piece, .num_sge = 1, .opcode = opcode, .send_flags = flags};
    request.wr.rdma = {reinterpret_cast<uintptr_t>(&memory_[4096]), target_key_};
    ibv_send_wr* refused = nullptr;
    return ibv_post_send(sender, &request, &refused);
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

 private:
  uint32_t target_key_;
  ibv_gid gid_{};
};

}  // namespace graylink::misuse
