#include "service/http/access.hpp"

#include <algorithm>
#include <array>

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <openssl/crypto.h>
#include <openssl/hmac.h>

#include "base/environment.hpp"
#include "base/input_file.hpp"
#include "core/util/error.hpp"
#include "core/util/line_reader.hpp"
#include "core/util/text.hpp"

namespace graylink::service {

namespace {

constexpr std::string_view kHostPrefix = "host/";  // then NAME/SIGNATURE
constexpr size_t kSignatureBytes = 16;

std::string hmac(std::string_view key, const std::string& message) {
  std::array<unsigned char, 32> digest{};
  if (HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()),
           reinterpret_cast<const unsigned char*>(message.data()), message.size(), digest.data(),
           nullptr) == nullptr) {
    throw Error("OpenSSL has no HMAC-SHA256; check its configuration");
  }
  return {digest.begin(), digest.end()};
}

std::string signature(std::string_view key, const std::string& message) {
  return absl::BytesToHexString(hmac(key, message).substr(0, kSignatureBytes));
}

}  // namespace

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

std::string token_of(const HttpRequest& request) {
  const std::string_view header = request.header("Authorization");
  const std::string_view scheme = header.substr(0, header.find(' '));
  std::string given(header.substr(scheme.size()));
  absl::StripAsciiWhitespace(&given);
  if (equal_ignoring_case(scheme, "Bearer")) return given;
  std::string pair;
  const bool is_basic = equal_ignoring_case(scheme, "Basic") &&
                        absl::Base64Unescape(given, &pair) && pair.find(':') != std::string::npos;
  return is_basic ? pair.substr(pair.find(':') + 1) : "";
}

bool is_same_token(std::string_view given, std::string_view token) {
  return !token.empty() && given.size() == token.size() &&
         CRYPTO_memcmp(given.data(), token.data(), token.size()) == 0;
}

std::string host_token(std::string_view hub_token, std::string_view host) {
  const std::string subject = fmt::format("{}{}/", kHostPrefix, host);
  return subject + signature(hub_token, subject);
}

std::string host_named_by(std::string_view token) {
  if (!token.starts_with(kHostPrefix)) return "";
  token.remove_prefix(kHostPrefix.size());
  const size_t slash = token.rfind('/');
  const bool is_signed =
      slash != std::string_view::npos && token.size() - slash - 1 == 2 * kSignatureBytes;
  return std::string(is_signed ? token.substr(0, slash) : "");
}

std::string tls_identity(std::string_view token) {
  const std::string host = host_named_by(token);
  return host.empty() ? signature(token, "graylink TLS identity") : std::string(kHostPrefix) + host;
}

std::string tls_key(std::string_view token) {
  return hmac(token, "graylink TLS key");
}

TokenLookup lookup_among(std::vector<std::string> tokens, std::string hub_token) {
  std::erase(tokens, "");
  if (tokens.empty()) return {};
  return [tokens = std::move(tokens), hub_token = std::move(hub_token)](std::string_view identity) {
    for (const std::string& token : tokens) {
      if (identity == tls_identity(token)) return token;
    }
    const bool is_a_hosts = !hub_token.empty() && identity.starts_with(kHostPrefix);
    return is_a_hosts ? host_token(hub_token, identity.substr(kHostPrefix.size())) : "";
  };
}

}  // namespace graylink::service
