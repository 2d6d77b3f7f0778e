#pragma once

#include "core/util/json_reader.hpp"
#include "core/util/text.hpp"

// Optional fields that several formats have.
namespace graylink {

// False if it is absent.
inline bool flag_at(const JsonValue& json, std::string_view key) {
  const auto flag = json.find(key);
  return flag && flag->boolean();
}

// Visits the items of a list, which may be absent.
void for_each_at(const JsonValue& json, std::string_view key, size_t most, const auto& visit) {
  const auto list = json.find(key);
  if (!list) return;
  const std::vector<JsonValue> items = list->items();
  if (items.size() > most) list->refuse(fmt::format("give at most {}", format_count(most)));
  for (const JsonValue& item : items) visit(item);
}

// One value stands for a list of one.
inline std::vector<JsonValue> one_or_more(const JsonValue& value) {
  return value.is_array() ? value.items() : std::vector{value};
}

}  // namespace graylink
