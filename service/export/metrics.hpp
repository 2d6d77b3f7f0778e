#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <prometheus/metric_family.h>

#include "service/export/views.hpp"

// The series of docs/metrics.md. They are bounded by links and ports, and never by flows.
namespace graylink::service {

using Families = std::vector<prometheus::MetricFamily>;

constexpr std::string_view kPrometheusContentType = "text/plain; version=0.0.4; charset=utf-8";

std::string prometheus_text(const Families& families);

Families agent_metrics(const AgentView& agent);

// Adds each second's readings up into counters. Any thread may call either method.
class HubMetrics {
 public:
  static constexpr size_t kDefaultMaxLinks = 16'384;
  static constexpr size_t kMaxMaxLinks = 196'608;

  // Past `max_links`, a link has series of its own only while it is a suspect.
  explicit HubMetrics(size_t max_links = kDefaultMaxLinks);
  ~HubMetrics();

  // Takes every view that the hub publishes, in order.
  void update(std::shared_ptr<const HubView> view);

  Families collect() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace graylink::service
