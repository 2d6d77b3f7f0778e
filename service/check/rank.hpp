#pragma once

#include <functional>

#include "service/agent/agent.hpp"
#include "service/check/check.hpp"
#include "service/check/load_runner.hpp"

namespace graylink::service {

// An ordinary agent that reports to rank 0. It has no spool, so it repeats a report until that is
// answered.
class Rank final : public AgentDriver {
 public:
  // Takes an encoded report to rank 0. Throws ConnectionError.
  using Post = std::function<HttpResponse(const std::string&)>;

  // Opens the chosen ports. One that cannot be used is passed over with a warning; only a choice
  // that names no port at all is an error.
  Rank(const CheckSettings& settings, Post post);

  // As Agent::run(). Throws if rank 0 refuses it, or does not answer for as long as --wait.
  std::optional<int> run(const std::stop_token& stop);

  std::optional<HubOrders> exchange(AgentReport& report, const Measurements& measured) override;
  void wait_until(Time deadline) override;

 private:
  std::optional<HubOrders> send(const AgentReport& report);

  const CheckSettings& settings_;
  Post post_;
  Agent agent_;
  LoadRunner load_;
  std::string load_answer_;
  std::stop_token stop_;
};

}  // namespace graylink::service
