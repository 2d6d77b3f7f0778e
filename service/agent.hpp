#pragma once

#include <memory>
#include <optional>
#include <stop_token>
#include <vector>

#include "service/launcher.hpp"
#include "service/protocol.hpp"
#include "verbs/prober.hpp"

namespace graylink::service {

// Runs this host's probers on a hub's orders.
class Agent {
 public:
  // Opens the chosen ports. One that cannot be used is passed over with a warning; only a choice
  // that names no port at all is an error.
  Agent(std::string host, const Membership& membership, const verbs::PortChoice& choice);

  // Reports until the hub sends it home, and returns the exit status that the hub gave. When
  // stopped it hands in what it has, and returns nothing. An unreachable hub is tried for
  // `patience`.
  std::optional<int> run(const HubLink& hub, std::chrono::milliseconds patience,
                         const std::stop_token& stop);

 private:
  void prepare_report();
  void obey(HubOrders& orders);

  std::vector<std::unique_ptr<verbs::Prober>> probers_;
  AgentReport report_;
  bool finishing_ = false;
};

}  // namespace graylink::service
