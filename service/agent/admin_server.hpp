#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "base/poll.hpp"
#include "service/agent/settings.hpp"
#include "service/export/otlp.hpp"

namespace graylink::service {

// Serves an agent's metrics, and takes the requests to release and to resume, which
// come by HTTP or as SIGUSR1 and SIGUSR2. There may be one at a time.
class AdminServer {
 public:
  struct ReleaseRequest {
    bool released = false;
    std::vector<HttpServer::Reply> replies;  // to call once it has been carried out
  };

  explicit AdminServer(const AgentSettings& settings);
  ~AdminServer();

  // It rings when there is a new request.
  const EventFd& wakeup() const { return wakeup_; }
  ReleaseRequest take_request();

  void show(const AgentView& view);

 private:
  std::optional<HttpResponse> refusal_of(const HttpRequest& request) const;
  void handle(const HttpRequest& request, const HttpServer::Reply& reply);
  Families collect() const;

  const AgentSettings& settings_;
  EventFd wakeup_;
  mutable std::mutex mutex_;  // guards the next three
  AgentView view_;
  bool is_ready_ = false;
  std::vector<HttpServer::Reply> replies_;
  OtlpExporter otlp_;
  std::optional<HttpServer> server_;
};

}  // namespace graylink::service
