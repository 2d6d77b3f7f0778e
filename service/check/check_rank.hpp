#pragma once

#include <functional>
#include <optional>
#include <stop_token>

#include "counters/collector.hpp"
#include "counters/settings.hpp"
#include "service/agent/agent.hpp"
#include "service/check/check.hpp"
#include "service/check/load.hpp"

namespace graylink::service {

// Carries one exchange. It throws if the hub refuses the report or cannot be reached.
using HubLink = std::function<HubOrders(const AgentReport&)>;

// An agent for the length of a check, which reads its ports' counters before and after.
class CheckRank {
 public:
  // Opens the chosen ports. One that cannot be used is passed over with a warning; only a choice
  // that names no port at all is an error.
  explicit CheckRank(const CheckSettings& settings);

  // Reports until the hub sends it home, and returns the exit status that the hub gave. When
  // stopped it hands in what it has, and returns nothing. An unreachable hub is tried for
  // `patience`.
  std::optional<int> run(const HubLink& hub, std::chrono::milliseconds patience,
                         const std::stop_token& stop);

 private:
  AgentReport next_report();
  void obey(const LoadOrder& order);
  void take_step(LoadStep step, const LoadOrder::End& end, LoadAnswer::End& answer);

  std::string host_;
  Agent agent_;
  std::optional<counters::Collector> collector_;
  counters::Sweep before_;
  bool finishing_ = false;
  counters::SettingsNews settings_news_{host_};

  double probe_rate_ = 0;
  std::map<std::string, double> packet_rates_;  // during the probes, by port; if they are counted
  std::map<uint64_t, std::optional<verbs::LoadConnection>> connections_;  // by prober
  LoadAnswer load_answer_;
};

}  // namespace graylink::service
