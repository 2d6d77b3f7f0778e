#pragma once

#include <stdexcept>
#include <utility>

#include <fmt/core.h>

namespace graylink {

// A failure that the user can mend. The message says where, what, and after a semicolon the remedy.
class Error : public std::runtime_error {
 public:
  template <class... Args>
  explicit Error(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

}  // namespace graylink
