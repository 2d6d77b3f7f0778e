#pragma once

#include <span>
#include <string>
#include <vector>

#include "cli/options/command.hpp"
#include "core/topology/topology.hpp"
#include "xdp/vantage.hpp"

namespace graylink::cli {

// The option --captured-at, by which a user says where captures were taken.
class CapturePlaces {
 public:
  Option option();

  // The vantage of each source, as stated or else as its traffic shows. Names are the topology's.
  std::vector<xdp::Vantage> locate(std::span<const xdp::Traffic> sources,
                                   const Topology& topology = {}) const;

 private:
  std::vector<std::string> statements_;
};

}  // namespace graylink::cli
