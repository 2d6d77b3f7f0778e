#include "service/export/otlp_settings.hpp"

#include <algorithm>
#include <functional>
#include <map>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include "base/log.hpp"
#include "core/util/error.hpp"
#include "core/util/text.hpp"
#include "service/export/families.hpp"
#include "service/http/http.hpp"

namespace graylink::service {
namespace {

using std::chrono::milliseconds;

constexpr int64_t kMaxNumber = INT32_MAX;

std::string trimmed(std::string text) {
  absl::StripAsciiWhitespace(&text);
  return text;
}

// Nothing if an escape is malformed.
std::optional<std::string> percent_decoded(const std::string& text) {
  std::string plain = url_unescaped(text);
  const size_t escapes = std::ranges::count(text, '%');
  if (plain.size() + 2 * escapes != text.size()) return std::nullopt;
  return plain;
}

struct Variable {
  std::string name;
  std::string value;

  std::string word() const { return absl::AsciiStrToLower(value); }

  // Each of these is nothing if the variable is unset, or with a warning if it is bad.
  std::optional<int64_t> number(int64_t least = 1) const {
    int64_t given = 0;
    if (absl::SimpleAtoi(value, &given) && given >= least) return std::min(given, kMaxNumber);
    return ignored(fmt::format("a whole number from {}", least));
  }

  std::optional<milliseconds> timeout() const {
    const std::optional<int64_t> given = number(0);
    if (!given) return std::nullopt;
    return milliseconds(*given == 0 ? kMaxNumber : *given);  // zero means no limit
  }

  std::optional<std::string> one_of(const std::vector<std::string>& words) const {
    if (std::ranges::count(words, word()) > 0) return word();
    return ignored("one of " + list_some(words, words.size()));
  }

  std::nullopt_t ignored(std::string_view wanted) const {
    if (!value.empty()) log::warn("{}: ignoring {}, which is not {}", name, quote(value), wanted);
    return std::nullopt;
  }

  // "key=value,key=value", percent-encoded. It may hold secrets, so no message quotes it.
  Pairs pairs() const {
    Pairs all;
    const std::vector<std::string> items = absl::StrSplit(value, ',', absl::SkipWhitespace());
    for (const std::string& item : items) {
      const size_t equals = std::min(item.find('='), item.size());
      const auto key = percent_decoded(trimmed(item.substr(0, equals)));
      const auto text =
          equals < item.size() ? percent_decoded(trimmed(item.substr(equals + 1))) : std::nullopt;
      if (!key || key->empty() || !text) {
        throw Error(
            "{}: item {} is not key=value; separate items with commas, and write a comma "
            "or a percent sign in a value as %2C or %25",
            name, all.size() + 1);
      }
      all.emplace_back(*key, *text);
    }
    return all;
  }
};

class Variables {
 public:
  explicit Variables(const EnvironmentLookup& environment) : environment_(&environment) {}

  Variable operator[](const std::string& name) const {
    return {name, trimmed((*environment_)(name.c_str()))};
  }

  // An option of the exporter: the signal's own if `read` makes something of it, or else the one
  // for all signals.
  auto option(std::string_view signal, std::string_view name, const auto& read) const {
    auto own = read((*this)[fmt::format("OTEL_EXPORTER_OTLP_{}_{}", signal, name)]);
    if (!own) own = read((*this)[fmt::format("OTEL_EXPORTER_OTLP_{}", name)]);
    return own;
  }

  Variable option(std::string_view signal, std::string_view name) const {
    const auto if_set = [](const Variable& it) {
      return it.value.empty() ? std::nullopt : std::optional(it);
    };
    return option(signal, name, if_set).value_or(Variable());
  }

