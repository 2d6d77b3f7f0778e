#pragma once

#include "counters/prometheus.hpp"

namespace graylink::service {

// A counters::ConnectPrometheus, over HTTP or HTTPS.
counters::PostForm connect_prometheus(const counters::PrometheusSource& source,
                                      std::chrono::milliseconds timeout);

}  // namespace graylink::service
