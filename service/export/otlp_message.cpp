#include "service/export/otlp_message.hpp"

#include <algorithm>
#include <bit>
#include <optional>

#include <absl/strings/numbers.h>
#include <fmt/core.h>

#include "core/util/json_writer.hpp"
#include "core/util/text.hpp"

namespace graylink::service {
namespace {

constexpr size_t kMostRemarkBytes = 4096;

void put_varint(std::string& out, uint64_t value) {
  for (; value >= 0x80; value >>= 7) out += static_cast<char>(value | 0x80);
  out += static_cast<char>(value);
}

std::optional<uint64_t> take_varint(std::string_view& bytes) {
  uint64_t value = 0;
  for (unsigned shift = 0; shift < 64 && !bytes.empty(); shift += 7) {
    const auto byte = static_cast<unsigned char>(bytes.front());
    bytes.remove_prefix(1);
    value |= uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) return value;
  }
  return std::nullopt;
}

struct WireValue {
  uint64_t number = 0;
  std::string_view bytes;
};

// A varint or a length-delimited field; empty if it is not there or the message is malformed.
WireValue find_field(std::string_view message, uint64_t number) {
  while (const std::optional<uint64_t> tag = take_varint(message)) {
    const uint64_t wire = *tag & 7;
    std::optional<uint64_t> value;
    if (wire == 0 || wire == 2) value = take_varint(message);
    if (wire == 1 || wire == 5) value = wire == 1 ? 8 : 4;
    if (!value) break;
    const uint64_t length = wire == 0 ? 0 : *value;
    if (length > message.size()) break;
    if (*tag >> 3 == number) return {wire == 0 ? *value : 0, message.substr(0, length)};
    message.remove_prefix(length);
  }
  return {};
}

OtlpRemark json_remark(bool accepted, std::string_view body) {
  OtlpRemark remark;
  if (body.size() > kMostRemarkBytes) return remark;
  const Json reply = Json::parse(body, nullptr, false);
  const auto partial = reply.find("partialSuccess");
  if (accepted && partial == reply.end()) return remark;
  for (const auto& [key, value] : (accepted ? *partial : reply).items()) {
    const std::string text = value.is_string() ? value.get<std::string>() : dump(value);
    uint64_t count = 0;
    if (key.starts_with("rejected") && absl::SimpleAtoi(text, &count)) remark.rejected = count;
    if (key == "errorMessage" || key == "message") remark.message = text;
  }
  return remark;
}

}  // namespace

OtlpMessage& OtlpMessage::text(Field field, std::string_view value) {
  const std::string safe = printable(value);
  return json_ ? json(field, dump(safe)) : binary(field, Wire::bytes, safe.size(), safe);
}

OtlpMessage& OtlpMessage::boolean(Field field, bool value) {
  if (json_) return json(field, value ? "true" : "false");
  return binary(field, Wire::varint, value);
}

OtlpMessage& OtlpMessage::enumeration(Field field, uint32_t value) {
  return json_ ? json(field, std::to_string(value)) : binary(field, Wire::varint, value);
}

OtlpMessage& OtlpMessage::integer(Field field, int64_t value) {
  return json_ ? json(field, fmt::format("\"{}\"", value)) : binary(field, Wire::varint, value);
}

OtlpMessage& OtlpMessage::fixed64(Field field, uint64_t value) {
  return json_ ? json(field, fmt::format("\"{}\"", value)) : binary(field, Wire::fixed64, value);
}

OtlpMessage& OtlpMessage::real(Field field, double value) {
  return json_ ? json(field, fmt::format("{}", value))
               : binary(field, Wire::fixed64, std::bit_cast<uint64_t>(value));
}

OtlpMessage& OtlpMessage::message(Field field, const OtlpMessage& value) {
  return json_ ? json(field, value.encoded())
               : binary(field, Wire::bytes, value.fields_.size(), value.fields_);
}

OtlpMessage& OtlpMessage::list(Field field, std::span<const OtlpMessage> values) {
  if (!json_) {
    for (const OtlpMessage& value : values) message(field, value);
    return *this;
  }
  std::string items;
  for (const OtlpMessage& value : values) items += (items.empty() ? "" : ",") + value.encoded();
  return json(field, "[" + items + "]");
}

OtlpMessage& OtlpMessage::json(Field field, std::string_view value) {
  fields_ += fmt::format("{}\"{}\":{}", fields_.empty() ? "" : ",", field.json_name, value);
  return *this;
}

OtlpMessage& OtlpMessage::binary(Field field, Wire wire, uint64_t value, std::string_view bytes) {
  put_varint(fields_, field.number << 3 | static_cast<uint32_t>(wire));
  if (wire == Wire::fixed64) {
    for (unsigned shift = 0; shift < 64; shift += 8) fields_ += static_cast<char>(value >> shift);
  } else {
    put_varint(fields_, value);
  }
  fields_ += bytes;
  return *this;
}

OtlpRemark read_remark(OtlpEncoding encoding, bool accepted, std::string_view body) {
  if (encoding == OtlpEncoding::json) return json_remark(accepted, body);
  // Both messages keep their text in field 2.
  if (accepted) body = find_field(body, 1).bytes;
  return {accepted ? find_field(body, 1).number : 0,
          std::string(find_field(body, 2).bytes.substr(0, kMostRemarkBytes))};
}

}  // namespace graylink::service
