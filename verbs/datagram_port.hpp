#pragma once

#include <memory>
#include <optional>
#include <span>
#include <variant>
#include <vector>

#include "verbs/completion_queue.hpp"
#include "verbs/endpoint.hpp"
#include "verbs/probe_message.hpp"

namespace graylink::verbs {

// How a port addresses a peer, for datagrams and connections alike. Throws OsError.
ibv_ah_attr address_of(const PortInfo& port, const Peer& peer, ServiceClass service,
                       uint32_t flow_label);

// Sends and receives probe messages on one RDMA port, as unreliable datagrams. It receives on one
// QP and sends on "port slots", each of which leaves from another UDP source port.
class DatagramPort {
 public:
  // One direction of one flow, ready to send on.
  struct Destination {
    Owned<ibv_ah> handle;
    Peer peer;
    uint16_t port_slot = 0;
  };

  struct Arrival {
    ProbeMessage message;
    Peer from;          // of a probe, and only its address and LID
    uint32_t size = 0;  // of the payload
    uint8_t hops = 0;   // the routers that it passed, by its TTL
    uint8_t tclass = 0;
    Time time;
    uint64_t ticks = 0;
  };

  // A message has left the NIC. Only ports with a clock report it.
  struct Departure {
    uint64_t tag = 0;
    uint64_t ticks = 0;
  };

  using Event = std::variant<Arrival, Departure>;

  static constexpr uint32_t kReceiveDepth = 512;
  static constexpr uint32_t kQueueKey = 0x474C'4E4B;

  explicit DatagramPort(PortInfo info);
  ~DatagramPort();

  const PortInfo& info() const { return info_; }
  const Endpoint& endpoint() const { return endpoint_; }
  const std::optional<NicClock>& clock() const { return completions_.clock(); }
  uint32_t flow_label(uint16_t port_slot) const;
  uint32_t qpn(uint16_t port_slot) const {
    return senders_[port_slot % senders_.size()].qp->qp_num;
  }

  // May block for a second while the next hop is resolved, and may be called from any thread.
  // Throws OsError.
  Destination resolve(const Peer& peer, uint16_t port_slot, ServiceClass service) const;

  // Sends the message padded to `size`. Returns false if the send queue is full.
  bool send(const Destination& to, const ProbeMessage& message, uint32_t size, uint64_t tag);

  // Sends a train of that message, each with its position, as one post so that they leave back to
  // back. Their departures are not reported.
  void send_train(const Destination& to, ProbeMessage message, uint32_t size);

  // Sleep on fd(); after waking, call rearm() and then poll() until it gives nothing. A port with
  // a clock wakes only for probes and the ends of trains, and keeps other events until it is next
  // polled.
  int fd() const { return completions_.fd(); }
  void rearm() { completions_.rearm(); }
  std::optional<Event> poll();

 private:
  struct Sender {
    Owned<ibv_qp> qp;
    size_t next_slot = 0;
    bool failed = false;
  };
  struct Buffers;

  // A send, with the segments that it points to.
  struct Request {
    ibv_send_wr send{};
    std::array<ibv_sge, 2> segments{};
  };

  void prepare(Request& request, const Destination& to, const ProbeMessage& message, uint32_t size,
               uint64_t tag);
  bool post(const Destination& to, std::span<Request> requests);
  Owned<ibv_qp> create_qp(uint32_t send_depth, uint32_t receive_depth);
  Owned<ibv_qp> create_receiver();
  void make_ready(ibv_qp* qp) const;
  void post_receive(uint64_t slot);
  std::optional<Arrival> receive(const CompletionQueue::Entry& entry);

  PortInfo info_;
  Endpoint endpoint_;
  std::unique_ptr<Buffers> buffers_;
  Owned<ibv_pd> domain_;
  Owned<ibv_mr> region_;
  CompletionQueue completions_;
  Owned<ibv_qp> receiver_;
  std::vector<Sender> senders_;
};

}  // namespace graylink::verbs
