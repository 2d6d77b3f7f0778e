#pragma once

#include <algorithm>
#include <map>
#include <mutex>
#include <string>
#include <utility>

#include "core/util/error.hpp"
#include "service/export/views.hpp"
#include "service/http/http.hpp"

namespace graylink::service {

// A request that the hub will not serve. The message says why, and the remedy.
class Refusal : public Error {
 public:
  template <class... Args>
  Refusal(unsigned code, fmt::format_string<Args...> format, Args&&... args)
      : Error(format, std::forward<Args>(args)...), status(code) {}

  unsigned status;
};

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

// A token bucket. It starts full.
class Allowance {
 public:
  [[nodiscard]] bool spend(double now, double per_second, double most) {
    spent_ = std::max(0.0, spent_ - (now - std::exchange(last_, now)) * per_second);
    if (spent_ + 1 > most) return false;
    ++spent_;
    return true;
  }

 private:
  double spent_ = 0;
  double last_ = 0;
};

inline HttpResponse json_response(std::string json) {
  return {200, std::move(json) + "\n", "application/json"};
}

}  // namespace graylink::service
