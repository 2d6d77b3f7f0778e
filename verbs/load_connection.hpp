#pragma once

#include <chrono>
#include <vector>

#include "verbs/endpoint.hpp"
#include "verbs/handles.hpp"

namespace graylink::verbs {

// One end of a reliable connection that fills a path with RDMA writes for a moment. The peer can
// write only to a scratch buffer that nothing reads. Every method throws OsError.
class LoadConnection {
 public:
  static constexpr std::chrono::milliseconds kMeasured{500};
  static constexpr std::chrono::milliseconds kLongest{2000};

  // What the other end must be told.
  struct Offer {
    uint32_t qpn = 0;
    uint32_t rkey = 0;
    uint64_t address = 0;
  };

  struct Way {
    Peer peer;
    ServiceClass service;
    uint32_t mtu = 0;
    uint16_t sport = 0;  // to send from, if that is known to choose the path
  };

  explicit LoadConnection(PortInfo port);

  Offer offer() const;
  void connect(const Way& way, const Offer& remote);

  // Writes for kMeasured after the first write completes, and kLongest at most. Returns the Gb/s of
  // payload, which are next to none on a path that delivers nothing.
  double write();

 private:
  void post();

  PortInfo port_;
  std::vector<uint8_t> buffer_;
  Owned<ibv_pd> domain_;
  Owned<ibv_mr> region_;
  Owned<ibv_cq> completions_;
  Owned<ibv_qp> qp_;
  Offer remote_;
};

}  // namespace graylink::verbs
