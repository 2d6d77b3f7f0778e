#pragma once

#include <cstdint>

#include <unistd.h>

#include "base/os_error.hpp"

namespace graylink {

// 64 unpredictable bits.
inline uint64_t entropy() {
  uint64_t value = 0;
  if (getentropy(&value, sizeof(value)) != 0) {
    throw OsError(errno, "draw a random number", "allow the getrandom system call");
  }
  return value;
}

}  // namespace graylink
