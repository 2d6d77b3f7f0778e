#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/records/record.hpp"
#include "xdp/capture_point.hpp"

namespace graylink::xdp {

struct CaptureObservations {
  std::vector<Observation> observations;
  std::vector<std::string> caveats;  // what could not be used, and the remedy
};

// Turns captures from several points into observations, counting each packet once. Captures are
// matched by PSN, and timestamps are never compared between two of them.
CaptureObservations to_observations(std::span<const Traffic> sources,
                                    std::span<const CapturePoint> points);

}  // namespace graylink::xdp
