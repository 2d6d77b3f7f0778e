#pragma once

#include "counters/totals.hpp"

namespace graylink::counters {

struct CollectorOptions {
  std::string sysfs = "/sys";        // netlink and ethtool are used only if this is a real sysfs
  std::vector<std::string> devices;  // "DEVICE" or "DEVICE:PORT"; all if empty
  bool per_queue = false;            // keep ethtool's counters of single rings, often thousands
  bool qp_sets = false;
  bool settings = false;  // and the pods on each port
  bool quiet = false;     // log nothing
};

// Whether `wanted` is this port's "DEVICE" or "DEVICE:PORT".
bool names_port(std::string_view wanted, const PortIdentity& port);

// Reads the counters of this host's RDMA ports. Reads run on threads of their own, so one that
// hangs in firmware holds up neither the others, nor the caller, nor the destructor. Problems are
// logged once and never thrown. For one thread at a time.
class Collector {
 public:
  explicit Collector(CollectorOptions options);
  ~Collector();

  // Looks for ports that came or went, and begins a read of each source that is due and not busy.
  void start();

  // Waits at most `timeout` for the reads that start() began, and returns the newest reading of
  // every source. A loop that must not block calls collect() and then start() on each iteration.
  Sweep collect(std::chrono::milliseconds timeout = {});

  Sweep sweep(std::chrono::milliseconds timeout) {
    start();
    return collect(timeout);
  }

  // Closes whatever is open on a device. The next start() finds it afresh, if it is still there.
  void release(std::string_view device);

 private:
  class Ports;
  std::unique_ptr<Ports> ports_;
};

}  // namespace graylink::counters
