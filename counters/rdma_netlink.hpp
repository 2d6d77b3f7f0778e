#pragma once

#include "counters/reader.hpp"

// What `rdma statistic` shows.
namespace graylink::counters {

// A port's hardware counters in one request. `fallback` takes over for good if the kernel has never
// answered, as when it is too old or the counters do not fit in one message.
std::unique_ptr<Reader> rdma_statistics_reader(const PortIdentity& port,
                                               std::unique_ptr<Reader> fallback);

std::unique_ptr<Reader> qp_sets_reader(const PortIdentity& port);

}  // namespace graylink::counters
