#pragma once

#include <memory>

#include "base/worker.hpp"
#include "service/export/metrics.hpp"
#include "service/export/otlp.hpp"
#include "service/hub/engine.hpp"
#include "service/page/site.hpp"

namespace graylink::service {

constexpr std::string_view kPrologPath = "/api/v1/prolog";
constexpr std::string_view kSilencesPath = "/api/v1/silences";

// A hub whose store is open: its parts, and the routes that reach them.
class Hub {
 public:
  // Throws StorageDown if the store cannot be read just now.
  Hub(const HubSettings& settings, Counts& counts, counters::SwitchPoller* switches);

  // Runs on the server's thread, so whatever takes time goes to a worker. Throws Refusal.
  void handle(HttpRequest request, const HttpServer::Reply& reply);

 private:
  using Answer = std::function<HttpResponse()>;

  void get(const HttpRequest& request, const HttpServer::Reply& reply);
  void sync(const HttpRequest& request, const HttpServer::Reply& reply);
  void post_observations(HttpRequest request, const HttpServer::Reply& reply);
  void get_verdict(const HttpRequest& request, const HttpServer::Reply& reply);
  void get_history(const HttpRequest& request, const HttpServer::Reply& reply);
  void get_page(const HttpRequest& request, const HttpServer::Reply& reply);
  void add_silence(const HttpRequest& request, const HttpServer::Reply& reply);
  void remove_silence(const HttpRequest& request, const HttpServer::Reply& reply);
  void free_drain(const HttpRequest& request, const HttpServer::Reply& reply);
  // Answers a change once it is known whether it was stored.
  std::function<void(bool)> confirming(const HttpServer::Reply& reply);
  HttpResponse prolog(const HttpRequest& request) const;

  // Answers from a worker, or from the one that reads the store, which may be slow.
  void defer(Worker& worker, const HttpRequest& request, const HttpServer::Reply& reply,
             Answer answer);
  void from_view(const HttpRequest& request, const HttpServer::Reply& reply,
                 std::function<HttpResponse(const std::shared_ptr<const HubView>&)> answer);

  const HubSettings& settings_;
  Counts& counts_;
  std::unique_ptr<Store> store_;
  std::unique_ptr<Store> reader_;
  Saved saved_;  // until the engine has it
  HubClock clock_;
  Fleet fleet_;
  Drains drains_;
  RepairLoop repairs_;
  DriverCensus drivers_;
  Writer writer_;
  std::unique_ptr<Webhook> webhook_;
  std::unique_ptr<Webhook> alertmanager_;
  HubMetrics metrics_;
  Site site_;
  OtlpExporter otlp_;
  std::pair<std::shared_ptr<const HubView>, std::string> last_verdict_;  // the view worker's
  Worker view_worker_;
  Worker export_worker_;
  Worker store_worker_;
  Worker history_worker_;
  Engine engine_;
  std::optional<wan::WanService> wan_;
};

}  // namespace graylink::service
