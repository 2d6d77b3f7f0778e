#pragma once

#include <charconv>
#include <optional>
#include <string>
#include <string_view>

namespace graylink::service {

// Text with each %XX replaced by its byte; nothing if an escape is malformed.
inline std::optional<std::string> percent_decoded(std::string_view text) {
  std::string out;
  for (size_t at = 0; at < text.size(); ++at) {
    auto byte = static_cast<unsigned char>(text[at]);
    if (byte == '%') {
      if (text.size() - at < 3) return std::nullopt;
      const char* digits = &text[at + 1];
      if (std::from_chars(digits, digits + 2, byte, 16).ptr != digits + 2) return std::nullopt;
      at += 2;
    }
    out += static_cast<char>(byte);
  }
  return out;
}

}  // namespace graylink::service
