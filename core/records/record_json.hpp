#pragma once

#include <functional>
#include <string>

#include "core/records/record.hpp"
#include "core/util/line_reader.hpp"

// Records as JSON lines, which docs/formats.md describes.
namespace graylink {

Record read_record(const JsonValue& json);

struct ReadSummary {
  uint64_t records = 0;
  bool cut_off = false;  // a recording ended in the middle of a line, which was left out
};

// Reads a file of records. A title above the first one and a prompt below the last are passed over.
ReadSummary read_records(LineReader& lines, const std::function<void(const Record&)>& visit);

nlohmann::ordered_json to_json(const Record& record);

// One line, with its newline.
std::string to_line(const Record& record);

}  // namespace graylink
