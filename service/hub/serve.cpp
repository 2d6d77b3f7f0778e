// Who may ask a hub what, and its life from start to stop.
#include "service/hub/serve.hpp"

#include <atomic>
#include <unordered_map>
#include <utility>

#include "base/log.hpp"
#include "base/sleep.hpp"
#include "core/text.hpp"
#include "service/access.hpp"
#include "service/daemon.hpp"
#include "service/hub/hub.hpp"
#include "service/prometheus_client.hpp"

namespace graylink::service {
namespace {

using namespace std::chrono_literals;

constexpr size_t kMaxClients = 200'000;
constexpr double kBurstSeconds = 5;

// Runs on the server's thread alone.
class Gate {
 public:
  Gate(const HubSettings& settings, Counts& counts) : settings_(settings), counts_(counts) {}

  std::optional<HttpResponse> operator()(const HttpRequest& request) {
    try {
      if (is_health_check(request)) return std::nullopt;
      authorise(request);
      if (request.path != kSyncPath) pace(request.peer);
    } catch (const Refusal& refusal) {
      return counts_.refuse(refusal);
    }
    return std::nullopt;
  }

 private:
  void authorise(const HttpRequest& request) const {
    const bool reads = request.method == "GET";
    // Otherwise any site that an operator visits could post to a hub on their loopback.
    if (!reads && !request.header("Origin").empty()) {
      throw Refusal(403, "a web page may not change the hub; send this without an Origin header");
    }
    const bool is_open = Site::is_public(request.target) ||
                         (request.path == settings_.metrics_path && is_local(request));
    if (settings_.token.empty() || bears(request, settings_.token) || (reads && is_open)) return;
    if (!bears(request, settings_.read_token)) {
      throw Refusal(401, "the token is missing or wrong; send the one in the hub's --token-file{}",
                    reads && !settings_.read_token.empty() ? " or --read-token-file" : "");
    }
    if (!reads)
      throw Refusal(403, "this token may only read; send the one in the hub's --token-file");
  }

  void pace(const std::string& client) {
    if (allowances_.size() == kMaxClients) allowances_.clear();
    const double rate = settings_.requests_per_second;
    if (!allowances_[client].spend(clock_.uptime(), rate, rate * kBurstSeconds)) {
      throw Refusal(429,
                    "{} sends more than {} requests a second; put more in each batch, or raise the "
                    "hub's --limit.requests",
                    client, rate);
    }
  }

  const HubSettings& settings_;
  Counts& counts_;
  HubClock clock_{0};
  std::unordered_map<std::string, Allowance> allowances_;
};

}  // namespace

void check_settings(const HubSettings& settings) {
  if (settings.token.empty() && !settings.read_token.empty()) {
    throw Error("a token for reading guards nothing while anyone may write; add --token-file");
  }
  if (!settings.token.empty() && settings.token == settings.read_token) {
    throw Error("the token for reading is the agents' token; give --read-token-file another");
  }
  if (settings.token.empty() && !HttpServer::is_loopback(settings.address.host)) {
    throw Error(
        "listening on {} is beyond loopback and needs a token; write one with `openssl rand -hex "
        "16` and give the file to --token-file",
        settings.address.text());
  }
  check_tls(settings.tls);
  if (settings.store.place.find("://") != std::string::npos)
    parse_url(settings.store.place, "--db");
  if (!settings.switches.empty())
    const counters::SwitchPoller readable(settings.switches, connect_prometheus);
}

void serve_hub(const HubSettings& settings, const std::stop_token& stop) {
  Counts counts;
  std::unique_ptr<counters::SwitchPoller> switches;
  if (!settings.switches.empty())
    switches = std::make_unique<counters::SwitchPoller>(settings.switches, connect_prometheus);

  std::unique_ptr<Hub> hub;
  std::atomic<Hub*> running = nullptr;
  bool warned = false;
  const auto start = [&] {
    try {
      hub = std::make_unique<Hub>(settings, counts, switches.get());
      running = hub.get();
    } catch (const StorageDown& error) {
      if (!std::exchange(warned, true)) log::warn("waiting for the store: {}", error.what());
    }
  };
  start();

  const auto handle = [&](HttpRequest request, const HttpServer::Reply& reply) {
    Hub* const ready = running;
    try {
      if (is_health_check(request)) {
        reply(health_answer(request, ready != nullptr));
      } else if (ready == nullptr) {
        throw Refusal(503, "the hub is waiting for its store; read its log");
      } else {
        ready->handle(std::move(request), reply);
      }
    } catch (const std::runtime_error& error) {
      reply(counts.refuse(error));
    }
  };
  const HttpServer server({settings.address, settings.tls, Gate(settings, counts)}, handle);
  log::info("listening on {}://{}", settings.tls.key.empty() ? "http" : "https",
            HostPort{settings.address.host, server.port()}.text());
  notify_systemd("READY=1");
  while (!stop.stop_requested()) {
    sleep_for(1s, stop);
    if (!hub && !stop.stop_requested()) start();
  }
  notify_systemd("STOPPING=1");
}

}  // namespace graylink::service
