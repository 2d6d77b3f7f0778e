#include "verbs/sampler/hot_path.hpp"

#include <utility>

#include "verbs/sampler/region.hpp"

namespace graylink::sampler {
namespace {

constexpr uint64_t kWantedGapNs = 4'000'000;  // between the samples of one QP
constexpr uint32_t kLongestStride = 512;
constexpr uint32_t kCallsPerTurn = 32;  // posts, and polls that find work

constexpr uint32_t kNeedReceives = 1U << IBV_WR_SEND | 1U << IBV_WR_SEND_WITH_IMM |
                                   1U << IBV_WR_SEND_WITH_INV | 1U << IBV_WR_RDMA_WRITE_WITH_IMM;
constexpr uint32_t kStayLocal = 1U << IBV_WR_LOCAL_INV | 1U << IBV_WR_BIND_MW;

// Timing the program's turns, which struct Turn defines.

[[gnu::cold]] void begin_turn(Qp& qp, uint64_t received) {
  Turn& turn = qp.device->turn;
  const uint64_t now = now_ns();
  const uint32_t stride = qp.receives.stride();
  qp.receives.timed(received, now);
  if (load(turn.last_call_ns) != 0) return;
  store(turn.stride, stride);
  store(turn.receiver, &qp.slot->qp, std::memory_order_release);
  store(turn.longest_ns, 1);
  store(turn.calls_left, kCallsPerTurn);
  store(turn.last_call_ns, now);
}

[[gnu::cold]] void end_turn(Turn& turn) {
  store(turn.last_call_ns, 0);
  const uint64_t held = load(turn.held_ns);
  QpSlot* slot = load(turn.receiver, std::memory_order_acquire);
  if (held == 0 || !change(turn.held_ns, held, 0) || slot == nullptr) return;
  fetch_add(slot->turns, 1);
  fetch_add(slot->turn_ns, held);
  fetch_add(slot->held_ns, held * load(turn.stride));
}

void note_call(Turn& turn, uint64_t now) {
  const uint64_t last = load(turn.last_call_ns);
  if (last != 0 && change(turn.last_call_ns, last, now))
    store(turn.longest_ns, std::max(load(turn.longest_ns), since(last, now)));
}

[[gnu::cold]] void worked_in_turn(Turn& turn, bool is_post) {
  note_call(turn, now_ns());
  if (is_post) store(turn.held_ns, load(turn.longest_ns));
  if (fetch_add(turn.calls_left, -1) == 1) end_turn(turn);
}

[[gnu::always_inline]] inline void worked(Device& device, bool is_post) {
  if (load(device.turn.last_call_ns) != 0) worked_in_turn(device.turn, is_post);
}

// Posting.

[[gnu::always_inline]] inline void add_request(Batch& batch, uint32_t opcode, uint32_t flags,
                                               uint64_t wr_id) {
  ++batch.requests;
  batch.opcodes |= 1U << (opcode & 31);
  if ((flags & IBV_SEND_SIGNALED) == 0) return;
  ++batch.signalled;
  batch.wr_id = wr_id;
}

[[gnu::always_inline]] inline uint64_t bytes_in(const auto* pieces, size_t count) {
  uint64_t bytes = 0;
  for (size_t i = 0; pieces != nullptr && i < count; ++i) bytes += pieces[i].length;
  return bytes;
}

[[gnu::always_inline]] inline Batch batch_of(const ibv_send_wr* wr, const Qp& qp) {
  Batch batch;
  for (; wr != nullptr; wr = wr->next) {
    add_request(batch, wr->opcode, wr->send_flags | qp.always_flags, wr->wr_id);
    batch.bytes += bytes_in(wr->sg_list, std::max(wr->num_sge, 0));
  }
  return batch;
}

[[gnu::cold]] bool begin_timing(Qp& qp, Batch batch, uint64_t ordinal, uint64_t bytes) {
  TimedPost& watch = qp.timed_post;
  if ((batch.opcodes & ~kStayLocal) == 0 ||
      !change(watch.ordinal, TimedPost::kIdle, TimedPost::kBusy)) {
    return false;
  }
  const uint64_t ahead = since(total(qp.slot->qp.completed), ordinal - batch.signalled);
  watch.wr_id = batch.wr_id;
  watch.sample = {.depth = static_cast<uint16_t>(std::min<uint64_t>(ahead, UINT16_MAX)),
                  .bytes = saturated(bytes),
                  .is_read = (batch.opcodes & 1U << IBV_WR_RDMA_READ) != 0};
  watch.began_ns = now_ns();
  qp.posts.timed(ordinal, watch.began_ns);
  store(qp.posted_ns, watch.began_ns);
  fetch_add(qp.send_cq->awaited, 1);
  store(watch.ordinal, ordinal, std::memory_order_release);
  return true;
}

// Comes before the provider's post, since another thread may poll the completion at once. Returns
// whether the post is being timed.
[[gnu::always_inline]] inline bool count_post(Qp& qp, const Batch& batch) {
  worked(*qp.device, true);
  QpSlot& slot = qp.slot->qp;
  const bool is_mine = qp.poster.is_mine();
  add(slot.bytes, batch.bytes, is_mine);
  add(slot.requests, batch.requests, is_mine);
  if ((batch.opcodes & kNeedReceives) != 0) store(slot.needs_receives, 1);
  if (batch.signalled == 0) return false;

  // A completion also stands for the unsignalled requests before it.
  add(slot.signalled, batch.signalled, is_mine);
  const uint64_t ordinal = total(slot.signalled);
  const uint64_t covered = load(qp.covered_bytes);
  const uint64_t bytes = total(slot.bytes);
  store(qp.covered_bytes, bytes);
  return qp.posts.is_due(ordinal) && load(qp.timed_post.ordinal) == TimedPost::kIdle &&
         begin_timing(qp, batch, ordinal, since(covered, bytes));
}

[[gnu::cold]] void take_back(Qp& qp, Batch refused, bool was_timed) {
  QpSlot& slot = qp.slot->qp;
  const bool is_mine = qp.poster.is_mine();
  add(slot.bytes, -refused.bytes, is_mine);
  add(slot.requests, -uint64_t{refused.requests}, is_mine);
  add(slot.signalled, -uint64_t{refused.signalled}, is_mine);
  store(qp.covered_bytes, std::min(load(qp.covered_bytes), total(slot.bytes)));
  if (was_timed) abandon_timing(qp);
}

// Some providers fail without setting bad_wr, so it is trusted only if it points into the chain.
[[gnu::cold]] void take_back(Qp& qp, const ibv_send_wr* wr, ibv_send_wr** bad_wr, bool was_timed) {
  const ibv_send_wr* refused = wr;
  while (bad_wr != nullptr && refused != nullptr && refused != *bad_wr) refused = refused->next;
  take_back(qp, batch_of(refused != nullptr ? refused : wr, qp), was_timed);
}

[[gnu::noinline]] int post_any(ibv_qp* verbs_qp, ibv_send_wr* wr, ibv_send_wr** bad_wr) {
  Qp* qp = qps.find(key_of(verbs_qp));
  if (qp == nullptr) [[unlikely]]
    return load(devices.find(key_of(verbs_qp->context))->post_send)(verbs_qp, wr, bad_wr);
  const bool is_timed = count_post(*qp, batch_of(wr, *qp));
  const int result = load(qp->device->post_send)(verbs_qp, wr, bad_wr);
  if (result != 0) [[unlikely]] {
    take_back(*qp, wr, bad_wr, is_timed);
  } else if (is_timed) [[unlikely]] {
    store(qp->posted_ns, now_ns());
  }
  return result;
}

// The fast path for a post. Returns false, and counts nothing, if the post needs the slow path.
[[gnu::always_inline]] inline bool count_plain_post(Qp& qp, const Batch& batch) {
  QpSlot& slot = qp.slot->qp;
  const uint64_t signalled = load(slot.signalled.own) + batch.signalled;
  if (!qp.poster.is_alone() || qp.posts.is_due(signalled) ||
      load(qp.device->turn.last_call_ns) != 0) [[unlikely]] {
    return false;
  }
  const uint64_t bytes = load(slot.bytes.own) + batch.bytes;
  store(slot.bytes.own, bytes);
  store(slot.signalled.own, signalled);
  add(slot.requests, batch.requests, true);
  if (batch.signalled != 0) store(qp.covered_bytes, bytes);
  if ((batch.opcodes & kNeedReceives) != 0) store(slot.needs_receives, 1);
  return true;
}

int post_send(ibv_qp* verbs_qp, ibv_send_wr* wr, ibv_send_wr** bad_wr) {
  Qp* qp = qps.find_at_once(key_of(verbs_qp));
  if (qp == nullptr || wr == nullptr || wr->next != nullptr || wr->num_sge != 1 ||
      wr->sg_list == nullptr) [[unlikely]] {
    return post_any(verbs_qp, wr, bad_wr);
  }
  const Batch batch{.bytes = wr->sg_list->length,
                    .requests = 1,
                    .signalled = ((wr->send_flags | qp->always_flags) & IBV_SEND_SIGNALED) != 0,
                    .opcodes = 1U << (wr->opcode & 31)};
  if (!count_plain_post(*qp, batch)) return post_any(verbs_qp, wr, bad_wr);
  const int result = load(qp->device->post_send)(verbs_qp, wr, bad_wr);
  if (result != 0) [[unlikely]]
    take_back(*qp, wr, nullptr, false);
  return result;
}

// The extended interface builds a batch between wr_start and wr_complete, while the provider holds
// the send queue for one thread. Each batch leaves `building` empty, so wr_start needs no wrapper.

[[gnu::always_inline]] inline Qp& state_of(ibv_qp_ex* qp) {
  return *qps.find(key_of(qp));
}

void wr_abort(ibv_qp_ex* extended) {
  Qp& qp = state_of(extended);
  qp.building = {};
  qp.provider.wr_abort(extended);
}

[[gnu::noinline]] int complete_any(ibv_qp_ex* extended, Qp& qp) {
  const Batch batch = std::exchange(qp.building, {});
  const bool is_timed = count_post(qp, batch);
  const int result = qp.provider.wr_complete(extended);
  if (result != 0) [[unlikely]] {
    take_back(qp, batch, is_timed);
  } else if (is_timed) [[unlikely]] {
    store(qp.posted_ns, now_ns());
  }
  return result;
}

int wr_complete(ibv_qp_ex* extended) {
  Qp& qp = state_of(extended);
  const Batch batch{qp.building.bytes, qp.building.requests, qp.building.signalled,
                    qp.building.opcodes};
  if (!count_plain_post(qp, batch)) return complete_any(extended, qp);
  qp.building = {};
  const int result = qp.provider.wr_complete(extended);
  if (result != 0) [[unlikely]]
    take_back(qp, batch, false);
  return result;
}

template <auto Entry, ibv_wr_opcode Opcode, class... Args>
void wr_request(ibv_qp_ex* extended, Args... args) {
  Qp& qp = state_of(extended);
  add_request(qp.building, Opcode, extended->wr_flags | qp.always_flags, extended->wr_id);
  (qp.provider.*Entry)(extended, args...);
}

void wr_set_sge(ibv_qp_ex* extended, uint32_t key, uint64_t address, uint32_t length) {
  Qp& qp = state_of(extended);
  qp.building.bytes += length;
  qp.provider.wr_set_sge(extended, key, address, length);
}

void wr_set_inline_data(ibv_qp_ex* extended, void* address, size_t length) {
  Qp& qp = state_of(extended);
  qp.building.bytes += length;
  qp.provider.wr_set_inline_data(extended, address, length);
}

template <auto Entry, class Piece>
void wr_set_list(ibv_qp_ex* extended, size_t count, const Piece* pieces) {
  Qp& qp = state_of(extended);
  qp.building.bytes += bytes_in(pieces, count);
  (qp.provider.*Entry)(extended, count, pieces);
}

template <auto Entry, ibv_wr_opcode Opcode>
void visit_request(auto visit) {
  const std::remove_reference_t<decltype(std::declval<ibv_qp_ex>().*Entry)> ours =
      wr_request<Entry, Opcode>;
  visit(Entry, ours);
}

// Calls visit(member of ibv_qp_ex, the sampler's function for it).
void for_each_entry(auto visit) {
  using Ex = ibv_qp_ex;
  visit(&Ex::wr_abort, wr_abort);
  visit(&Ex::wr_complete, wr_complete);
  visit(&Ex::wr_set_sge, wr_set_sge);
  visit(&Ex::wr_set_inline_data, wr_set_inline_data);
  visit(&Ex::wr_set_sge_list, wr_set_list<&Ex::wr_set_sge_list, ibv_sge>);
  visit(&Ex::wr_set_inline_data_list, wr_set_list<&Ex::wr_set_inline_data_list, ibv_data_buf>);
  visit_request<&Ex::wr_atomic_cmp_swp, IBV_WR_ATOMIC_CMP_AND_SWP>(visit);
  visit_request<&Ex::wr_atomic_fetch_add, IBV_WR_ATOMIC_FETCH_AND_ADD>(visit);
  visit_request<&Ex::wr_bind_mw, IBV_WR_BIND_MW>(visit);
  visit_request<&Ex::wr_local_inv, IBV_WR_LOCAL_INV>(visit);
  visit_request<&Ex::wr_rdma_read, IBV_WR_RDMA_READ>(visit);
  visit_request<&Ex::wr_rdma_write, IBV_WR_RDMA_WRITE>(visit);
  visit_request<&Ex::wr_rdma_write_imm, IBV_WR_RDMA_WRITE_WITH_IMM>(visit);
  visit_request<&Ex::wr_send, IBV_WR_SEND>(visit);
  visit_request<&Ex::wr_send_imm, IBV_WR_SEND_WITH_IMM>(visit);
  visit_request<&Ex::wr_send_inv, IBV_WR_SEND_WITH_INV>(visit);
  visit_request<&Ex::wr_send_tso, IBV_WR_TSO>(visit);
}

// Polling.

// Send queues complete in order, so a completion is matched by its ordinal. Programs reuse wr_id,
// so that is only a cross-check against threads that race to post or poll.
[[gnu::cold]] void end_timing(Qp& qp, uint64_t ordinal, bool is_next, uint64_t wr_id) {
  TimedPost& watch = qp.timed_post;
  if (!change(watch.ordinal, ordinal, TimedPost::kBusy)) return;
  if (is_next && wr_id == watch.wr_id) {
    const uint64_t now = now_ns();
    const Cq& cq = *qp.send_cq;
    const uint64_t attended = std::max(load(qp.posted_ns), load(cq.empty_ns));
    const uint64_t asleep = since(std::max(attended, load(cq.slept_ns)), load(cq.woken_ns));
    watch.sample.time_ns = saturated(now - watch.began_ns);
    watch.sample.detail = saturated(since(attended + asleep, now));
    add_sample(*qp.slot, watch.sample);
  }
  fetch_add(qp.send_cq->awaited, -1);
  store(watch.ordinal, TimedPost::kIdle, std::memory_order_release);
}

// A failed completion has no opcode, and no request succeeds after it until the QP is reset.
[[gnu::cold]] void count_error(Qp& qp, ibv_wc_status status) {
  fetch_add(qp.slot->qp.errors[std::min<size_t>(status, kStatuses - 1)], 1);
  abandon_timing(qp);
}

[[gnu::always_inline]] inline void count_success(Qp& qp, ibv_wc_opcode opcode, uint64_t wr_id) {
  QpSlot& slot = qp.slot->qp;
  if ((opcode & IBV_WC_RECV) != 0) {
    add(slot.received, 1, qp.receive_poller.is_mine());
    if (load(qp.device->turn.held_ns) != 0) end_turn(qp.device->turn);
    if (qp.receives.is_due(total(slot.received))) begin_turn(qp, total(slot.received));
    return;
  }
  add(slot.completed, 1, qp.send_poller.is_mine());
  const uint64_t completed = total(slot.completed);
  const uint64_t awaited = load(qp.timed_post.ordinal);
  if (completed >= awaited) end_timing(qp, awaited, completed == awaited, wr_id);
}

// The clock is read only while something is being timed, and when the program has nothing to do.
[[gnu::noinline]] void found_empty(const void* verbs_cq, Device& device) {
  Cq* cq = cqs.find(key_of(verbs_cq));
  const bool is_awaited = cq != nullptr && load(cq->awaited) != 0;
  if (!is_awaited && load(device.turn.last_call_ns) == 0) return;
  const uint64_t now = now_ns();
  if (is_awaited) store(cq->empty_ns, now);
  note_call(device.turn, now);
}

[[gnu::noinline]] void count_any(const Device& device, uint32_t qpn, ibv_wc_status status,
                                 ibv_wc_opcode opcode, uint64_t wr_id) {
  Qp* qp = qps_by_number.find(device.key_for(qpn));
  if (qp == nullptr) return;
  if (status == IBV_WC_SUCCESS) {
    count_success(*qp, opcode, wr_id);
  } else {
    count_error(*qp, status);
  }
}

// The fast path for a successful completion. Returns false, and counts nothing, if it needs the
// slow path.
[[gnu::always_inline]] inline bool count_plain(const Device& device, uint32_t qpn,
                                               ibv_wc_opcode opcode) {
  Qp* qp = qps_by_number.find_at_once(device.key_for(qpn));
  if (qp == nullptr) [[unlikely]]
    return false;
  QpSlot& slot = qp->slot->qp;
  if ((opcode & IBV_WC_RECV) != 0) {
    const uint64_t received = load(slot.received.own) + 1;
    if (!qp->receive_poller.is_alone() || qp->receives.is_due(received) ||
        load(device.turn.held_ns) != 0) [[unlikely]] {
      return false;
    }
    store(slot.received.own, received);
    return true;
  }
  const uint64_t completed = load(slot.completed.own) + 1;
  if (!qp->send_poller.is_alone() || completed >= load(qp->timed_post.ordinal)) [[unlikely]]
    return false;
  store(slot.completed.own, completed);
  return true;
}

[[gnu::always_inline]] inline void count_completion(const Device& device, uint32_t qpn,
                                                    ibv_wc_status status, ibv_wc_opcode opcode,
                                                    const uint64_t& wr_id) {
  if (status != IBV_WC_SUCCESS || !count_plain(device, qpn, opcode)) [[unlikely]]
    count_any(device, qpn, status, opcode, wr_id);
}

int poll_cq(ibv_cq* cq, int most, ibv_wc* completions) {
  Device& device = *devices.find(key_of(cq->context));
  const int count = load(device.poll_cq)(cq, most, completions);
  if (count <= 0) [[unlikely]] {
    found_empty(cq, device);
    return count;
  }
  worked(device, false);
  for (const ibv_wc* wc = completions; wc != completions + count; ++wc)
    count_completion(device, wc->qp_num, wc->status, wc->opcode, wc->wr_id);
  return count;
}

[[gnu::always_inline]] inline void count_current(ibv_cq_ex* cq, const Cq& state) {
  const ibv_wc_opcode opcode = cq->status == IBV_WC_SUCCESS ? cq->read_opcode(cq) : IBV_WC_SEND;
  count_completion(*state.device, cq->read_qp_num(cq), cq->status, opcode, cq->wr_id);
}

int start_poll(ibv_cq_ex* cq, ibv_poll_cq_attr* attributes) {
  const Cq& state = *cqs.find(key_of(cq));
  const int result = state.start_poll(cq, attributes);
  if (result != 0) {
    found_empty(cq, *state.device);
    return result;
  }
  worked(*state.device, false);
  count_current(cq, state);
  return 0;
}

int next_poll(ibv_cq_ex* cq) {
  const Cq& state = *cqs.find(key_of(cq));
  const int result = state.next_poll(cq);
  if (result == 0) count_current(cq, state);
  return result;
}

}  // namespace

void SampleSchedule::timed(uint64_t event, uint64_t now) {
  const uint64_t gap = std::max<uint64_t>(since(load(last_ns_), now), 1);
  const uint64_t fitting = std::min(stride() * kWantedGapNs / gap, uint64_t{2} * stride());
  const uint64_t next =
      fixed_stride != 0 ? fixed_stride : std::clamp<uint64_t>(fitting, 1, kLongestStride);
  store(stride_, static_cast<uint32_t>(next));
  store(last_ns_, now);
  // A random step with that mean, so that sampling does not synchronise with the program's loop.
  store(due_, event + 1 + (now * 0x9E37'79B9'7F4A'7C15 >> 32) % (2 * next - 1));
}

void hook(ibv_context& context, Device& device) {
  replace(context.ops.post_send, post_send, device.post_send);
  replace(context.ops.poll_cq, poll_cq, device.poll_cq);
}

void hook(ibv_cq_ex& cq, Cq& state) {
  replace(cq.start_poll, start_poll, state.start_poll);
  replace(cq.next_poll, next_poll, state.next_poll);
}

void hook(ibv_qp_ex& qp, Qp& state) {
  for_each_entry([&](auto entry, auto* ours) { replace(qp.*entry, ours, state.provider.*entry); });
}

void unhook(ibv_qp_ex& qp, const Qp& state) {
  for_each_entry([&](auto entry, auto* ours) {
    if (qp.*entry == ours) store(qp.*entry, state.provider.*entry);
  });
}

void abandon_timing(Qp& qp) {
  const uint64_t ordinal = load(qp.timed_post.ordinal);
  if (ordinal < TimedPost::kBusy) end_timing(qp, ordinal, false, 0);
}

void waited(Cq& cq, Device& device, uint64_t from_ns, uint64_t to_ns) {
  store(cq.slept_ns, from_ns);
  store(cq.woken_ns, to_ns);
  // The program may have slept in poll(2) on the same channel, so the turn restarts here.
  Turn& turn = device.turn;
  if (const uint64_t last = load(turn.last_call_ns); last != 0)
    change(turn.last_call_ns, last, to_ns);
}

}  // namespace graylink::sampler
