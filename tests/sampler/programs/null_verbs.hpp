#pragma once

#include <array>
#include <cstdint>
#include <span>

#include <infiniband/verbs.h>

// A libibverbs whose provider sends nothing, and completes each request at once.
namespace null_verbs {

// What a request asks of it, in place of a remote key.
enum Order : uint32_t { kComplete, kRefuse, kRunOutOfRetries, kAlsoReceive };

// As irdma does, it keeps fields of its own where an extended QP has its functions.
constexpr uint8_t kOwnField = 0xFF;
inline std::span<uint8_t> own_fields_of(ibv_qp* plain) {
  return {reinterpret_cast<uint8_t*>(plain + 1), sizeof(ibv_qp_ex) - sizeof(ibv_qp)};
}

// Connects a QP to the next address on loopback, and to a peer whose number is 100 higher.
inline void connect(ibv_qp* qp, decltype(&ibv_modify_qp) modify_qp) {
  ibv_qp_attr state{.dest_qp_num = qp->qp_num + 100,
                    .ah_attr = {.is_global = 1, .port_num = 1},
                    .min_rnr_timer = 12};
  state.ah_attr.grh.dgid = {.raw = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xFF, 0xFF, 127, 0, 0, 2}};
  for (const ibv_qp_state next : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) {
    state.qp_state = next;
    modify_qp(qp, &state, IBV_QP_STATE | IBV_QP_AV | IBV_QP_DEST_QPN | IBV_QP_MIN_RNR_TIMER);
  }
}

}  // namespace null_verbs

// Makes the CQs safe for threads, and so slower.
extern "C" void null_use_locks();

// While this is set, every CQ looks empty.
extern "C" void null_hold_completions(bool holds);
