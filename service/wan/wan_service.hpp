#pragma once

#include <functional>
#include <memory>
#include <string>

#include "service/http/http.hpp"
#include "service/store/store.hpp"

namespace graylink::wan {

struct Sites;

constexpr std::string_view kRoutes = "/api/v1/wan/";
constexpr std::string_view kBatchesPath = "/api/v1/wan/batches";

// Reads a sites file, and checks what a hub would do with it. Null for the path "".
std::shared_ptr<const Sites> read_hub_sites(const std::string& path);

// The hub's part: it takes agents' batches, polls the switches, tells the core how each circuit
// fares, keeps the budget, and answers questions.
class WanService {
 public:
  struct Hooks {
    std::function<void(std::string observation_lines)> observe;
    std::function<void(bool is_stored)> note_write;
    std::function<double()> expired_until;  // by the hub's uptime, as a time of the calendar
  };

  // Throws StorageDown if the store cannot be used just now.
  WanService(const Sites& sites, const service::StoreSettings& store, Hooks hooks);
  ~WanService();

  // For a path under kRoutes. It does not wait. `host` is the only one that the request may speak
  // for, or empty.
  void handle(service::HttpRequest request, const std::string& host,
              const service::HttpServer::Reply& reply);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace graylink::wan
