#pragma once

#include <map>
#include <mutex>
#include <string>

#include "service/export/views.hpp"
#include "service/http/refusal.hpp"

namespace graylink::service {

// The hub's counts of its own work, for any thread.
class Counts {
 public:
  void change(const auto& how) {
    const std::scoped_lock lock(mutex_);
    how(counts_);
  }

  HubCounts read() const {
    const std::scoped_lock lock(mutex_);
    return counts_;
  }

  // Counts a refusal and words it. Any other failure is taken to be the request's fault.
  HttpResponse refuse(const std::exception& error) {
    static const std::map<unsigned, std::string> kReasons{
        {400, "bad_request"}, {401, "unauthorized"}, {403, "forbidden"},
        {404, "not_found"},   {405, "bad_method"},   {409, "conflict"},
        {413, "too_large"},   {429, "over_limit"},   {503, "unavailable"}};
    const auto* refusal = dynamic_cast<const Refusal*>(&error);
    HttpResponse response{refusal != nullptr ? refusal->status : 400,
                          std::string(error.what()) + "\n"};
    if (response.status == 401) response.headers.emplace_back("WWW-Authenticate", "Bearer");
    if (response.status == 429 || response.status == 503) {
      response.headers.emplace_back("Retry-After", "1");
    }
    change([&](HubCounts& counts) { ++counts.refused[kReasons.at(response.status)]; });
    return response;
  }

 private:
  mutable std::mutex mutex_;
  HubCounts counts_;
};

}  // namespace graylink::service
