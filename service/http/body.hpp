#pragma once

#include <cstddef>
#include <string>
#include <string_view>

// What bounds the memory that a posted body of JSON can take. Its bytes alone do not: two of them
// make a number in a list, and three make a row.
namespace graylink::service {

// The text of a body, gzipped or not. Throws Refusal if there is too much of it.
std::string text_of_body(std::string_view body);

// Counts what one body holds before it is parsed, and throws Refusal once that is too much.
class BodyBudget {
 public:
  void spend(std::string_view json);
  size_t objects() const { return objects_; }

 private:
  size_t values_ = 0;
  size_t objects_ = 0;
};

}  // namespace graylink::service
