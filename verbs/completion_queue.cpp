#include "verbs/completion_queue.hpp"

#include <fcntl.h>

namespace graylink::verbs {

CompletionQueue::CompletionQueue(const PortInfo& port, int depth)
    : device_(port.name),
      depth_(depth),
      channel_(own(ibv_create_comp_channel(port.context.get()), "create a channel", device_)) {
  require(fcntl(fd(), F_SETFL, O_NONBLOCK) == 0 ? 0 : errno, "set up a channel", device_);
  if (port.clock) {
    ibv_cq_init_attr_ex attributes{.cqe = static_cast<uint32_t>(depth),
                                   .channel = channel_.get(),
                                   .wc_flags = IBV_WC_EX_WITH_BYTE_LEN | IBV_WC_EX_WITH_QP_NUM |
                                               IBV_WC_EX_WITH_SLID |
                                               IBV_WC_EX_WITH_COMPLETION_TIMESTAMP};
    stamped_ = ibv_create_cq_ex(port.context.get(), &attributes);
  }
  if (stamped_ != nullptr) {
    cq_.reset(ibv_cq_ex_to_cq(stamped_));
    clock_ = port.clock;
  } else {
    do_without_stamps();
  }
}

void CompletionQueue::do_without_stamps() {
  cq_.reset();
  stamped_ = nullptr;
  clock_.reset();
  cq_ = own(ibv_create_cq(channel_->context, depth_, nullptr, channel_.get(), 0),
            "create a completion queue", device_);
}

void CompletionQueue::rearm() {
  ibv_cq* notified = nullptr;
  void* unused = nullptr;
  if (ibv_get_cq_event(channel_.get(), &notified, &unused) == 0) {
    ibv_ack_cq_events(notified, 1);
  } else if (errno != EAGAIN && errno != EINTR) {
    require(errno, "read completion events", device_);
  }
  const int solicited_only = clock_ ? 1 : 0;
  require(ibv_req_notify_cq(cq_.get(), solicited_only), "ask for completion events", device_);
}

std::optional<CompletionQueue::Entry> CompletionQueue::poll() {
  if (stamped_ != nullptr) return poll_stamped();
  Entry entry;
  const int count = ibv_poll_cq(cq_.get(), 1, &entry.wc);
  require(count < 0 ? EIO : 0, "poll for completions", device_);
  return count == 1 ? std::optional(entry) : std::nullopt;
}

std::optional<CompletionQueue::Entry> CompletionQueue::poll_stamped() {
  ibv_poll_cq_attr attributes{};
  const int code = ibv_start_poll(stamped_, &attributes);
  if (code == ENOENT) return std::nullopt;
  require(code, "poll for completions", device_);

  Entry entry;
  ibv_wc& wc = entry.wc;
  wc.status = stamped_->status;
  wc.wr_id = stamped_->wr_id;
  wc.qp_num = ibv_wc_read_qp_num(stamped_);
  if (wc.status == IBV_WC_SUCCESS) {
    wc.opcode = ibv_wc_read_opcode(stamped_);
    entry.ticks = ibv_wc_read_completion_ts(stamped_);
    if (wc.opcode == IBV_WC_RECV) {
      wc.byte_len = ibv_wc_read_byte_len(stamped_);
      wc.wc_flags = ibv_wc_read_wc_flags(stamped_);
      wc.slid = static_cast<uint16_t>(ibv_wc_read_slid(stamped_));
    }
  }
  ibv_end_poll(stamped_);
  return entry;
}

}  // namespace graylink::verbs
