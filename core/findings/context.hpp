#pragma once

#include "core/evidence/window.hpp"
#include "core/findings/capacities.hpp"

namespace graylink {

// What is fitted to all the evidence, when a pass first asks for it.
struct WholeFit {
  std::optional<Window> window;
  std::optional<Capacities> capacities;
};

// What passes and the signatures of causes may look at, besides the candidates.
struct Context {
  const Ports& ports;
  const inference::Incidence& incidence;
  const inference::Cables& cables;
  const Window& latest;
  std::span<const Candidate> counters;  // what they show by themselves
  size_t short_windows = 0;             // searched for loss, besides the whole
  std::vector<std::string>& notes;
  double searches = 0;
  mutable WholeFit fitted;

  const FlowTable& table() const { return ports.table(); }
  Router& router() const { return *table().router; }

  const Window& whole() const {
    if (fitted.window) return *fitted.window;
    return fitted.window.emplace(latest).widen(latest.timeline().span.begin);
  }

  Capacities& capacities() const {
    if (fitted.capacities) return *fitted.capacities;
    return fitted.capacities.emplace(whole(), incidence, ports, cables);
  }
};

}  // namespace graylink
