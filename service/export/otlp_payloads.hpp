#pragma once

#include <span>
#include <string>
#include <vector>

#include "service/export/otlp_settings.hpp"

// The requests and responses of OTLP's metrics and logs services.
namespace graylink::service {

struct OtlpPayload {
  std::string body;
  size_t items = 0;  // data points or log records
};

struct FindingEvent {
  enum class Kind { opened, changed, closed };

  Kind kind = Kind::opened;
  double time = 0;
  Finding finding;
  bool silenced = false;
};

// Collectors limit a request's size, and this many points stay under 2 MiB with usual names.
constexpr size_t kPointsPerRequest = 8192;

std::vector<OtlpPayload> metrics_payloads(OtlpEncoding encoding, const Pairs& resource,
                                          const Families& families, double started, double now);

OtlpPayload logs_payload(OtlpEncoding encoding, const Pairs& resource,
                         std::span<const FindingEvent> events);

struct OtlpResponse {
  uint64_t rejected = 0;
  std::string message;
};

// The partial success of an accepted request, or the Status of a refused one. A body that cannot
// be read says nothing.
OtlpResponse read_response(OtlpEncoding encoding, bool accepted, std::string_view body);

}  // namespace graylink::service
