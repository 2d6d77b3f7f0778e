#pragma once

#include <string>

namespace graylink {

// The last time that one flow or one port showed a finding's symptom. A finding outlives its fault
// for as long as a window holds the old evidence, and sightings do not.
struct Sighting {
  double at = 0;  // when the evidence arrived
  // The host whose agent reported it. A flow that no agent reported is its sender's word, and such
  // a port's counters are the operator's, which leaves this empty.
  std::string reporter;
};

}  // namespace graylink
