#pragma once

#include <array>
#include <map>

#include "verbs/tracer/recording.hpp"

// Joins the two sides of each connection, from a recording of each end.
namespace graylink::tracer {

// What one recording has of one QP.
struct QpSide {
  struct Step {
    double t = 0;
    std::string text;
  };

  std::string who;  // "train (pid 41) on gpu1"
  uint32_t pid = 0;
  uint32_t qpn = 0;
  uint32_t peer_qpn = 0;
  std::string peer;
  double connected = 0;
  std::optional<Step> end;  // how its process ended it
  std::vector<Step> steps;
  std::optional<DriverRecord> failure;  // its first
};

struct RecordedEnd {
  explicit RecordedEnd(LineReader& lines);

  std::vector<QpSide> qps;
  RecordingFacts facts;
};

struct Account {
  struct Step {
    double t = 0;
    size_t side = 0;
    std::string text;
  };

  std::array<const QpSide*, 2> sides{};
  std::vector<Step> steps;  // in order
  std::string cause;
  std::string next_step;
};

struct Joined {
  size_t connections = 0;
  std::vector<Account> failed;  // the first to fail first
};

// The result points into the two.
Joined join(const RecordedEnd& one, const RecordedEnd& other);

}  // namespace graylink::tracer
