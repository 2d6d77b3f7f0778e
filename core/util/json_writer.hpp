#pragma once

#include <optional>
#include <string>

#include <nlohmann/json.hpp>

namespace graylink {

using Json = nlohmann::ordered_json;

// JSON text, on one line unless indented. Bytes that are not UTF-8 become U+FFFD.
inline std::string dump(const Json& json, int indent = -1) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

// Sets a field unless its value is unknown.
template <class T>
void set_known(Json& object, const char* key, const std::optional<T>& value) {
  if (value) object[key] = *value;
}

template <class Container>
void set_known(Json& object, const char* key, const Container& value) {
  if (!value.empty()) object[key] = value;
}

}  // namespace graylink
