#include "tests/sampler/programs/null_verbs.hpp"

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <mutex>

namespace {

using namespace null_verbs;

bool uses_locks = false;
bool is_holding = false;

struct Cq {
  ibv_cq_ex extended{};
  std::mutex mutex;
  std::array<ibv_wc, 4096> ring{};
  size_t head = 0;
  size_t tail = 0;
  ibv_wc current{};

  std::unique_lock<std::mutex> lock() {
    return uses_locks ? std::unique_lock(mutex) : std::unique_lock<std::mutex>();
  }
};

struct Qp {
  ibv_qp_ex extended{};
  bool signals_all = false;
  std::array<ibv_send_wr, 16> built{};
  size_t building = 0;
};

Cq& cq_of(void* cq) {
  return *static_cast<Cq*>(cq);
}

Qp& qp_of(void* qp) {
  return *static_cast<Qp*>(qp);
}

int post_send(ibv_qp* qp, ibv_send_wr* wr, ibv_send_wr** bad_wr) {
  Cq& cq = cq_of(qp->send_cq);
  const auto lock = cq.lock();
  const auto complete = [&](ibv_wc_status status, ibv_wc_opcode opcode) {
    ibv_wc& wc = cq.ring[cq.tail++ % cq.ring.size()];
    wc.wr_id = wr->wr_id;
    wc.status = status;
    wc.opcode = opcode;
    wc.qp_num = qp->qp_num;
  };
  for (; wr != nullptr; wr = wr->next) {
    const uint32_t order = wr->wr.rdma.rkey;
    if (order == kRefuse) {
      *bad_wr = wr;
      return errno = ENOMEM;
    }
    if (order == kRunOutOfRetries) {
      complete(IBV_WC_RETRY_EXC_ERR, IBV_WC_RECV);  // a failure's opcode means nothing
    } else if ((wr->send_flags & IBV_SEND_SIGNALED) != 0 || qp_of(qp).signals_all) {
      complete(IBV_WC_SUCCESS, IBV_WC_RDMA_WRITE);
    }
    if (order == kAlsoReceive) complete(IBV_WC_SUCCESS, IBV_WC_RECV);
  }
  return 0;
}

int poll_cq(ibv_cq* verbs_cq, int most, ibv_wc* completions) {
  Cq& cq = cq_of(verbs_cq);
  const auto lock = cq.lock();
  int count = 0;
  for (; count < most && cq.head != cq.tail && !is_holding; ++count) {
    const ibv_wc& wc = cq.ring[cq.head++ % cq.ring.size()];
    completions[count].wr_id = wc.wr_id;
    completions[count].status = wc.status;
    completions[count].opcode = wc.opcode;
    completions[count].qp_num = wc.qp_num;
  }
  return count;
}

int next_poll(ibv_cq_ex* cq) {
  if (poll_cq(ibv_cq_ex_to_cq(cq), 1, &cq_of(cq).current) == 0) return ENOENT;
  cq->wr_id = cq_of(cq).current.wr_id;
  cq->status = cq_of(cq).current.status;
  return 0;
}

ibv_cq_ex* create_cq_ex(ibv_context* context, ibv_cq_init_attr_ex* attributes) {
  ibv_cq_ex* cq = &(new Cq)->extended;
  cq->context = context;
  cq->start_poll = [](ibv_cq_ex* it, ibv_poll_cq_attr*) { return next_poll(it); };
  cq->next_poll = next_poll;
  cq->end_poll = [](ibv_cq_ex*) {};
  cq->read_opcode = [](ibv_cq_ex* it) { return cq_of(it).current.opcode; };
  if ((attributes->wc_flags & IBV_WC_EX_WITH_QP_NUM) != 0)
    cq->read_qp_num = [](ibv_cq_ex* it) { return cq_of(it).current.qp_num; };
  return cq;
}

ibv_qp* make_qp(ibv_cq* cq, int signals_all) {
  static std::atomic<uint32_t> next_number = 17;
  auto* qp = new Qp{.signals_all = signals_all != 0};
  ibv_qp& base = qp->extended.qp_base;
  base.context = cq->context;
  base.send_cq = base.recv_cq = cq;
  base.qp_num = next_number++;
  base.qp_type = IBV_QPT_RC;
  return &base;
}

ibv_qp* create_qp_ex(ibv_context* /*context*/, ibv_qp_init_attr_ex* attributes) {
  Qp& qp = qp_of(make_qp(attributes->send_cq, attributes->sq_sig_all));
  qp.extended.wr_start = [](ibv_qp_ex* it) { qp_of(it).building = 0; };
  qp.extended.wr_abort = qp.extended.wr_start;
  qp.extended.wr_rdma_write = [](ibv_qp_ex* it, uint32_t order, uint64_t) {
    ibv_send_wr& wr = qp_of(it).built[qp_of(it).building++];
    wr.wr_id = it->wr_id;
    wr.send_flags = it->wr_flags;
    wr.wr.rdma.rkey = order;
  };
  qp.extended.wr_set_sge = [](ibv_qp_ex*, uint32_t, uint64_t, uint32_t) {};
  qp.extended.wr_set_sge_list = [](ibv_qp_ex*, size_t, const ibv_sge*) {};
  qp.extended.wr_set_inline_data = [](ibv_qp_ex*, void*, size_t) {};
  qp.extended.wr_complete = [](ibv_qp_ex* it) {
    ibv_send_wr* refused = nullptr;
    for (size_t i = 0; i < qp_of(it).building; ++i) {
      if (const int error = post_send(&it->qp_base, &qp_of(it).built[i], &refused)) return error;
    }
    return 0;
  };
  return &qp.extended.qp_base;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

void null_use_locks() {
  uses_locks = true;
}

void null_hold_completions(bool holds) {
  is_holding = holds;
}

ibv_context* ibv_open_device(ibv_device* /*any*/) {
  static ibv_device device{.name = "null0"};
  auto* whole = new verbs_context{};
  whole->sz = sizeof(*whole);
  whole->create_cq_ex = create_cq_ex;
  whole->create_qp_ex = create_qp_ex;
  whole->context.device = &device;
  whole->context.abi_compat = __VERBS_ABI_IS_EXTENDED;  // NOLINT(performance-no-int-to-ptr)
  whole->context.ops.post_send = post_send;
  whole->context.ops.poll_cq = poll_cq;
  return &whole->context;
}

ibv_cq* ibv_create_cq(ibv_context* context, int /*depth*/, void* /*cookie*/,
                      ibv_comp_channel* /*channel*/, int /*vector*/) {
  ibv_cq_init_attr_ex attributes{};
  return ibv_cq_ex_to_cq(create_cq_ex(context, &attributes));
}

int ibv_destroy_cq(ibv_cq* cq) {
  delete &cq_of(cq);
  return 0;
}

ibv_qp* ibv_create_qp(ibv_pd* /*domain*/, ibv_qp_init_attr* attributes) {
  ibv_qp* qp = make_qp(attributes->send_cq, attributes->sq_sig_all);
  std::ranges::fill(own_fields_of(qp), kOwnField);
  return qp;
}

int ibv_destroy_qp(ibv_qp* qp) {
  delete &qp_of(qp);
  return 0;
}

int ibv_modify_qp(ibv_qp* qp, ibv_qp_attr* change, int /*mask*/) {
  qp->state = change->qp_state;
  return 0;
}

int ibv_query_qp(ibv_qp* qp, ibv_qp_attr* /*state*/, int /*mask*/, ibv_qp_init_attr* made) {
  made->sq_sig_all = qp_of(qp).signals_all ? 1 : 0;
  return 0;
}

// The real one looks for a flag behind the functions, where a plain QP may have anything.
ibv_qp_ex* ibv_qp_to_qp_ex(ibv_qp* qp) {
  return &qp_of(qp).extended;
}

int ibv_query_gid(ibv_context* /*context*/, uint8_t /*port*/, int /*index*/, ibv_gid* gid) {
  *gid = {.raw = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xFF, 0xFF, 127, 0, 0, 1}};
  return 0;
}
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
