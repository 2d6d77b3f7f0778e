#include "core/util/json_reader.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>

#include <absl/strings/ascii.h>
#include <nlohmann/json.hpp>

#include "core/util/text.hpp"

namespace graylink {
namespace {

constexpr size_t kMaxItems = 2'000'000;  // an item of two bytes takes about fifty once it is read

// simdjson is fast and does not say where an error is; nlohmann's parser is asked only for that.
[[noreturn]] void throw_located(std::string_view text, simdjson::error_code code) {
  if (code == simdjson::DEPTH_ERROR) {
    throw JsonSyntaxError(1, 1, fmt::format("JSON nests deeper than {}", JsonParser::kMaxDepth));
  }
  size_t offset = 0;
  try {
    const auto keep_nothing = [](int, nlohmann::json::parse_event_t, nlohmann::json&) {
      return false;
    };
    std::ignore = nlohmann::json::parse(text, keep_nothing);
  } catch (const nlohmann::json::parse_error& error) {
    offset = std::clamp<size_t>(error.byte, 1, text.size() + 1) - 1;
  } catch (const nlohmann::json::out_of_range&) {
    code = simdjson::NUMBER_ERROR;
  }
  const std::string_view before = text.substr(0, offset);
  const size_t line_start = before.rfind('\n') + 1;  // 0 on the first line
  std::string reason = "the JSON ends too early";
  if (code == simdjson::UTF8_ERROR) {
    reason = "the text is not UTF-8";
  } else if (code == simdjson::NUMBER_ERROR && offset == 0) {
    reason = "a number is too large";
  } else if (offset < text.size()) {
    const size_t from = std::max(line_start, offset - std::min<size_t>(offset, 15));
    const std::string_view near = text.substr(from, 30);
    reason = "bad JSON near " + quote(near.substr(0, near.find('\n')));
  }
  throw JsonSyntaxError(std::ranges::count(before, '\n') + 1, offset - line_start + 1, reason);
}

}  // namespace

std::optional<JsonValue> JsonValue::find(std::string_view key) const {
  simdjson::dom::object object;
  if (element_.get(object) != simdjson::SUCCESS) refuse("give an object");
  std::optional<JsonValue> found;
  for (const auto [spelling, value] : object) {
    if (spelling.size() != key.size() || value.is_null()) continue;
    if (!equal_ignoring_case(spelling, key)) continue;
    if (found) throw Error("{} is given twice; remove one", found->place());
    found = JsonValue(value, this, spelling, 0);
  }
  return found;
}

JsonValue JsonValue::at(std::string_view key) const {
  if (const auto value = find(key)) return *value;
  throw Error("{} has no \"{}\"; add it", place(), key);
}

std::vector<JsonValue> JsonValue::items() const {
  simdjson::dom::array array;
  if (element_.get(array) != simdjson::SUCCESS) refuse("give a list");
  if (array.size() > kMaxItems) refuse("give at most " + count_of(kMaxItems, "item"));
  std::vector<JsonValue> values;
  values.reserve(array.size());
  for (const simdjson::dom::element item : array) {
    values.push_back(JsonValue(item, this, {}, values.size()));
  }
  return values;
}

std::vector<std::pair<std::string_view, JsonValue>> JsonValue::fields() const {
  simdjson::dom::object object;
  if (element_.get(object) != simdjson::SUCCESS) refuse("give an object");
  std::vector<std::pair<std::string_view, JsonValue>> values;
  for (const auto [key, value] : object) {
    if (!value.is_null()) values.emplace_back(key, JsonValue(value, this, key, 0));
  }
  return values;
}

std::string_view JsonValue::text() const {
  std::string_view value;
  if (element_.get(value) != simdjson::SUCCESS) refuse("give a string");
  return value;
}

std::string JsonValue::name() const {
  if (element_.is_uint64()) return std::to_string(element_.get_uint64().value_unsafe());
  std::string value(text());
  absl::StripAsciiWhitespace(&value);
  if (value.empty() || value.size() > kMaxNameBytes) {
    refuse(fmt::format("give a name of 1 to {} bytes", kMaxNameBytes));
  }
  return value;
}

std::string JsonValue::name_at(std::string_view key) const {
  const auto value = find(key);
  return !value || (value->element_.is_string() && value->text().empty()) ? "" : value->name();
}

bool JsonValue::boolean() const {
  bool value = false;
  if (element_.get(value) != simdjson::SUCCESS) refuse("give true or false");
  return value;
}

std::optional<double> JsonValue::as_double() const {
  double value = 0;
  if (element_.get(value) == simdjson::SUCCESS) return value;
  if (!element_.is_string()) return std::nullopt;
  const char* end = text().data() + text().size();
  const auto result = std::from_chars(end - text().size(), end, value);
  return result.ec == std::errc() && result.ptr == end ? std::optional(value) : std::nullopt;
}

double JsonValue::number(double least, double most) const {
  const double value = as_double().value_or(NAN);
  if (std::isnan(value) || value < least || value > most) {
    refuse(fmt::format("give a number from {:g} to {:g}", least, most));
  }
  return value;
}

uint64_t JsonValue::whole(uint64_t most) const {
  if (uint64_t exact = 0; element_.get(exact) == simdjson::SUCCESS && exact <= most) return exact;
  const double value = as_double().value_or(-1);
  if (value < 0 || value > std::min(static_cast<double>(most), 0x1p53) ||
      value != std::floor(value)) {
    refuse(fmt::format("give a whole number from 0 to {}", most));
  }
  return static_cast<uint64_t>(value);
}

void JsonValue::refuse(std::string_view remedy) const {
  const std::string value = simdjson::minify(element_);
  constexpr size_t kShown = 60;
  throw Error("{} is {}{}; {}", place(), printable(value.substr(0, kShown)),
              value.size() > kShown ? "…" : "", remedy);
}

std::string JsonValue::place() const {
  std::string path;
  for (const JsonValue* at = this; at->parent_ != nullptr; at = at->parent_) {
    path.insert(0, at->key_.empty() ? fmt::format("[{}]", at->index_) : "." + printable(at->key_));
  }
  if (path.starts_with('.')) path.erase(0, 1);
  return path.empty() ? "the record" : path;
}

JsonValue JsonParser::parse(std::string_view text) {
  if ((parser_.capacity() < text.size() || parser_.max_depth() != kMaxDepth) &&
      parser_.allocate(std::max<size_t>(text.size(), 4096), kMaxDepth) != simdjson::SUCCESS) {
    throw std::bad_alloc();
  }
  simdjson::dom::element root;
  const simdjson::error_code code = parser_.parse(text.data(), text.size()).get(root);
  if (code != simdjson::SUCCESS) throw_located(text, code);
  return JsonValue(root);
}

}  // namespace graylink
