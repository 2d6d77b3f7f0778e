#include "service/hub/access_control.hpp"

#include "service/http/access.hpp"
#include "service/http/daemon.hpp"
#include "service/hub/hub.hpp"

namespace graylink::service {
namespace {

constexpr size_t kMaxClients = 200'000;
constexpr double kBurstSeconds = 5;

// All that an agent and a prolog ask. A spooled batch has an age, and so moves no verdict.
bool is_open_to_a_host(const HttpRequest& request) {
  if (request.method == "GET") return request.path == kPrologPath;
  return request.method == "POST" &&
         (request.path == kSyncPath || request.path == wan::kBatchesPath ||
          (request.path == kObservationsPath && request.parameter("age")));
}

}  // namespace

std::string authenticated_host(const HttpRequest& request, const HubSettings& settings) {
  const std::string token = token_of(request);
  const std::string host = host_named_by(token);
  const bool is_genuine = !host.empty() && !settings.token.empty() &&
                          is_same_token(token, host_token(settings.token, host));
  return is_genuine ? host : "";
}

std::optional<HttpResponse> AccessControl::operator()(const HttpRequest& request) {
  try {
    if (is_health_check(request)) return std::nullopt;
    authorise(request);
    if (request.path != kSyncPath) limit_rate(request.peer);
  } catch (const Refusal& refusal) {
    return counts_.refuse(refusal);
  }
  return std::nullopt;
}

void AccessControl::authorise(const HttpRequest& request) const {
  const bool reads = request.method == "GET";
  // Otherwise any site that an operator visits could post to a hub on their loopback. No other site
  // has the token, with which the hub's own page may silence.
  const bool may_be_own_page = request.path == kSilencesPath && !settings_.token.empty();
  if (!reads && !request.header("Origin").empty() && !may_be_own_page) {
    throw Refusal(403, "a web page may not change the hub; send this without an Origin header");
  }
  const bool is_open = Site::is_public(request.target) ||
                       (request.path == settings_.metrics_path && is_local(request));
  if (settings_.token.empty() || (reads && is_open)) return;

  const std::string token = token_of(request);
  require_privacy(request, token);
  if (is_same_token(token, settings_.token)) return;
  if (!authenticated_host(request, settings_).empty()) {
    if (is_open_to_a_host(request)) return;
    throw Refusal(403, "a host's token serves only its agent and its prolog; send another");
  }
  if (!is_same_token(token, settings_.read_token)) {
    throw Refusal(401, "the token is missing or wrong; send the one in the hub's --token-file{}",
                  reads && !settings_.read_token.empty() ? " or --read-token-file" : "");
  }
  if (!reads)
    throw Refusal(403, "this token may only read; send the one in the hub's --token-file");
}

// A request with no token is refused as well, so that a browser is never asked to send one.
void AccessControl::require_privacy(const HttpRequest& request, const std::string& token) const {
  using enum HubSettings::PlainTokens;
  if (request.is_encrypted || is_local(request) || settings_.plain_tokens == all) return;
  if (settings_.plain_tokens == read && request.method == "GET" &&
      (token.empty() || is_same_token(token, settings_.read_token))) {
    return;
  }
  throw Refusal(403,
                "this hub takes {} over plain HTTP from another host; ask with graylink's own "
                "commands, give the hub --web.tls-cert-file, or see its --web.plain-tokens",
                settings_.plain_tokens == read ? "only the read token" : "no token");
}

void AccessControl::limit_rate(const std::string& client) {
  if (rate_limits_.size() == kMaxClients) rate_limits_.clear();
  const double rate = settings_.requests_per_second;
  if (!rate_limits_[client].spend(clock_.uptime(), rate, rate * kBurstSeconds)) {
    throw Refusal(429,
                  "{} sends more than {} requests a second; put more in each batch, or raise the "
                  "hub's --limit.requests",
                  client, rate);
  }
}

}  // namespace graylink::service
