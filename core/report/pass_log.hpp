#pragma once

#include <map>
#include <span>

#include "core/findings/candidate.hpp"

namespace graylink {

// Follows the candidates through the passes, and writes a line for each change.
class PassLog {
 public:
  explicit PassLog(std::vector<std::string>& lines) : lines_(lines) {}

  void after(std::string_view pass, std::span<const Candidate> candidates);

 private:
  struct Seen {
    std::string subject;
    std::map<std::string_view, std::string> properties;
  };

  static Seen seen_of(const Candidate& c);

  std::vector<std::string>& lines_;
  std::map<uint32_t, Seen> seen_;  // by serial
};

}  // namespace graylink
