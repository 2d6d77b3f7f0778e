// What flows' slices of time tell of their waits. Software stamps tell nothing.
#pragma once

#include <span>

#include "core/evidence/window.hpp"

namespace graylink {

// From a flow's first packets in all the evidence to the end of that.
TimeSpan span_probed(const Window& window, uint32_t flow);

// How far the median round trip of a typical one of these flows lies above its fastest. Unlike a
// tally's spread, it includes what changes from one second to the next.
double median_wait_us(const Window& window, std::span<const uint32_t> flows);

// Whether most flows have few round trips and most of those waited, as in a job's first step.
bool is_all_queued(const Window& window);

}  // namespace graylink
