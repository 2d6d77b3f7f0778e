#pragma once

#include <optional>
#include <string>
#include <vector>

#include "service/export/views.hpp"
#include "service/store/store.hpp"

// Questions about the past, answered from the store.
namespace graylink::service {

// The verdict that the hub gave at this time. For a time when it was away, it is worked out from
// what the agents spooled.
std::string verdict_at(Store& store, double t, const std::optional<std::string>& host,
                       const Topology& declared, const Topology& fabric);

// The lines of the batches from a span of time, for `graylink diagnose`. Throws Refusal.
std::string observations_between(Store& store, double since, double until);

std::vector<LinkSample> link_history(Store& store, const Topology& fabric, LinkId link,
                                     double since);

}  // namespace graylink::service
