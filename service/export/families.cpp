#include "service/export/families.hpp"

#include <cmath>
#include <sstream>

#include <prometheus/text_serializer.h>

#include "core/util/text.hpp"

namespace graylink::service {

Labels labels(std::initializer_list<std::pair<std::string_view, std::string_view>> pairs) {
  Labels made;
  made.reserve(pairs.size());
  for (const auto& [name, value] : pairs) {
    if (!value.empty()) made.push_back({std::string(name), printable(value)});
  }
  return made;
}

Family::Family(Families& families, std::string_view name, std::string_view help)
    : families_(&families),
      empty_{.name = "graylink_" + std::string(name),
             .help = std::string(help),
             .type = name.ends_with("_total") ? prometheus::MetricType::Counter
                                              : prometheus::MetricType::Gauge} {}

void Family::add(Labels labels, std::optional<double> value) {
  if (!value || !std::isfinite(*value)) return;
  if (!index_) {
    index_ = families_->size();
    families_->push_back(empty_);
  }
  prometheus::ClientMetric& metric = (*families_)[*index_].metric.emplace_back();
  metric.label = std::move(labels);
  (empty_.type == prometheus::MetricType::Counter ? metric.counter.value : metric.gauge.value) =
      *value;
}

void add_process(Families& families, double started) {
  Family(families, "build_info", "Always 1; the version is a label.")
      .add(labels({{"version", version()}}), 1);
  Family(families, "start_time_seconds", "When this process started, in Unix time.").add(started);
}

std::string_view version() {
  return GRAYLINK_VERSION;
}

std::string prometheus_text(const Families& families) {
  std::ostringstream text;
  prometheus::TextSerializer().Serialize(text, families);
  return std::move(text).str();
}

}  // namespace graylink::service
