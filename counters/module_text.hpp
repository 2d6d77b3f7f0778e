#pragma once

#include <array>

#include "counters/totals.hpp"

namespace graylink::counters {

// Gathers the lines of one `ethtool -m`, whole or in part.
class ModuleText {
 public:
  // Whether only `ethtool -m` prints this key.
  static bool owns(std::string_view key);

  // Whether the key was seen before, and so begins another dump.
  bool repeats(std::string_view key) const;

  void take(std::string_view key, std::string_view value);
  PortState state() const;

 private:
  struct Direction {
    std::vector<double> dbm;
    std::array<std::optional<double>, 2> alarms;  // low, high
    std::array<std::optional<double>, 2> warnings;
    bool all_zero = true;

    std::vector<Light> lanes() const;
  };

  Direction rx_;
  Direction tx_;
  std::string vendor_;
  std::string part_;
  bool copper_ = false;
  std::vector<std::string> seen_;
};

}  // namespace graylink::counters
