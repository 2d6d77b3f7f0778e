#pragma once

#include <span>
#include <string>
#include <vector>

#include "cli/options/command.hpp"
#include "core/topology/topology.hpp"
#include "xdp/capture_point.hpp"

namespace graylink::cli {

// The option --captured-at, by which a user says where captures were taken.
class CapturePlaces {
 public:
  Option option();

  // Each source's capture point, as stated or else inferred from its traffic. Names are looked up
  // in the topology.
  std::vector<xdp::CapturePoint> locate(std::span<const xdp::Traffic> sources,
                                        const Topology& topology = {}) const;

 private:
  std::vector<std::string> statements_;
};

}  // namespace graylink::cli
