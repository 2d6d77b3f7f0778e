#include "service/http/body.hpp"

#include "core/util/text.hpp"
#include "service/http/gzip.hpp"
#include "service/http/refusal.hpp"

namespace graylink::service {
namespace {

constexpr size_t kMaxTextBytes = size_t{64} << 20;
constexpr size_t kMaxValues = 10'000'000;

}  // namespace

std::string text_of_body(std::string_view body) {
  if (!is_gzip(body)) return std::string(body);
  if (std::optional<std::string> text = gunzip(body, kMaxTextBytes)) return std::move(*text);
  throw Refusal(413, "the body gunzips to more than {} MiB; send less at a time",
                kMaxTextBytes >> 20);
}

// What is in a string does not count, or a user could have a batch refused by a file's name.
void BodyBudget::spend(std::string_view json) {
  bool is_quoted = false;
  bool is_escaped = false;
  for (const char c : json) {
    if (is_quoted) {
      is_quoted = is_escaped || c != '"';
      is_escaped = !is_escaped && c == '\\';
    } else if (c == '"') {
      is_quoted = true;
    } else if (c == ',' || c == '[' || c == '{') {
      objects_ += c == '{' ? 1 : 0;
      if (++values_ <= kMaxValues) continue;
      throw Refusal(413, "the body has more than {} values; send fewer at a time",
                    format_count(kMaxValues));
    }
  }
}

}  // namespace graylink::service
