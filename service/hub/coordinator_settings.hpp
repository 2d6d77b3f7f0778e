#pragma once

#include <vector>

#include "core/records/record.hpp"
#include "verbs/endpoint.hpp"

namespace graylink::service {

// What a hub and a check are both told.
struct CoordinatorSettings {
  Topology topology;
  std::vector<Record> routes;  // InfiniBand's forwarding tables
  verbs::ServiceClass service;
  double packets_per_second = 150;  // for each NIC
  double trace_budget = 200;        // packets a second for each switch
  double agent_timeout_s = 10;
};

}  // namespace graylink::service
