// A hub's life from start to stop.
#include "service/hub/serve.hpp"

#include <atomic>
#include <unordered_map>
#include <utility>

#include "base/log.hpp"
#include "base/sleep.hpp"
#include "core/util/text.hpp"
#include "service/http/access.hpp"
#include "service/http/daemon.hpp"
#include "service/http/prometheus_client.hpp"
#include "service/hub/access_control.hpp"
#include "service/hub/hub.hpp"

namespace graylink::service {

using namespace std::chrono_literals;

void check_settings(const HubSettings& settings) {
  if (settings.token.empty() && !settings.read_token.empty()) {
    throw Error("a token for reading guards nothing while anyone may write; add --token-file");
  }
  if (!settings.token.empty() && settings.token == settings.read_token) {
    throw Error("the token for reading is the agents' token; give --read-token-file another");
  }
  if (!host_named_by(settings.token).empty()) {
    throw Error("--token-file holds one host's token; give the hub the one that it was made from");
  }
  if (settings.plain_tokens == HubSettings::PlainTokens::read && settings.read_token.empty()) {
    throw Error("--web.plain-tokens read needs a token for reading; add --read-token-file");
  }
  if (settings.token.empty() && !HttpServer::is_loopback(settings.address.host)) {
    throw Error(
        "listening on {} is beyond loopback and needs a token; write one with `openssl rand -hex "
        "16` and give the file to --token-file",
        settings.address.text());
  }
  check_tls(settings.tls);
  if (!settings.act.kubernetes_token_file.empty()) read_token(settings.act.kubernetes_token_file);
  check_tls({.authority = settings.act.kubernetes_authority});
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
  const HttpServer server({settings.address, settings.tls, AccessControl(settings, counts),
                           lookup_among({settings.token, settings.read_token}, settings.token)},
                          handle);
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
