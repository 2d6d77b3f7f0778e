#include "service/export/otlp_payloads.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include <google/protobuf/stubs/logging.h>
#include <google/protobuf/util/json_util.h>

#include "core/headline.hpp"
#include "core/util/error.hpp"
#include "core/util/text.hpp"
#include "service/export/families.hpp"
#include "service/export/otlp.pb.h"

// Protobuf's strings must be UTF-8, which printable() makes of any name.
namespace graylink::service {
namespace {

namespace protobuf = google::protobuf;

constexpr int32_t kCumulative = 2;
constexpr int32_t kSeverityInfo = 9;
constexpr int32_t kSeverityWarn = 13;
constexpr size_t kMaxResponseBytes = size_t{64} << 10;
constexpr size_t kMaxResponseMessageBytes = 4096;

uint64_t nanoseconds(double seconds) {
  return static_cast<uint64_t>(std::max(seconds, 0.0) * 1e9);
}

// Adds to a list of attributes. Whatever is unknown is left out.
struct Attributes {
  protobuf::RepeatedPtrField<otlp::Attribute>* list;

  otlp::Value& add(std::string_view key) const {
    otlp::Attribute& attribute = *list->Add();
    attribute.set_key(printable(key));
    return *attribute.mutable_value();
  }
  void text(std::string_view key, std::string_view value) const {
    if (!value.empty()) add(key).set_string_value(printable(value));
  }
  void real(std::string_view key, std::optional<double> value) const {
    if (value && std::isfinite(*value)) add(key).set_double_value(*value);
  }
  void texts(std::string_view key, const std::vector<std::string>& values) const {
    if (values.empty()) return;
    otlp::Value::Array& array = *add(key).mutable_array_value();
    for (const std::string& value : values) array.add_values()->set_string_value(printable(value));
  }
};

void name_source(const Pairs& pairs, otlp::Resource& resource, otlp::Scope& scope) {
  for (const auto& [key, value] : pairs) Attributes{resource.mutable_attributes()}.text(key, value);
  scope.set_name("graylink");
  scope.set_version(std::string(version()));
}

std::string encoded(OtlpEncoding encoding, const protobuf::Message& message) {
  if (encoding == OtlpEncoding::protobuf) return message.SerializeAsString();
  std::string json;
  const auto status = protobuf::util::MessageToJsonString(message, &json);
  if (!status.ok()) throw Error("cannot write OTLP as JSON: {}", status.ToString());
  return json;
}

// The message is empty if the body cannot be read.
template <class Message>
Message decoded(OtlpEncoding encoding, std::string_view body) {
  if (body.size() > kMaxResponseBytes) return {};
  const protobuf::LogSilencer quiet;  // or text that is not UTF-8 goes to standard error
  protobuf::util::JsonParseOptions options;
  options.ignore_unknown_fields = true;
  Message message;
  const bool is_read =
      encoding == OtlpEncoding::protobuf
          ? message.ParseFromString(std::string(body))
          : protobuf::util::JsonStringToMessage(std::string(body), &message, options).ok();
  return is_read ? message : Message();
}

// In UCUM. A converter to Prometheus finds each one's suffix already in the name.
const char* unit_of(std::string_view name) {
  if (name.ends_with("_total")) name.remove_suffix(6);
  if (name.ends_with("_bytes_per_second")) return "By/s";
  if (name.ends_with("_seconds")) return "s";
  if (name.ends_with("_bytes")) return "By";
  return name.ends_with("_ratio") ? "1" : "";
}

void put(const prometheus::MetricFamily& family, std::span<const prometheus::ClientMetric> series,
         double started, double now, otlp::Metric& out) {
  const bool sum = family.type == prometheus::MetricType::Counter;
  out.set_name(family.name);
  out.set_description(family.help);
  out.set_unit(unit_of(family.name));
  otlp::Metric::Series& data = sum ? *out.mutable_sum() : *out.mutable_gauge();
  if (sum) data.set_aggregation_temporality(kCumulative);
  data.set_is_monotonic(sum);
  for (const prometheus::ClientMetric& each : series) {
    otlp::Metric::Point& point = *data.add_data_points();
    if (sum) point.set_start_time_unix_nano(nanoseconds(started));
    point.set_time_unix_nano(nanoseconds(now));
    point.set_as_double(sum ? each.counter.value : each.gauge.value);
    const Attributes attributes{point.mutable_attributes()};
    for (const auto& [name, value] : each.label) attributes.text(name, value);
  }
}

void put(const Finding& finding, const Attributes& out) {
  const Suspect& suspect = finding.suspect;
  out.add("graylink.finding.id").set_int_value(static_cast<int64_t>(finding.id));
  out.text("graylink.finding.kind", name_of(suspect.kind));
  out.text("graylink.finding.name", suspect.name);
  out.text("graylink.finding.from", suspect.from);
  out.text("graylink.finding.to", suspect.to);
  out.text("graylink.finding.from_port", suspect.from_port);
  out.text("graylink.finding.to_port", suspect.to_port);
  out.text("graylink.finding.symptom", name_of(finding.symptom));
  out.text("graylink.finding.cause", name_of(finding.cause));
  out.real("graylink.finding.confidence", finding.confidence);
  out.real("graylink.finding.added_delay_us", finding.added_delay_us);
  out.real("graylink.finding.rate_gbps", finding.rate_gbps);
  out.real("graylink.finding.loss_rate", finding.loss_rate);
  std::vector<std::string> others(finding.alternatives.size());
  std::ranges::transform(finding.alternatives, others.begin(), &Suspect::label);
  out.texts("graylink.finding.alternatives", others);
  out.texts("graylink.finding.evidence", finding.evidence);
  out.texts("graylink.finding.next_steps", finding.next_steps);
}

void put(const FindingEvent& event, otlp::LogRecord& out) {
  constexpr std::array kNames{"graylink.finding.opened", "graylink.finding.changed",
                              "graylink.finding.closed"};
  const char* name = kNames.at(static_cast<size_t>(event.kind));
  const bool closed = event.kind == FindingEvent::Kind::closed;
  const bool quiet = closed || event.silenced;
  out.set_event_name(name);
  out.set_time_unix_nano(nanoseconds(event.time));
  out.set_observed_time_unix_nano(nanoseconds(event.time));
  out.set_severity_number(quiet ? kSeverityInfo : kSeverityWarn);
  out.set_severity_text(quiet ? "INFO" : "WARN");
  out.mutable_body()->set_string_value(
      printable(std::string(prefix_of(event.finding.outcome)) + headline_of(event.finding)));
  const Attributes attributes{out.mutable_attributes()};
  put(event.finding, attributes);
  attributes.add("graylink.finding.silenced").set_bool_value(event.silenced);
  attributes.text("event.name", name);  // for receivers older than the field of that name
}

}  // namespace

std::vector<OtlpPayload> metrics_payloads(OtlpEncoding encoding, const Pairs& resource,
                                          const Families& families, double started, double now) {
  otlp::MetricsRequest request;
  auto& of_resource = *request.add_resource_metrics();
  auto& of_scope = *of_resource.add_scope_metrics();
  name_source(resource, *of_resource.mutable_resource(), *of_scope.mutable_scope());
  std::vector<OtlpPayload> payloads;
  size_t points = 0;
  const auto flush = [&] {
    payloads.push_back({encoded(encoding, request), std::exchange(points, 0)});
    of_scope.clear_metrics();
  };
  for (const prometheus::MetricFamily& family : families) {
    if (family.type == prometheus::MetricType::Histogram) continue;  // only Prometheus gets them
    for (std::span rest = family.metric; !rest.empty();) {
      const size_t taken = std::min(rest.size(), kPointsPerRequest - points);
      put(family, rest.first(taken), started, now, *of_scope.add_metrics());
      rest = rest.subspan(taken);
      points += taken;
      if (points == kPointsPerRequest) flush();
    }
  }
  if (points > 0) flush();
  return payloads;
}

OtlpPayload logs_payload(OtlpEncoding encoding, const Pairs& resource,
                         std::span<const FindingEvent> events) {
  otlp::LogsRequest request;
  auto& of_resource = *request.add_resource_logs();
  auto& of_scope = *of_resource.add_scope_logs();
  name_source(resource, *of_resource.mutable_resource(), *of_scope.mutable_scope());
  for (const FindingEvent& event : events) put(event, *of_scope.add_log_records());
  return {encoded(encoding, request), events.size()};
}

OtlpResponse read_response(OtlpEncoding encoding, bool accepted, std::string_view body) {
  if (!accepted)
    return {0, decoded<otlp::Status>(encoding, body).message().substr(0, kMaxResponseMessageBytes)};
  const auto part = decoded<otlp::Response>(encoding, body).partial_success();
  return {std::max(part.rejected_data_points(), part.rejected_log_records()),
          part.error_message().substr(0, kMaxResponseMessageBytes)};
}

}  // namespace graylink::service