 private:
  const EnvironmentLookup* environment_;
};

// A list that names only exporters which nobody has is ignored.
bool is_wanted(const Variable& exporters) {
  const std::vector<std::string> names =
      absl::StrSplit(exporters.value, absl::ByAnyChar(", "), absl::SkipEmpty());
  bool names_another = false;
  for (const std::string& name : names) {
    const auto known = Variable{exporters.name, name}.one_of(
        {"otlp", "none", "prometheus", "console", "logging", "otlp/stdout"});
    if (known == "otlp") return true;
    names_another = names_another || known;
  }
  return !names_another;
}

// It may hold a password, so no message quotes it.
std::string url_of(const Variable& endpoint, std::string_view path) {
  const std::string lower = endpoint.word();
  const size_t host = lower.starts_with("http://") ? 7 : 8;
  if (host == 8 && !lower.starts_with("https://")) {
    throw Error("{}: this is not an HTTP URL; write it as http://HOST:4318", endpoint.name);
  }
  std::string url = lower.substr(0, host) + endpoint.value.substr(host);
  const size_t query = std::min(url.find_first_of("?#"), url.size());
  const std::string rest = url.substr(query);
  url.resize(query);
  if (url.find('/', host) == std::string::npos) url += '/';
  const size_t last = url.find('/', host) - 1;
  if (url[last] == ':') url.erase(last, 1);  // an empty port is the scheme's own
  if (endpoint.name == "OTEL_EXPORTER_OTLP_ENDPOINT") {
    url.append(url.ends_with('/') ? "" : "/").append(path);
  }
  url += rest;
  parse_url(url, endpoint.name);
  return url;
}

std::optional<OtlpEncoding> encoding_of(const Variable& protocol) {
  if (protocol.word() == "grpc") {
    throw Error(
        "{}: graylink does not offer grpc; use http/protobuf or http/json with the "
        "collector's HTTP port, usually 4318, or set OTEL_SDK_DISABLED=true",
        protocol.name);
  }
  const std::optional<std::string> word = protocol.one_of({"http/protobuf", "http/json"});
  if (!word) return std::nullopt;
  return word == "http/json" ? OtlpEncoding::json : OtlpEncoding::protobuf;
}

Pairs headers_of(const Variable& variable) {
  Pairs headers = variable.pairs();
  const auto is_token = [](char c) {
    return absl::ascii_isalnum(c) ||
           std::string_view("!#$%&'*+-.^_`|~").find(c) != std::string::npos;
  };
  for (const auto& [name, value] : headers) {
    if (!std::ranges::all_of(name, is_token) || std::ranges::any_of(value, absl::ascii_iscntrl)) {
      throw Error("{}: a header has a character that HTTP does not allow; remove it",
                  variable.name);
    }
  }
  return headers;
}

std::optional<OtlpTarget> target_of(const Variables& variables, std::string_view signal,
                                    std::string_view path) {
  const Variable endpoint = variables.option(signal, "ENDPOINT");
  if (endpoint.value.empty() || !is_wanted(variables[fmt::format("OTEL_{}_EXPORTER", signal)])) {
    return std::nullopt;
  }
  // Field by field: if one throws in a nested aggregate's braces, GCC 12 frees the others twice.
  OtlpTarget target;
  target.encoding =
      variables.option(signal, "PROTOCOL", encoding_of).value_or(OtlpEncoding::protobuf);
  OtlpRequest& request = target.request;
  request.url = url_of(endpoint, path);
  request.headers = headers_of(variables.option(signal, "HEADERS"));
  request.timeout = variables.option(signal, "TIMEOUT", std::mem_fn(&Variable::timeout))
                        .value_or(milliseconds(10'000));
  request.certificate_file = variables.option(signal, "CERTIFICATE").value;
  request.client_certificate_file = variables.option(signal, "CLIENT_CERTIFICATE").value;
  request.client_key_file = variables.option(signal, "CLIENT_KEY").value;
  const auto compression_of = [](const Variable& it) { return it.one_of({"gzip", "none"}); };
  target.gzip = variables.option(signal, "COMPRESSION", compression_of) == "gzip";
  Pairs& headers = request.headers;
  // Only the exporter knows what its body is.
  std::erase_if(headers, [](const auto& header) {
    return absl::AsciiStrToLower(header.first).starts_with("content-");
  });
  headers.emplace_back("Content-Type", target.encoding == OtlpEncoding::json
                                           ? "application/json"
                                           : "application/x-protobuf");
  if (header_in(headers, "User-Agent").empty()) {
    headers.emplace_back("User-Agent", fmt::format("graylink/{} (C++)", version()));
  }
  if (target.gzip) headers.emplace_back("Content-Encoding", "gzip");
  return target;
}

Pairs resource_of(const Variables& variables, const std::string& service, const std::string& host) {
  std::map<std::string, std::string> resource{{"service.name", service},
                                              {"service.version", std::string(version())},
                                              {"service.instance.id", host},
                                              {"host.name", host}};
  try {
    for (auto& [key, value] : variables["OTEL_RESOURCE_ATTRIBUTES"].pairs()) {
      resource[key] = std::move(value);
    }
  } catch (const Error& error) {
    log::warn("{} (the variable is ignored)", error.what());
  }
  if (Variable name = variables["OTEL_SERVICE_NAME"]; !name.value.empty()) {
    resource["service.name"] = std::move(name.value);
  }
  return {resource.begin(), resource.end()};
}

}  // namespace

OtlpSettings read_otlp_settings(const EnvironmentLookup& environment, const std::string& service,
                                const std::string& host) {
  const Variables variables(environment);
  OtlpSettings settings;
  if (variables["OTEL_SDK_DISABLED"].one_of({"true", "false"}) == "true") return settings;
  settings.metrics = target_of(variables, "METRICS", "v1/metrics");
  settings.logs = target_of(variables, "LOGS", "v1/logs");
  if (!settings.metrics && !settings.logs) return settings;

  settings.resource = resource_of(variables, service, host);
  settings.metric_interval = milliseconds(
      variables["OTEL_METRIC_EXPORT_INTERVAL"].number().value_or(settings.metric_interval.count()));
  settings.metric_timeout =
      variables["OTEL_METRIC_EXPORT_TIMEOUT"].timeout().value_or(settings.metric_timeout);
  settings.most_queued_events = variables["OTEL_BLRP_MAX_QUEUE_SIZE"].number().value_or(
      static_cast<int64_t>(settings.most_queued_events));
  settings.events_per_request = variables["OTEL_BLRP_MAX_EXPORT_BATCH_SIZE"].number().value_or(
      static_cast<int64_t>(settings.events_per_request));
  const Variable temporality = variables["OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE"];
  if (!temporality.value.empty() && temporality.word() != "cumulative") {
    log::warn("{}: graylink's sums are always cumulative; convert them in the collector",
              temporality.name);
  }
  return settings;
}

}  // namespace graylink::service
