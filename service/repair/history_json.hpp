#pragma once

#include "core/util/json_writer.hpp"
#include "service/export/views.hpp"
#include "service/repair/actuator.hpp"
#include "service/repair/incident_log.hpp"

// The JSON of the routes that docs/repair.md describes.
namespace graylink::service {

struct HistorySources {
  const IncidentLog& incidents;
  const PortHistory& ports;
  const Actuator& actuator;
  const HubView& view;
};

struct HistoryQuery {
  static constexpr size_t kMaxListed = 5000;

  double since = 0;
  double until = INFINITY;
  std::optional<LinkName> link;  // its cables come with all that is known of them
  size_t most = kMaxListed;      // incidents, and cables
};

// Each throws Refusal for what it does not know.
Json history_json(const HistorySources& sources, const HistoryQuery& query);
Json ticket_json(const HistorySources& sources, uint64_t finding);
Json risks_json(const HistorySources& sources, size_t most);

Json to_json(const Action& action);
Json to_json(const Drain& drain);
Json to_json(const SuspectCable& suspect);

}  // namespace graylink::service
