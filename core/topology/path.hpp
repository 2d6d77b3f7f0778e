#pragma once

#include <compare>
#include <string>
#include <vector>

namespace graylink {

// A switch on a path, by name or address, and the port that the packet came in by.
// Empty strings are unknown.
struct Hop {
  std::string name;
  std::string port;

  auto operator<=>(const Hop&) const = default;
};

using Path = std::vector<Hop>;

constexpr size_t kMaxPathHops = 64;

}  // namespace graylink
