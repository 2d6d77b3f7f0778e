// Addresses, URLs and fields as text.
#include "core/util/text.hpp"

#include <algorithm>
#include <charconv>

#include <absl/strings/str_split.h>
#include <curl/curl.h>

#include "core/util/error.hpp"
#include "service/http/http.hpp"

namespace graylink::service {
namespace {

using CurlText = std::unique_ptr<char, void (*)(void*)>;

std::optional<uint16_t> port_number(std::string_view text) {
  uint16_t value = 0;
  const char* end = text.data() + text.size();
  const auto result = std::from_chars(end - text.size(), end, value);
  return result.ec == std::errc() && result.ptr == end ? std::optional(value) : std::nullopt;
}

HostPort split_host_port(std::string_view text, std::string_view source, bool to_listen) {
  const size_t colon = text.rfind(':');
  std::string_view host = text.substr(0, colon);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  if (colon == std::string_view::npos || (host.empty() && !to_listen) ||
      (!bracketed && host.find_first_of(":[/") != std::string_view::npos)) {
    throw Error("{} cannot be {}; give HOST:PORT, or [ADDRESS]:PORT for IPv6", source, quote(text));
  }
  const auto port = port_number(text.substr(colon + 1));
  if (!port || (*port == 0 && !to_listen)) {
    throw Error("the port of {} has {}; give a whole number from 1 to 65535", source,
                quote(text.substr(colon + 1)));
  }
  return {std::string(host), *port};
}

}  // namespace

std::string HostPort::text() const {
  return host.find(':') == std::string::npos ? fmt::format("{}:{}", host, port)
                                             : fmt::format("[{}]:{}", host, port);
}

HostPort parse_host_port(std::string_view text, std::string_view source) {
  return split_host_port(text, source, false);
}

HostPort parse_listen_address(std::string_view text, std::string_view source) {
  return split_host_port(text, source, true);
}

std::string Url::target() const {
  return (path.empty() ? "/" : path) + (query.empty() ? "" : "?" + query);
}

std::string Url::origin() const {
  return (tls ? "https://" : "http://") + server.text();
}

// No refusal repeats more than the scheme, the host or the port, as the rest may hold a secret.
Url parse_url(std::string_view text, std::string_view source) {
  std::string whole(text.substr(0, text.find_last_not_of(" \r\n") + 1));
  if (whole.find("://") >= whole.find('?')) whole.insert(0, "http://");
  const std::unique_ptr<CURLU, void (*)(CURLU*)> parsed(curl_url(), curl_url_cleanup);
  if (const CURLUcode code = curl_url_set(parsed.get(), CURLUPART_URL, whole.c_str(),
                                          CURLU_NON_SUPPORT_SCHEME | CURLU_PATH_AS_IS)) {
    throw Error("{} is not a URL: {}; give http://HOST:PORT, with any space written as %20", source,
                curl_url_strerror(code));
  }
  const auto part = [&](CURLUPart which) {
    char* value = nullptr;
    curl_url_get(parsed.get(), which, &value, CURLU_DEFAULT_PORT);
    const CurlText owned(value, curl_free);
    return std::string(owned ? value : "");
  };
  const std::string scheme = part(CURLUPART_SCHEME);
  if (scheme != "http" && scheme != "https") {
    throw Error("{} cannot start with {}; give an http or https URL", source, quote(scheme));
  }
  HostPort server = parse_host_port(part(CURLUPART_HOST) + ":" + part(CURLUPART_PORT), source);
  if (const std::string zone = part(CURLUPART_ZONEID); !zone.empty()) server.host += "%" + zone;
  return {.tls = scheme == "https",
          .server = server,
          .path = part(CURLUPART_PATH),
          .query = part(CURLUPART_QUERY),
          .user = url_unescaped(part(CURLUPART_USER)),
          .password = url_unescaped(part(CURLUPART_PASSWORD))};
}

// To libcurl a length of 0 means a C string, so each of these two gives it one.
std::string url_escaped(std::string_view text) {
  const CurlText escaped(
      curl_easy_escape(nullptr, std::string(text).c_str(), static_cast<int>(text.size())),
      curl_free);
  if (!escaped) throw Error("{} is too long for a URL; shorten it", quote(text));
  return escaped.get();
}

std::string url_unescaped(std::string_view text) {
  int size = 0;
  const CurlText plain(
      curl_easy_unescape(nullptr, std::string(text).c_str(), static_cast<int>(text.size()), &size),
      curl_free);
  if (!plain) throw std::bad_alloc();
  return {plain.get(), static_cast<size_t>(size)};
}

std::string_view header_in(const HttpFields& headers, std::string_view name) {
  for (const auto& [key, value] : headers) {
    if (equal_ignoring_case(key, name)) return value;
  }
  return {};
}

HttpFields parse_query(std::string_view query) {
  HttpFields fields;
  for (const auto part : absl::StrSplit(std::string(query), '&', absl::SkipEmpty())) {
    std::string field(part);
    std::ranges::replace(field, '+', ' ');
    const size_t equals = std::min(field.find('='), field.size());
    fields.emplace_back(url_unescaped(field.substr(0, equals)),
                        url_unescaped(field.substr(std::min(equals + 1, field.size()))));
  }
  return fields;
}

std::optional<std::string> HttpRequest::parameter(std::string_view name) const {
  for (const auto& [key, value] : query) {
    if (key == name) return value;
  }
  return std::nullopt;
}

}  // namespace graylink::service
