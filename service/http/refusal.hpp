#pragma once

#include <algorithm>
#include <string>
#include <utility>

#include "core/util/error.hpp"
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

// A token bucket. It starts full.
class TokenBucket {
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
