#pragma once

#include "core/evidence/window.hpp"

namespace graylink::inference {

// A stretch of a recording in which the flows over some link did worse than at other times.
struct Episode {
  TimeSpan span;
  bool is_slow = false;         // or else lossy
  std::vector<uint32_t> flows;  // that did, each once
  double log_odds = 0;

  // Without its edges, which some of its flows may have seen from outside.
  TimeSpan inner_span() const;
};

// The plainest first, and no two of the same time.
std::vector<Episode> find_episodes(const Window& whole);

}  // namespace graylink::inference
