#pragma once

#include <cerrno>
#include <stdexcept>
#include <string_view>
#include <system_error>

#include <fmt/core.h>

namespace graylink {

// A failed system call, worded as "cannot ACTION: REASON; REMEDY".
class OsError : public std::runtime_error {
 public:
  OsError(int code, std::string_view action, std::string_view remedy)
      : std::runtime_error(fmt::format("cannot {}: {}; {}", action,
                                       std::generic_category().message(code), remedy)),
        code_(code) {}

  int code() const { return code_; }

 private:
  int code_;
};

}  // namespace graylink
