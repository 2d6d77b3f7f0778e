#pragma once

#include <optional>
#include <string>

#include "core/topology/link_name.hpp"
#include "service/check/rendezvous.hpp"
#include "service/hub/coordinator.hpp"

namespace graylink::service {

struct CheckHubSettings {
  CoordinatorSettings probing;
  std::vector<Record> baseline;
  std::optional<LinkName> link;            // to aim follow-ups at
  std::chrono::milliseconds wait{20'000};  // for the ranks to arrive
  std::chrono::milliseconds duration{10'000};
};

// Starts a hub's Coordinator once the ranks have met, and stops it when the time is up. What it
// accepts goes to the sink, as a recording. It owns no socket, and its time begins at 0.
class CheckHub {
 public:
  CheckHub(const CheckHubSettings& settings, uint32_t ranks, const Coordinator::Sink& sink);

  Rendezvous& rendezvous() { return rendezvous_; }
  const Coordinator& coordinator() const { return coordinator_; }

  // Call it many times a second until it returns true, when the recording is complete.
  // `interrupted` ends the waiting and the probing early.
  bool tick(double now, bool interrupted);

  std::string progress(double now) const;

 private:
  void gather(double now, bool interrupted);
  void finish(double now);

  Coordinator::Sink sink_;
  uint32_t ranks_;
  std::optional<LinkName> link_;
  double wait_s_;
  double duration_s_;
  Fleet fleet_;
  Coordinator coordinator_;
  Rendezvous rendezvous_;
  bool has_plan_ = false;
  std::optional<double> start_;  // of the probing
  double end_ = 0;
  double next_update_ = 0;
  // The Monitor's latest, which chooses the follow-ups.
  std::shared_ptr<const Verdict> verdict_ = std::make_shared<const Verdict>();
};

}  // namespace graylink::service
