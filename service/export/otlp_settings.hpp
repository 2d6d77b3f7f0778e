#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "service/export/otlp.hpp"

namespace graylink::service {

using Pairs = std::vector<std::pair<std::string, std::string>>;

enum class OtlpEncoding { protobuf, json };

// Where and how one signal is sent.
struct OtlpTarget {
  OtlpRequest request;  // all but its body
  OtlpEncoding encoding = OtlpEncoding::protobuf;
  bool gzip = false;
};

// The OTEL_ variables, with the specification's defaults. A signal with no endpoint is off.
struct OtlpSettings {
  std::optional<OtlpTarget> metrics;
  std::optional<OtlpTarget> logs;
  Pairs resource;
  std::chrono::milliseconds metric_interval{60'000};
  std::chrono::milliseconds metric_timeout{30'000};  // for one export, with its retries
  size_t most_queued_events = 2048;
  size_t events_per_request = 512;
};

// A value that has a default is warned about and ignored if it is bad, as the specification asks.
// Throws Error for one that would send nothing, or send it to the wrong place.
OtlpSettings read_otlp_settings(const EnvironmentLookup& environment, const std::string& service,
                                const std::string& host);

}  // namespace graylink::service
