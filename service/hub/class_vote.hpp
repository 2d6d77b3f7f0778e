#pragma once

#include <map>
#include <optional>

#include "service/hub/coordinator_settings.hpp"
#include "service/hub/plan_draft.hpp"

namespace graylink::service {

// Chooses the class of a fleet's probes, so that they share the queues of its jobs: what the
// operator gave, else what the QPs on most hosts use, else what NCCL's settings on most hosts say.
class ClassVote {
 public:
  explicit ClassVote(GivenClass given) : given_(given) {}

  // Returns whether that changes the choice.
  bool vote(AgentId agent, const std::optional<verbs::ClassHint>& hint);

  verbs::ClassHint choice() const;

 private:
  GivenClass given_;
  std::map<AgentId, verbs::ClassHint> votes_;
  std::map<verbs::ClassHint, size_t> counts_;
  verbs::ClassHint leader_;  // it stays when its voters have gone
};

}  // namespace graylink::service
