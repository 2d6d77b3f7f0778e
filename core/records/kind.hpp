#pragma once

#include <optional>
#include <string_view>

#include <nlohmann/json_fwd.hpp>

// Each kind of record has a struct, a place in `Record`, and two functions:
//
//   bool read_kind(std::string_view kind, const JsonValue& json, T& record);  // false if not a T
//   nlohmann::ordered_json to_json(const T& record);
namespace graylink {

class JsonValue;

constexpr double kMaxSeconds = 1e15;

}  // namespace graylink
