#pragma once

#include <functional>
#include <stop_token>

#include "wan/flow_aggregator.hpp"
#include "wan/kernel.hpp"
#include "wan/log_follower.hpp"

namespace graylink::wan {

// A host's recorders: the kernel's hooks and the services' logs.
class Recorder {
 public:
  using Sink = std::function<void(const Batch&)>;

  // The hooks count from here on. Throws OsError if they cannot.
  Recorder(const Sites& sites, const std::string& host, bool hooks_kernel);

  // Gives the sink a batch as each slot ends, and a last one once it is stopped.
  // While `is_backed_up`, the logs are left to hold their own lines.
  void run(const std::stop_token& stop, const Sink& sink,
           const std::function<bool()>& is_backed_up);

 private:
  void read_logs(const Sink& sink, const std::function<bool()>& is_backed_up, bool is_last);
  Batch close(int64_t t, const Flows& flows, bool is_whole);

  const Sites& sites_;
  std::string host_;
  FlowAggregator aggregator_;
  std::optional<KernelRecorder> kernel_;
  std::list<LogFollower> logs_;
  std::vector<Transfer> transfers_;
};

// An id for a batch that no other has.
int64_t fresh_id();

}  // namespace graylink::wan
