#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "service/http/http.hpp"
#include "service/hub/coordinator_settings.hpp"
#include "service/repair/drain_targets.hpp"
#include "service/store/store.hpp"
#include "service/wan/wan_service.hpp"

namespace graylink::service {

struct HubSettings : CoordinatorSettings {
  enum class PlainTokens { none, read, all };

  StoreSettings store;
  std::string switches;                     // the file of switches to poll, or empty
  std::shared_ptr<const wan::Sites> sites;  // or null

  HostPort address{"127.0.0.1", 9477};
  std::string metrics_path = "/metrics";
  TlsFiles tls;
  std::string token;                             // for agents, and for whoever may change something
  std::string read_token;                        // for people
  PlainTokens plain_tokens = PlainTokens::none;  // those taken over plain HTTP from other hosts

  std::optional<size_t> most_condemned;  // by default, a share of the hosts
  double drain_hold_s = 86'400;
  double verdict_wait_s = 0.8;  // so that an answer takes less than a second
  std::optional<Url> webhook;
  std::optional<Url> alertmanager;  // where its alerts are posted
  ActSettings act;
  std::optional<size_t> metrics_max_links;
  double requests_per_second = 2000;  // from one address, apart from agents' reports
  size_t max_flows = 1'000'000;       // that posted batches may name in a minute
};

}  // namespace graylink::service
