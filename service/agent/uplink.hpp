#pragma once

#include <optional>

#include "service/agent/backlog.hpp"
#include "service/agent/settings.hpp"
#include "service/store/spool.hpp"

namespace graylink::service {

// An agent's connection to its hub, and its memory of the times when there is none.
//
// Measurements are summed over spans of 30 s as well as reported. A span in which every report was
// answered is thrown away, and any other is spooled and posted as history when the hub is back.
class Uplink {
 public:
  Uplink(const Url& hub, const AgentSettings& settings);

  Backlog& backlog() { return backlog_; }
  const Spool& spool() const { return spool_; }
  bool is_up() const { return problem_.empty(); }

  // Sends a report, and then some of the spool. Returns nothing if the hub did not take it.
  std::optional<HubOrders> exchange(const AgentReport& report, const Probers& probers, Time now);

 private:
  std::optional<HubOrders> send(const AgentReport& report);
  void end_span(const AgentReport& report, const Probers& probers, Time now);
  void drain();

  Url hub_;
  std::string base_;  // the path that the hub is served under
  HttpClient client_;
  Spool spool_;
  Backlog backlog_;
  Time span_began_ = Clock::now();
  bool span_was_missed_ = false;
  std::string problem_ = "it has not been tried";
  Time next_drain_;
};

}  // namespace graylink::service
