#pragma once

#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "core/records/record.hpp"
#include "verbs/clock.hpp"
#include "verbs/traceroute_socket.hpp"

namespace graylink::verbs {

// Runs traceroutes for a port's flows and caches the paths. It is driven by step(), and reads no
// clock.
//
// The probes' own TTLs give the number of routers. So no traceroute packet ever reaches a NIC, and
// a router that does not answer is still known to be there.
class PathTracer {
 public:
  using OpenSocket = std::function<std::unique_ptr<TracerouteSocket>(const FlowHeaders&)>;

  static constexpr std::chrono::milliseconds kPace{20};  // between packets, to spare switch CPUs
  static constexpr std::chrono::milliseconds kAnswerTimeout{250};
  static constexpr std::chrono::milliseconds kFirstRetry{250};  // of silent hops; then doubled
  static constexpr std::chrono::seconds kRefresh{60};
  static constexpr size_t kMaxFlows = 4096;
  static constexpr size_t kMaxOpenSockets = 16;
  static constexpr uint8_t kMaxHops = 16;

  // With no way to open a socket it traces nothing.
  explicit PathTracer(OpenSocket open_socket = open_traceroute_socket)
      : open_socket_(std::move(open_socket)) {}

  const OpenSocket& open_socket() const { return open_socket_; }

  // Marks a flow as in use, with its hop count if that is known. Until then, it takes the hop count
  // of another flow to the same NIC.
  void watch(const FlowHeaders& flow, std::optional<uint8_t> hops, Time now);

  // Limits each flow to one packet for each router in this time, and spreads the first packets over
  // it. A switch that N flows of the whole fleet cross then gets N packets in that time.
  void set_gap(Clock::duration gap) { gap_ = gap; }

  // Brings every path's refresh forward.
  void retrace(Time now);

  // Reads answers and sends what is due. Returns when to call again, if no descriptor is ready.
  Time step(Time now);
  std::vector<int> descriptors() const;

  // Moves out the paths that are new or have changed, as observations without counts.
  void take(std::vector<Observation>& out);

  // The latest of them for each flow that is in use.
  std::vector<Observation> known() const;

 private:
  struct Traceroute {
    FlowHeaders flow;
    Time last_used;
    Path path;  // as it is being filled in
    bool sized = false;
    std::optional<Path> reported;
    Time due;
    Time last_pass;       // or when its length became known, before the first
    double next_gap = 1;  // the share of the gap to wait after that
    Time refresh_due;
    Clock::duration retry = kFirstRetry;
    std::unique_ptr<TracerouteSocket> socket;  // during a pass over the silent hops
    size_t hop = 0;
    std::optional<Time> sent;
  };

  static void resize(Traceroute& trace, uint8_t hops, Time now);
  Time next_pass(const Traceroute& trace) const;
  void begin_pass(Traceroute& trace, Time now);
  void continue_pass(Traceroute& trace, Time now);
  void end_pass(Traceroute& trace, Time now);

  OpenSocket open_socket_;
  std::map<std::pair<std::string, uint16_t>, Traceroute> traces_;  // by destination and source port
  std::vector<Observation> changed_;
  size_t open_sockets_ = 0;
  Time next_packet_;
  Clock::duration gap_{};
  bool warned_ = false;
};

}  // namespace graylink::verbs
