#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <simdjson.h>

#include "core/util/error.hpp"

namespace graylink {

// A value in a JSON document that knows its place, so that every refusal can name it.
// Keys match in any case, null means absent, and a number may be quoted or written as 3.0.
// A value must not outlive the one it was taken from.
class JsonValue {
 public:
  explicit JsonValue(simdjson::dom::element element) : element_(element) {}

  std::optional<JsonValue> find(std::string_view key) const;
  JsonValue at(std::string_view key) const;
  std::vector<JsonValue> items() const;
  std::vector<std::pair<std::string_view, JsonValue>> fields() const;  // but not the null ones

  bool is_null() const { return element_.is_null(); }
  bool is_array() const { return element_.is_array(); }
  bool is_object() const { return element_.is_object(); }

  std::string_view text() const;
  std::string name() const;  // trimmed, not empty, at most kMaxNameBytes; may be a bare number
  bool boolean() const;
  double number(double least, double most) const;
  uint64_t whole(uint64_t most) const;

  // The name under `key`, or "" if it is absent or empty.
  std::string name_at(std::string_view key) const;

  template <class T>
  std::optional<T> whole_at(std::string_view key, T most = std::numeric_limits<T>::max()) const {
    const auto value = find(key);
    return value ? std::optional(static_cast<T>(value->whole(most))) : std::nullopt;
  }

  std::optional<double> number_at(std::string_view key, double least, double most) const {
    const auto value = find(key);
    return value ? std::optional(value->number(least, most)) : std::nullopt;
  }

  // Throws "links[3].a is 7; REMEDY".
  [[noreturn]] void refuse(std::string_view remedy) const;

 private:
  JsonValue(simdjson::dom::element element, const JsonValue* parent, std::string_view key,
            size_t index)
      : element_(element), parent_(parent), key_(key), index_(index) {}

  std::string place() const;
  std::optional<double> as_double() const;

  simdjson::dom::element element_;
  const JsonValue* parent_ = nullptr;
  std::string_view key_;  // empty in an array
  size_t index_ = 0;
};

// Text that is not JSON, and where in it.
class JsonSyntaxError : public Error {
 public:
  JsonSyntaxError(size_t at_line, size_t at_column, std::string_view reason)
      : Error("{}", reason), line(at_line), column(at_column) {}

  size_t line;
  size_t column;
};

// Parses documents one after another. Each one ends the life of the values of the one before.
class JsonParser {
 public:
  static constexpr size_t kMaxDepth = 32;

  JsonValue parse(std::string_view text);

 private:
  simdjson::dom::parser parser_;
};

}  // namespace graylink
