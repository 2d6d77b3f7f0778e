#include "service/agent/admin_server.hpp"

#include <atomic>
#include <csignal>
#include <utility>

#include "base/environment.hpp"
#include "base/log.hpp"
#include "core/util/error.hpp"
#include "service/http/access.hpp"
#include "service/http/daemon.hpp"

namespace graylink::service {
namespace {

constexpr std::string_view kReleasePath = "/-/release";
constexpr std::string_view kResumePath = "/-/resume";
constexpr size_t kMaxConnections = 64;

std::atomic<bool> is_released = false;
std::atomic<const EventFd*> signal_wakeup = nullptr;

void on_signal(int number) {
  const int saved = errno;
  is_released = number == SIGUSR1;
  if (const EventFd* wakeup = signal_wakeup) wakeup->ring();
  errno = saved;
}

}  // namespace

AdminServer::AdminServer(const AgentSettings& settings)
    : settings_(settings),
      otlp_(
          "graylink-agent", settings.host, [this] { return collect(); }, otlp_over_http(),
          environment) {
  signal_wakeup = &wakeup_;
  std::signal(SIGUSR1, on_signal);
  std::signal(SIGUSR2, on_signal);
  try {
    server_.emplace(
        HttpServer::Options{.address = settings.address,
                            .tls = settings.tls,
                            .gate = [this](const HttpRequest& it) { return refusal_of(it); },
                            .max_connections = kMaxConnections,
                            .max_held_bytes = size_t{1} << 20},
        [this](const HttpRequest& request, const auto& reply) { handle(request, reply); });
    log::info("listening on {}://{}", settings.tls.key.empty() ? "http" : "https",
              HostPort{settings.address.host, server_->port()}.text());
  } catch (const Error& error) {
    if (settings.needs_address) throw;
    log::warn("serving no metrics: {} with --web.listen-address", error.what());
  }
}

AdminServer::~AdminServer() {
  signal_wakeup = nullptr;
}

AdminServer::ReleaseRequest AdminServer::take_request() {
  const std::scoped_lock lock(mutex_);
  return {is_released, std::exchange(replies_, {})};
}

void AdminServer::show(const AgentView& view) {
  const std::scoped_lock lock(mutex_);
  view_ = view;
  is_ready_ = true;
}

Families AdminServer::collect() const {
  const std::scoped_lock lock(mutex_);
  return agent_metrics(view_);
}

std::optional<HttpResponse> AdminServer::refusal_of(const HttpRequest& request) const {
  if (request.path != kReleasePath && request.path != kResumePath) {
    if (request.method == "GET") return std::nullopt;
    return {{405, "only GET is served here\n"}};
  }
  if (request.method != "POST") return {{405, "only POST is served here\n"}};
  if (!is_local(request) || !request.header("Origin").empty()) {
    return {{403, "only a program on this host may ask that; connect through loopback\n"}};
  }
  if (!settings_.token.empty() && !bears(request, settings_.token)) {
    return {{401, "the token is missing or wrong; send the one in the agent's --token-file\n"}};
  }
  return std::nullopt;
}

void AdminServer::handle(const HttpRequest& request, const HttpServer::Reply& reply) {
  if (request.method == "POST") {
    const std::scoped_lock lock(mutex_);
    is_released = request.path == kReleasePath;
    replies_.push_back(reply);
    wakeup_.ring();
  } else if (request.path == settings_.metrics_path) {
    Families families = collect();
    otlp_.append_metrics(families);
    reply({200, prometheus_text(families), std::string(kPrometheusContentType)});
  } else if (is_health_check(request)) {
    const std::scoped_lock lock(mutex_);
    reply(health_answer(request, is_ready_));
  } else if (request.path == "/") {
    reply({200,
           fmt::format("<!doctype html><title>graylink agent</title><h1>graylink agent</h1>"
                       "<p><a href=\"{}\">Metrics</a>\n",
                       settings_.metrics_path),
           "text/html; charset=utf-8"});
  } else {
    reply({404, fmt::format("there is nothing at this path; see {}\n", settings_.metrics_path)});
  }
}

}  // namespace graylink::service
