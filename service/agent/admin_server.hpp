#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "base/poll.hpp"
#include "service/agent/settings.hpp"
#include "service/export/otlp.hpp"

namespace graylink::service {

// An agent's face to its own host: its metrics, and the requests to release and to resume, which
// come by HTTP or as SIGUSR1 and SIGUSR2. There may be one at a time.
class AdminServer {
 public:
  struct Wish {
    bool released = false;
    std::vector<HttpServer::Reply> replies;  // to call once it is so
  };

  explicit AdminServer(const AgentSettings& settings);
  ~AdminServer();

  // It rings when there is a new wish.
  const Doorbell& doorbell() const { return doorbell_; }
  Wish take_wish();

  void show(const AgentView& view);

 private:
  std::optional<HttpResponse> refusal_of(const HttpRequest& request) const;
  void handle(const HttpRequest& request, const HttpServer::Reply& reply);
  Families collect() const;

  const AgentSettings& settings_;
  Doorbell doorbell_;
  mutable std::mutex mutex_;  // guards the next three
  AgentView view_;
  bool is_ready_ = false;
  std::vector<HttpServer::Reply> replies_;
  OtlpExporter otlp_;
  std::optional<HttpServer> server_;
};

}  // namespace graylink::service
