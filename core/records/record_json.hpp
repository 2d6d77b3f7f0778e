#pragma once

#include <functional>
#include <string>

#include <nlohmann/json_fwd.hpp>

#include "core/records/record.hpp"
#include "core/util/line_reader.hpp"

// Records as JSON lines, which docs/formats.md describes.
namespace graylink {

class JsonValue;

constexpr size_t kMaxPathHops = 64;
constexpr double kMaxSeconds = 1e15;

Record read_record(const JsonValue& json);
PortRecord read_port_record(const JsonValue& json);

struct ReadSummary {
  uint64_t records = 0;
  bool cut_off = false;  // a recording ended in the middle of a line, which was left out
};

// Reads a file of records. A title above the first one and a prompt below the last are passed over.
ReadSummary read_records(LineReader& lines, const std::function<void(const Record&)>& visit);

nlohmann::ordered_json to_json(const Record& record);
nlohmann::ordered_json to_json(const PortRecord& record);

// One line, with its newline.
std::string to_line(const Record& record);

}  // namespace graylink
