#include "service/access.hpp"

#include <algorithm>

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <openssl/crypto.h>

#include "base/environment.hpp"
#include "base/input_file.hpp"
#include "core/error.hpp"
#include "core/line_reader.hpp"
#include "core/text.hpp"

namespace graylink::service {

std::string clean_token(std::string_view text, std::string_view source) {
  std::string token(text);
  absl::StripAsciiWhitespace(&token);
  if (printable(token) != token || token.size() > 1024) {
    throw Error("{} is too long or holds a control character; use up to 1,024 letters and digits",
                source);
  }
  return token;
}

std::string read_token(const std::string& path) {
  if (path.empty()) return clean_token(environment("GRAYLINK_TOKEN"), "GRAYLINK_TOKEN");
  InputFile file(path);
  LineReader lines(file, path);
  std::string token;
  while (const auto line = lines.next()) {
    if (line->empty()) continue;
    if (!token.empty()) {
      throw Error("{}:{}: there is a second line; put only the token in this file", path,
                  lines.line_number());
    }
    token = clean_token(*line, path);
  }
  if (token.empty()) {
    throw Error("{}: it holds no token; write one, as with: openssl rand -hex 16", path);
  }
  return token;
}

bool bears(const HttpRequest& request, std::string_view token) {
  const std::string_view header = request.header("Authorization");
  const std::string_view scheme = header.substr(0, header.find(' '));
  std::string given(header.substr(scheme.size()));
  absl::StripAsciiWhitespace(&given);
  if (equal_ignoring_case(scheme, "Basic")) {
    std::string pair;
    if (!absl::Base64Unescape(given, &pair) || pair.find(':') == std::string::npos) return false;
    given = pair.substr(pair.find(':') + 1);
  } else if (!equal_ignoring_case(scheme, "Bearer")) {
    return false;
  }
  // It takes as long for a near miss as for a wild guess.
  return !token.empty() && given.size() == token.size() &&
         CRYPTO_memcmp(given.data(), token.data(), token.size()) == 0;
}

}  // namespace graylink::service
