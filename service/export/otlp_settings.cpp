#include "service/export/otlp_settings.hpp"

#include <algorithm>
#include <map>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include "base/log.hpp"
#include "core/error.hpp"
#include "core/text.hpp"
#include "service/export/families.hpp"
#include "service/export/percent.hpp"

namespace graylink::service {
namespace {

using std::chrono::milliseconds;

constexpr int64_t kMostNumber = INT32_MAX;

std::string trimmed(std::string text) {
  absl::StripAsciiWhitespace(&text);
  return text;
}

struct Variable {
  std::string name;
  std::string value;

  std::string word() const { return absl::AsciiStrToLower(value); }

  int64_t number(int64_t otherwise, int64_t least = 1) const {
    int64_t given = 0;
    if (absl::SimpleAtoi(value, &given) && given >= least) return std::min(given, kMostNumber);
    if (!value.empty()) {
      log::warn("{}: {} is not a whole number from {}; using {}", name, quote(value), least,
                otherwise);
    }
    return otherwise;
  }

  // Zero means no limit.
  milliseconds timeout(milliseconds otherwise) const {
    const int64_t given = number(otherwise.count(), 0);
    return milliseconds(given == 0 ? kMostNumber : given);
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

  // An option of the exporter: the signal's own, or else the one for all signals.
  Variable option(std::string_view signal, std::string_view name) const {
    Variable own = (*this)[fmt::format("OTEL_EXPORTER_OTLP_{}_{}", signal, name)];
    return own.value.empty() ? (*this)[fmt::format("OTEL_EXPORTER_OTLP_{}", name)] : own;
  }

 private:
  const EnvironmentLookup* environment_;
};

bool is_wanted(const Variable& exporters) {
  const std::vector<std::string> names =
      absl::StrSplit(exporters.word(), absl::ByAnyChar(", "), absl::SkipEmpty());
  return names.empty() || std::ranges::count(names, "otlp") > 0;
}

std::string url_of(const Variable& endpoint, std::string_view path) {
  std::string url = endpoint.value;
  const std::string lower = endpoint.word();
  const size_t host = lower.starts_with("http://") ? 7 : 8;
  if ((host == 8 && !lower.starts_with("https://")) || url.size() == host || url[host] == '/' ||
      !std::ranges::all_of(url, absl::ascii_isgraph)) {
    throw Error("{}: {} is not an HTTP URL; write it as http://HOST:4318", endpoint.name,
                quote(url));
  }
  url.replace(0, host, lower, 0, host);
  if (endpoint.name != "OTEL_EXPORTER_OTLP_ENDPOINT") {
    return url.find('/', host) == std::string::npos ? url + "/" : url;
  }
  if (!url.ends_with('/')) url += '/';
  return url.append(path);
}

OtlpEncoding encoding_of(const Variable& protocol) {
  const std::string word = protocol.word();
  if (word == "grpc") {
    throw Error(
        "{}: graylink does not offer grpc; use http/protobuf or http/json with the "
        "collector's HTTP port, usually 4318, or set OTEL_SDK_DISABLED=true",
        protocol.name);
  }
  if (word == "http/json") return OtlpEncoding::json;
  if (!word.empty() && word != "http/protobuf") {
    log::warn("{}: {} is not a protocol; using http/protobuf", protocol.name, quote(word));
  }
  return OtlpEncoding::protobuf;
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
  target.encoding = encoding_of(variables.option(signal, "PROTOCOL"));
  OtlpRequest& request = target.request;
  request.url = url_of(endpoint, path);
  request.headers = headers_of(variables.option(signal, "HEADERS"));
  request.timeout = variables.option(signal, "TIMEOUT").timeout(milliseconds(10'000));
  request.certificate_file = variables.option(signal, "CERTIFICATE").value;
  request.client_certificate_file = variables.option(signal, "CLIENT_CERTIFICATE").value;
  request.client_key_file = variables.option(signal, "CLIENT_KEY").value;
  const Variable compression = variables.option(signal, "COMPRESSION");
  target.gzip = compression.word() == "gzip";
  if (!target.gzip && !compression.value.empty() && compression.word() != "none") {
    log::warn("{}: {} is not gzip or none; using none", compression.name, quote(compression.value));
  }
  Pairs& headers = request.headers;
  headers.emplace_back("Content-Type", target.encoding == OtlpEncoding::json
                                           ? "application/json"
                                           : "application/x-protobuf");
  headers.emplace_back("User-Agent", fmt::format("graylink/{}", version()));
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
  if (variables["OTEL_SDK_DISABLED"].word() == "true") return settings;
  settings.metrics = target_of(variables, "METRICS", "v1/metrics");
  settings.logs = target_of(variables, "LOGS", "v1/logs");
  if (!settings.metrics && !settings.logs) return settings;

  settings.resource = resource_of(variables, service, host);
  settings.metric_interval = milliseconds(
      variables["OTEL_METRIC_EXPORT_INTERVAL"].number(settings.metric_interval.count()));
  settings.metric_timeout =
      variables["OTEL_METRIC_EXPORT_TIMEOUT"].timeout(settings.metric_timeout);
  settings.most_queued_events = variables["OTEL_BLRP_MAX_QUEUE_SIZE"].number(
      static_cast<int64_t>(settings.most_queued_events));
  settings.events_per_request = variables["OTEL_BLRP_MAX_EXPORT_BATCH_SIZE"].number(
      static_cast<int64_t>(settings.events_per_request));
  const Variable temporality = variables["OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE"];
  if (!temporality.value.empty() && temporality.word() != "cumulative") {
    log::warn("{}: graylink's sums are always cumulative; convert them in the collector",
              temporality.name);
  }
  return settings;
}

}  // namespace graylink::service
