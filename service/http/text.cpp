// Addresses, URLs and fields as text.
#include "core/util/text.hpp"

#include <algorithm>
#include <charconv>

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

#include "core/util/error.hpp"
#include "service/http/http.hpp"

namespace graylink::service {
namespace {

template <class T>
std::optional<T> whole_number(std::string_view text, int base = 10) {
  T value = 0;
  const char* end = text.data() + text.size();
  const auto result = std::from_chars(end - text.size(), end, value, base);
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
  const auto port = whole_number<uint16_t>(text.substr(colon + 1));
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
  text = text.substr(0, std::min(text.find('#'), text.find_last_not_of(" \r\n") + 1));
  if (text.empty() || !std::ranges::all_of(text, absl::ascii_isgraph)) {
    throw Error("{} is not a URL; give http://HOST:PORT, with any space written as %20", source);
  }
  Url url;
  if (const size_t end = text.find("://"); end != std::string_view::npos && end < text.find('?')) {
    const std::string_view scheme = text.substr(0, end);
    url.tls = equal_ignoring_case(scheme, "https");
    if (!url.tls && !equal_ignoring_case(scheme, "http")) {
      throw Error("{} cannot start with {}; give an http or https URL", source, quote(scheme));
    }
    text.remove_prefix(end + 3);
  }
  if (const size_t mark = text.find('?'); mark != std::string_view::npos) {
    url.query = text.substr(mark + 1);
    text = text.substr(0, mark);
  }
  if (const size_t slash = text.find('/'); slash != std::string_view::npos) {
    url.path = text.substr(slash);
    text = text.substr(0, slash);
  }
  if (const size_t at = text.rfind('@'); at != std::string_view::npos) {
    const size_t colon = std::min(text.find(':'), at);
    url.user = url_unescaped(text.substr(0, colon));
    if (colon < at) url.password = url_unescaped(text.substr(colon + 1, at - colon - 1));
    text.remove_prefix(at + 1);
  }
  const bool has_port = text.find(':') != std::string_view::npos && !text.ends_with(']');
  url.server = parse_host_port(
      has_port ? std::string(text) : fmt::format("{}:{}", text, url.tls ? 443 : 80), source);
  return url;
}

std::string url_escaped(std::string_view text) {
  std::string escaped;
  for (const unsigned char c : text) {
    const bool plain = absl::ascii_isalnum(c) || c == '-' || c == '.' || c == '_' || c == '~';
    escaped += plain ? std::string(1, static_cast<char>(c)) : fmt::format("%{:02X}", c);
  }
  return escaped;
}

std::string url_unescaped(std::string_view text) {
  std::string plain;
  for (size_t i = 0; i < text.size(); ++i) {
    const auto byte = text[i] == '%' && i + 2 < text.size()
                          ? whole_number<uint8_t>(text.substr(i + 1, 2), 16)
                          : std::nullopt;
    plain += byte ? static_cast<char>(*byte) : text[i];
    if (byte) i += 2;
  }
  return plain;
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
