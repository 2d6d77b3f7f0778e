#pragma once

#include <vector>

#include "core/report/verdict.hpp"
#include "service/store/store.hpp"

namespace graylink::service {

// Gives findings an identity that outlives the process. Its times are Unix seconds.
class FindingLog {
 public:
  struct Entry {
    Finding finding;
    bool announced = false;  // to the webhook
    uint64_t source = 0;     // the Monitor's id for it; 0 while it is only remembered
  };

  struct State {
    uint64_t last_id = 0;
    std::vector<Entry> open;
    std::vector<Finding> closed;  // the most recent, newest first
  };

  struct News {
    std::vector<Finding> opened;
    std::vector<Entry> closed;
  };

  // A finding that is only remembered stays open for this long, while the evidence comes back.
  static constexpr double kGraceSeconds = 20;
  static constexpr size_t kClosedKept = 100;

  FindingLog(State state, double uptime);

  // Rewrites the verdict's findings with their lasting ids and times, and adds those remembered.
  News update(Verdict& verdict, const Stamp& now);

  const State& state() const { return state_; }
  std::vector<Entry>& open() { return state_.open; }

 private:
  State state_;
  double grace_ends_;
};

// The hosts that a suspect is, or is part of, or is cabled to.
std::vector<std::string> hosts_of(const Suspect& suspect, const Topology& fabric);
std::string host_of(const Node& nic);

// Whether two names are one host's: gpu1 is GPU1 and gpu1.example.com.
bool same_host(std::string_view a, std::string_view b);

}  // namespace graylink::service
