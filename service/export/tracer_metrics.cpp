#include "service/export/tracer_metrics.hpp"

#include <cmath>

#include "service/export/families.hpp"

namespace graylink::service {
namespace {

using tracer::TraceCounts;

void add_latencies(Families& out, const std::vector<TraceCounts::Verb>& verbs) {
  if (verbs.empty()) return;
  prometheus::MetricFamily& family = out.emplace_back();
  family.name = "graylink_rdma_call_duration_seconds";
  family.help = "How long RDMA system calls took.";
  family.type = prometheus::MetricType::Histogram;
  for (const TraceCounts::Verb& verb : verbs) {
    prometheus::ClientMetric& metric = family.metric.emplace_back();
    metric.label = labels({{"verb", verb.name}});
    metric.histogram.sample_sum = verb.seconds;
    for (size_t i = 0; i < verb.buckets.size(); ++i) {
      metric.histogram.sample_count += verb.buckets[i];
      const double bound = i + 1 < verb.buckets.size() ? std::pow(4.0, i) / 1e6 : HUGE_VAL;
      metric.histogram.bucket.push_back({metric.histogram.sample_count, bound});
    }
  }
}

void add_by_three(Family family, const std::map<TraceCounts::Triple, uint64_t>& counts,
                  std::string_view second, std::string_view third) {
  for (const auto& [key, count] : counts) {
    const auto& [device, a, b] = key;
    family.add(labels({{"device", device}, {second, a}, {third, b}}), count);
  }
}

}  // namespace

void add_trace_metrics(Families& out, const TraceCounts& counts) {
  Family calls(out, "rdma_calls_total", "RDMA system calls, whether or not they succeeded.");
  for (const TraceCounts::Verb& verb : counts.verbs)
    calls.add(labels({{"verb", verb.name}}), verb.calls);
  add_latencies(out, counts.verbs);
  add_by_three({out, "rdma_call_errors_total", "Calls that failed."}, counts.errors, "verb",
               "errno");
  add_by_three({out, "rdma_feature_probes_total", "Calls that libraries expect may fail."},
               counts.probes, "verb", "errno");
  add_by_three({out, "rdma_mismatches_total", "Times that a process and the kernel disagreed."},
               counts.mismatches, "kind", "blame");
  Family(out, "rdma_hangs_total", "Reports of a call that had not returned.").add(counts.hangs);
  Family(out, "trace_suppressed_events_total", "Events that came too fast to be reported.")
      .add(counts.suppressed);
  Family(out, "trace_overflows_total", "Threads and objects that the tracer had no room for.")
      .add(counts.overflows);
  Family hooks(out, "trace_hook_info", "1 for each hook that is attached.");
  for (const TraceCounts::Hook& hook : counts.hooks)
    hooks.add(
        labels({{"module", hook.module}, {"function", hook.function}, {"method", hook.method}}), 1);
}

}  // namespace graylink::service
