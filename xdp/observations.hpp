#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/records/record.hpp"
#include "xdp/vantage.hpp"

namespace graylink::xdp {

struct Testimony {
  std::vector<Observation> observations;
  std::vector<std::string> caveats;  // what could not be used, and the remedy
};

// Turns what was seen at several points, each with its vantage, into one account of each flow.
// The points are matched by sequence numbers, and no time is compared between two of them.
Testimony testify(std::span<const Traffic> sources, std::span<const Vantage> vantages);

}  // namespace graylink::xdp
