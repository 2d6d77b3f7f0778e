#pragma once

#include <stdexcept>
#include <string>

namespace graylink {

// The message of what `action` throws, or "no error".
template <class Action>
std::string error_of(Action action) {
  try {
    action();
  } catch (const std::runtime_error& error) {
    return error.what();
  }
  return "no error";
}

}  // namespace graylink
