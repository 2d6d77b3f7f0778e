#pragma once

#include <vector>

#include "core/records/record.hpp"
#include "verbs/endpoint.hpp"

namespace graylink::service {

// What the operator has said of the probes' class.
struct GivenClass {
  std::optional<uint8_t> tclass;
  std::optional<uint8_t> sl;
};

// What a hub and a check are both told.
struct CoordinatorSettings {
  Topology topology;
  std::vector<Record> routes;  // InfiniBand's forwarding tables
  GivenClass service;
  double packets_per_second = 150;  // for each NIC
  double trace_budget = 200;        // packets a second for each switch
  double agent_timeout_s = 10;
};

}  // namespace graylink::service
