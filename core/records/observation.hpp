#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/records/kind.hpp"
#include "core/topology/path.hpp"

namespace graylink {

// What happened to one 5-tuple during one interval. With a path and no counts, it tells the path
// of that 5-tuple to every other record.
struct Observation {
  enum class Kind {
    flow,   // `lost` counts packets from src to dst
    probe,  // `lost` counts round trips
  };
  enum class Clock { unstated, software, hardware };

  Kind kind = Kind::flow;
  std::optional<double> t;  // Unix seconds, by the sender's clock
  std::optional<double> interval_s;
  std::string src;  // a NIC's name or address
  std::string dst;
  std::optional<uint16_t> sport;
  std::optional<uint16_t> return_sport;
  std::optional<uint32_t> flow_label;  // tells flows apart where the source port is unknown
  std::optional<uint32_t> size;        // payload bytes a packet
  std::optional<uint8_t> tclass;

  uint64_t sent = 0;
  uint64_t lost = 0;
  // The lost round trips whose direction is known. Their sum is at most `lost`.
  std::optional<uint64_t> lost_forward;
  std::optional<uint64_t> lost_return;
  // Of `lost`, those among four or more in a row. A loss is known only a second or two after the
  // packets around it have been counted, so counts by time blur a short outage, and this does not.
  uint64_t lost_in_runs = 0;

  // Round trips over `path` and `return_path`, for either kind, without the responder's own time.
  std::vector<double> rtt_us;
  std::vector<double> responder_us;
  std::vector<double> prober_us;
  // How far apart the packets of a train arrived, at dst and back at src.
  std::vector<double> train_us;
  std::vector<double> return_train_us;
  Clock clock = Clock::unstated;

  std::optional<Path> path;
  std::optional<Path> return_path;

  bool has_counts() const { return sent > 0 || !rtt_us.empty(); }
  bool operator==(const Observation&) const = default;
};

bool read_kind(std::string_view kind, const JsonValue& json, Observation& o);
nlohmann::ordered_json to_json(const Observation& o);

// A path as a field of a record.
std::optional<Path> path_at(const JsonValue& json, std::string_view key);
void set_path(nlohmann::ordered_json& json, const char* key, const std::optional<Path>& path);

}  // namespace graylink
