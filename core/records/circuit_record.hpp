#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/records/kind.hpp"

namespace graylink {

// One direction of a circuit between sites, over an interval: how full it was, who filled it, and
// how TCP fared over it.
struct CircuitRecord {
  static constexpr size_t kMaxPaths = 256;
  static constexpr size_t kMaxFillers = 5;

  struct Path {
    std::string src;
    std::string dst;
    uint64_t segments = 0;
    uint64_t resent = 0;
    double rtt_us = 0;
    double least_rtt_us = 0;
    bool transit = false;  // it also crosses other circuits
  };

  struct Filler {
    std::string user;
    std::string program;
    std::string workflow;
    std::string via;
    std::string server;
    std::string file;
    double share = 0;
    uint64_t files = 0;  // if there are several, of which `file` is the largest
  };

  std::optional<double> t;
  double interval_s = 60;
  std::string circuit;
  std::string from;
  std::string to;
  std::optional<double> utilisation;
  std::optional<double> reverse_utilisation;  // a round trip meets that direction's queue too
  std::vector<Path> paths;
  std::vector<Filler> fillers;  // largest first
};

bool read_kind(std::string_view kind, const JsonValue& json, CircuitRecord& record);
nlohmann::ordered_json to_json(const CircuitRecord& record);

}  // namespace graylink
