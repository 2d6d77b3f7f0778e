#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include "service/export/metrics.hpp"

namespace graylink::service {

struct OtlpRequest {
  std::string url;                                           // http:// or https://, with its path
  std::vector<std::pair<std::string, std::string>> headers;  // Content-Type among them
  std::string body;
  std::chrono::milliseconds timeout{};
  std::string certificate_file;  // to trust in place of the system's, if not empty
  std::string client_certificate_file;
  std::string client_key_file;
  std::stop_token stop;  // abandons the request
};

struct OtlpReply {
  unsigned status = 0;
  std::string retry_after;  // the header, if there was one
  std::string body;
};

// Sends one POST. It throws if the server cannot be reached or does not answer in time.
using OtlpPost = std::function<OtlpReply(const OtlpRequest&)>;

// The one that uses the network.
OtlpPost otlp_over_http();

// The value of an environment variable, or "".
using EnvironmentLookup = std::function<std::string(const char*)>;

// Sends metrics, and findings as log events, by OTLP over HTTP, as the OTEL_ variables say. Each
// signal has a thread of its own, which calls `post` and `collect`. With no endpoint in the
// environment it does nothing and starts no thread.
class OtlpExporter {
 public:
  // `service` is "graylink-hub" or "graylink-agent". Throws Error for settings that cannot work.
  OtlpExporter(const std::string& service, const std::string& host,
               std::function<Families()> collect, const OtlpPost& post,
               const EnvironmentLookup& environment);
  // Tries once to send what is left.
  ~OtlpExporter();

  // Queues an event for each finding that opened or closed since the last view. It never blocks.
  void update(const HubView& view);

  // Adds the exporter's own counters, for /metrics.
  void append_metrics(Families& families) const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace graylink::service
