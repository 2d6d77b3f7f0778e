#pragma once

#include <functional>
#include <memory>
#include <string>

#include "service/http.hpp"
#include "service/store/store.hpp"

namespace graylink::wan {

struct Sites;

constexpr std::string_view kRoutes = "/api/v1/wan/";

// Reads a sites file, and checks what a hub would do with it. Null for the path "".
std::shared_ptr<const Sites> read_hub_sites(const std::string& path);

// The hub's part: it takes agents' batches, polls the switches, tells the core how each circuit
// fares, keeps the budget, and answers questions.
class Office {
 public:
  using Observer = std::function<void(std::string observation_lines)>;

  // Throws StorageDown if the store cannot be used just now.
  Office(const Sites& sites, const service::StoreSettings& store, Observer observer);
  ~Office();

  // For a path under kRoutes. It does not wait.
  void handle(service::HttpRequest request, const service::HttpServer::Reply& reply);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace graylink::wan
