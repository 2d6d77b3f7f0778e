#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "service/export/otlp_settings.hpp"

namespace graylink::service {

// A protobuf message being written, in the binary encoding or in OTLP's JSON one. OTLP needs so
// few types that this is smaller than the generated code, and keeps libprotobuf out of agents.
class OtlpMessage {
 public:
  struct Field {
    uint32_t number;
    std::string_view json_name;
  };

  explicit OtlpMessage(OtlpEncoding encoding) : json_(encoding == OtlpEncoding::json) {}

  OtlpMessage& text(Field field, std::string_view value);  // made printable, and so UTF-8
  OtlpMessage& boolean(Field field, bool value);
  OtlpMessage& enumeration(Field field, uint32_t value);
  OtlpMessage& integer(Field field, int64_t value);
  OtlpMessage& fixed64(Field field, uint64_t value);
  OtlpMessage& real(Field field, double value);  // finite
  OtlpMessage& message(Field field, const OtlpMessage& value);
  OtlpMessage& list(Field field, std::span<const OtlpMessage> values);
  OtlpMessage& list(Field field, const OtlpMessage& only) { return list(field, {&only, 1}); }

  std::string encoded() const { return json_ ? "{" + fields_ + "}" : fields_; }

 private:
  enum class Wire { varint = 0, fixed64 = 1, bytes = 2 };

  OtlpMessage& json(Field field, std::string_view value);
  OtlpMessage& binary(Field field, Wire wire, uint64_t value, std::string_view bytes = {});

  bool json_;
  std::string fields_;
};

// What a receiver says in the body of its reply.
struct OtlpRemark {
  uint64_t rejected = 0;
  std::string message;
};

// The partial success of an accepted request, or the Status of a refused one. A body that cannot
// be read says nothing.
OtlpRemark read_remark(OtlpEncoding encoding, bool accepted, std::string_view body);

}  // namespace graylink::service
