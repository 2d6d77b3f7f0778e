#pragma once

#include <optional>
#include <vector>

#include "core/inference/analysis.hpp"

namespace graylink::sources {

// Sums over some trials.
struct Group {
  size_t flows = 0;
  size_t affected = 0;
  std::vector<double> excesses;  // of the affected
  double sent = 0;
  double lost = 0;
};

// When a fault acted, as far as that differs from all the time.
struct Course {
  std::optional<Tick> began;
  std::optional<Tick> ended;
  double sent = 0;  // meanwhile, by the flows that feel all of it
  double lost = 0;
  double lost_in_outages = 0;
  size_t outages = 0;  // that the flows have come out of
};

// The trials sorted by how they bear on one fault.
struct AffectedFlows {
  AffectedFlows(const Window& window, const inference::Incidence& incidence,
                const inference::Model& model, const inference::Explanation& found,
                const inference::Fault& fault);

  Group over;                   // known to meet the suspect
  Group maybe;                  // with paths that may meet it
  Group small;                  // known to meet it, with packets too small to feel all of it
  Group opposite;               // over the other direction of its cable, and clear of every fault
  std::vector<uint32_t> flows;  // that show the symptom, in order
  size_t tuples = 0;            // among them
  Course course;
};

// The trials that are clear of every fault.
class ControlFlows {
 public:
  ControlFlows(const inference::Model& model, const inference::Explanation& found);

  // With those that have half of this effect counted as affected.
  Group against(double effect) const;

 private:
  Group all_;
};

}  // namespace graylink::sources
