#pragma once

#include <optional>
#include <string>
#include <unordered_map>

#include "service/hub/clock.hpp"
#include "service/hub/counts.hpp"
#include "service/hub/settings.hpp"

namespace graylink::service {

// Who may ask a hub what, and how often. Runs on the server's thread alone.
class AccessControl {
 public:
  AccessControl(const HubSettings& settings, Counts& counts)
      : settings_(settings), counts_(counts) {}

  std::optional<HttpResponse> operator()(const HttpRequest& request);

 private:
  void authorise(const HttpRequest& request) const;
  void require_privacy(const HttpRequest& request, const std::string& token) const;
  void limit_rate(const std::string& client);

  const HubSettings& settings_;
  Counts& counts_;
  HubClock clock_{0};
  std::unordered_map<std::string, TokenBucket> rate_limits_;
};

// The host whose own token a request bears, which it may then speak for alone; else empty.
std::string authenticated_host(const HttpRequest& request, const HubSettings& settings);

}  // namespace graylink::service
