#pragma once

#include "service/export/metrics.hpp"
#include "verbs/tracer/counts.hpp"

namespace graylink::service {

void add_trace_metrics(Families& out, const tracer::TraceCounts& counts);

}  // namespace graylink::service
