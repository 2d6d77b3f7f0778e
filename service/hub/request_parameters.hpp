#pragma once

#include <charconv>
#include <cmath>

#include "core/util/text.hpp"
#include "service/http/refusal.hpp"
#include "service/hub/clock.hpp"

// A request's parameters. Each function throws Refusal for a bad one.
namespace graylink::service {

inline std::optional<double> number_in(const HttpRequest& request, std::string_view name) {
  const std::optional<std::string> text = request.parameter(name);
  if (!text) return std::nullopt;
  double value = 0;
  const char* end = text->data() + text->size();
  const auto result = std::from_chars(text->data(), end, value);
  if (result.ec != std::errc() || result.ptr != end || !(std::abs(value) < 1e12)) {
    throw Refusal(400, "`{}` cannot be {}; give a number of seconds", name, quote(*text));
  }
  return value;
}

// Unix seconds, or if negative, seconds before now.
inline std::optional<double> time_in(const HttpRequest& request, std::string_view name) {
  const std::optional<double> t = number_in(request, name);
  return t && *t < 0 ? HubClock::unix_seconds() + *t : t;
}

inline std::string required(const HttpRequest& request, std::string_view name) {
  std::string value = request.parameter(name).value_or("");
  if (value.empty()) throw Refusal(400, "`{0}` is missing; add ?{0}=NAME", name);
  return value;
}

}  // namespace graylink::service
