#pragma once

#include "core/evidence/placement.hpp"
#include "core/inference/search.hpp"

namespace graylink {

// Whether what a search found with the traced paths is worth comparing with a search without them.
bool may_be_misled(const inference::Incidence& incidence, const inference::Model& model,
                   const inference::Explanation& found);

// Whether the faults are explained far better with the paths in `traced` forgotten. Under adaptive
// routing, or where a switch hashes more than a trace copies, a trace shows a path that the flow
// does not keep to, and believing it would blame healthy links. Without a fault it cannot be told.
// `doubts_paths` is what may_be_misled() said of the whole evidence.
bool traces_mislead(const Evidence& evidence, const FlowTable& traced, CableDelays cables,
                    bool doubts_paths);

// The same for live evidence. It looks less and less often while something is suspected. Once
// traces have misled, it does without them for an hour, or until a fault keeps to them.
class PathCheck {
 public:
  bool update(const Evidence& evidence, const Topology& declared, const FlowTable& table,
              CableDelays cables, Tick now);

  Traces traces() const { return traces_; }

  bool has_suspects = false;
  bool doubts_paths = false;

 private:
  Traces traces_ = Traces::hold;
  Tick next_check_ = 0;
  Tick distrust_ends_ = 0;
  Tick backoff_ = 1;
};

}  // namespace graylink
