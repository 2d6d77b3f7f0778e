#include "service/export/otlp_payloads.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/headline.hpp"
#include "service/export/families.hpp"

// Field numbers and names are those of opentelemetry-proto, against which the tests decode.
namespace graylink::service {
namespace {

using Field = OtlpMessage::Field;
using Messages = std::vector<OtlpMessage>;

constexpr uint32_t kCumulative = 2;
constexpr uint32_t kSeverityInfo = 9;
constexpr uint32_t kSeverityWarn = 13;

uint64_t nanoseconds(double seconds) {
  return static_cast<uint64_t>(std::max(seconds, 0.0) * 1e9);
}

// A list of KeyValue. Whatever is unknown is left out.
class Attributes {
 public:
  explicit Attributes(OtlpEncoding encoding) : encoding_(encoding) {}

  void text(std::string_view key, std::string_view value) {
    if (!value.empty()) add(key, any().text({1, "stringValue"}, value));
  }
  void boolean(std::string_view key, bool value) {
    add(key, any().boolean({2, "boolValue"}, value));
  }
  void integer(std::string_view key, int64_t value) {
    add(key, any().integer({3, "intValue"}, value));
  }
  void real(std::string_view key, std::optional<double> value) {
    if (value && std::isfinite(*value)) add(key, any().real({4, "doubleValue"}, *value));
  }
  void texts(std::string_view key, const std::vector<std::string>& values) {
    if (values.empty()) return;
    Messages items;
    items.reserve(values.size());
    for (const std::string& value : values) items.push_back(any().text({1, "stringValue"}, value));
    add(key, any().message({5, "arrayValue"}, any().list({1, "values"}, items)));
  }

  const Messages& all() const { return all_; }

 private:
  OtlpMessage any() const { return OtlpMessage(encoding_); }
  void add(std::string_view key, const OtlpMessage& value) {
    all_.emplace_back(encoding_).text({1, "key"}, key).message({2, "value"}, value);
  }

  OtlpEncoding encoding_;
  Messages all_;
};

// The two signals nest alike, under different names.
std::string request(OtlpEncoding encoding, const Pairs& resource, const Messages& items,
                    const std::array<std::string_view, 3>& names) {
  Attributes attributes(encoding);
  for (const auto& [key, value] : resource) attributes.text(key, value);
  OtlpMessage scoped(encoding);
  scoped
      .message({1, "scope"},
               OtlpMessage(encoding).text({1, "name"}, "graylink").text({2, "version"}, version()))
      .list({2, names[2]}, items);
  OtlpMessage of_resource(encoding);
  of_resource
      .message({1, "resource"}, OtlpMessage(encoding).list({1, "attributes"}, attributes.all()))
      .list({2, names[1]}, scoped);
  return OtlpMessage(encoding).list({1, names[0]}, of_resource).encoded();
}

// In UCUM. A converter to Prometheus finds each one's suffix already in the name.
std::string_view unit_of(std::string_view name) {
  if (name.ends_with("_total")) name.remove_suffix(6);
  if (name.ends_with("_bytes_per_second")) return "By/s";
  if (name.ends_with("_seconds")) return "s";
  if (name.ends_with("_bytes")) return "By";
  return name.ends_with("_ratio") ? "1" : "";
}

OtlpMessage metric(OtlpEncoding encoding, const prometheus::MetricFamily& family,
                   std::span<const prometheus::ClientMetric> series, double started, double now) {
  const bool sum = family.type == prometheus::MetricType::Counter;
  Messages points;
  points.reserve(series.size());
  for (const prometheus::ClientMetric& each : series) {
    Attributes attributes(encoding);
    for (const auto& [name, value] : each.label) attributes.text(name, value);
    OtlpMessage& point = points.emplace_back(encoding);
    if (sum) point.fixed64({2, "startTimeUnixNano"}, nanoseconds(started));
    point.fixed64({3, "timeUnixNano"}, nanoseconds(now))
        .real({4, "asDouble"}, sum ? each.counter.value : each.gauge.value)
        .list({7, "attributes"}, attributes.all());
  }
  OtlpMessage data(encoding);
  data.list({1, "dataPoints"}, points);
  if (sum) {
    data.enumeration({2, "aggregationTemporality"}, kCumulative).boolean({3, "isMonotonic"}, true);
  }
  return OtlpMessage(encoding)
      .text({1, "name"}, family.name)
      .text({2, "description"}, family.help)
      .text({3, "unit"}, unit_of(family.name))
      .message(sum ? Field{7, "sum"} : Field{5, "gauge"}, data);
}

Attributes finding_attributes(OtlpEncoding encoding, const FindingEvent& event) {
  const Finding& finding = event.finding;
  const Suspect& suspect = finding.suspect;
  Attributes out(encoding);
  out.integer("graylink.finding.id", static_cast<int64_t>(finding.id));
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
  out.real("graylink.finding.loss_rate", finding.loss_rate);
  out.boolean("graylink.finding.silenced", event.silenced);
  std::vector<std::string> others(finding.alternatives.size());
  std::ranges::transform(finding.alternatives, others.begin(), &Suspect::label);
  out.texts("graylink.finding.alternatives", others);
  out.texts("graylink.finding.evidence", finding.evidence);
  out.texts("graylink.finding.next_steps", finding.next_steps);
  return out;
}

OtlpMessage log_record(OtlpEncoding encoding, const FindingEvent& event) {
  constexpr std::array kNames{"graylink.finding.opened", "graylink.finding.changed",
                              "graylink.finding.closed"};
  const std::string_view name = kNames.at(static_cast<size_t>(event.kind));
  const bool closed = event.kind == FindingEvent::Kind::closed;
  const bool quiet = closed || event.silenced;
  Attributes attributes = finding_attributes(encoding, event);
  attributes.text("event.name", name);  // for receivers older than the field of that name
  const std::string body = (closed ? "Cleared: " : "") + headline_of(event.finding);
  return OtlpMessage(encoding)
      .fixed64({1, "timeUnixNano"}, nanoseconds(event.time))
      .enumeration({2, "severityNumber"}, quiet ? kSeverityInfo : kSeverityWarn)
      .text({3, "severityText"}, quiet ? "INFO" : "WARN")
      .message({5, "body"}, OtlpMessage(encoding).text({1, "stringValue"}, body))
      .list({6, "attributes"}, attributes.all())
      .fixed64({11, "observedTimeUnixNano"}, nanoseconds(event.time))
      .text({12, "eventName"}, name);
}

}  // namespace

std::vector<OtlpPayload> metrics_payloads(OtlpEncoding encoding, const Pairs& resource,
                                          const Families& families, double started, double now) {
  std::vector<OtlpPayload> payloads;
  Messages metrics;
  size_t points = 0;
  const auto flush = [&] {
    payloads.push_back(
        {request(encoding, resource, metrics, {"resourceMetrics", "scopeMetrics", "metrics"}),
         std::exchange(points, 0)});
    metrics.clear();
  };
  for (const prometheus::MetricFamily& family : families) {
    if (family.type == prometheus::MetricType::Histogram) continue;  // only Prometheus gets them
    for (std::span rest = family.metric; !rest.empty();) {
      const size_t taken = std::min(rest.size(), kPointsPerRequest - points);
      metrics.push_back(metric(encoding, family, rest.first(taken), started, now));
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
  Messages records;
  records.reserve(events.size());
  for (const FindingEvent& event : events) records.push_back(log_record(encoding, event));
  return {request(encoding, resource, records, {"resourceLogs", "scopeLogs", "logRecords"}),
          events.size()};
}

}  // namespace graylink::service
