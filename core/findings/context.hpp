#pragma once

#include "core/evidence/window.hpp"
#include "core/findings/ports.hpp"
#include "core/inference/cables.hpp"

namespace graylink {

// What passes and the signatures of causes may look at, besides the candidates.
struct Context {
  const Ports& ports;
  const inference::Incidence& incidence;
  const inference::Cables& cables;
  const Window& latest;
  std::span<const Candidate> counters;  // what they show by themselves
  size_t short_windows = 0;             // searched for loss, besides the whole
  std::vector<std::string>& notes;

  const FlowTable& table() const { return ports.table(); }
  Router& router() const { return *table().router; }
};

}  // namespace graylink
