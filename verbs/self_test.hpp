#pragma once

#include <string>
#include <vector>

#include "verbs/ports.hpp"

namespace graylink::verbs {

// What came of trying one assumption.
struct Trial {
  enum class Outcome { passed, failed, untried };

  std::string name;
  Outcome outcome = Outcome::untried;
  std::string detail;
};

// Probes between the first two ports that can be used, for a few seconds. Throws if there are not
// two.
std::vector<Trial> test_ports(const PortChoice& choice);

}  // namespace graylink::verbs
