#pragma once

#include <nlohmann/json_fwd.hpp>

#include "core/records/record.hpp"

// A path as a field of a record's JSON.
namespace graylink {

class JsonValue;

std::optional<Path> path_at(const JsonValue& json, std::string_view key);
void set_path(nlohmann::ordered_json& json, const char* key, const std::optional<Path>& path);

}  // namespace graylink
