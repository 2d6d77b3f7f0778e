#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "service/export/views.hpp"

namespace graylink::service {

struct PageAnswer {
  unsigned status = 200;
  std::vector<std::pair<std::string, std::string>> headers;  // Content-Type among them
  std::string body;
};

// The hub's web page, independent of the HTTP server. Thread-safe.
class Site {
 public:
  explicit Site(LinkHistory history);
  ~Site();

  // Takes every view that the hub publishes, in order.
  void update(std::shared_ptr<const HubView> view);

  // Answers a GET of a path and its query, as they came; nothing if the path is not the page's.
  std::optional<PageAnswer> answer(std::string_view target) const;

  // Whether this is one of the page's static files. They hold no data and must be served without a
  // token, since the page itself prompts for it. All other paths need the read-only token.
  static bool is_public(std::string_view target);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

// The same page as one self-contained file. `source` says where the verdict came from.
std::string page_file(const Verdict& verdict, std::string_view source, double now);

}  // namespace graylink::service
