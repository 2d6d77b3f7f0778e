#pragma once

#include <string>

#include "core/records/kind.hpp"
#include "core/topology/topology.hpp"

// The records that describe a recording, and measure nothing.
namespace graylink {

// A host that should have reported and did not.
struct AbsenceRecord {
  std::string name;
  std::string reason;
};

// The first line of a recording.
struct RecordingHeader {
  static constexpr uint64_t kVersion = 1;

  uint64_t version = kVersion;
  bool is_of_check = false;  // which is meant to have probes
  bool is_of_collect = false;
};

// The topology that was declared when a recording was made.
struct TopologyRecord {
  Topology topology;
};

// A kind that this release does not know. It is counted and skipped.
struct UnknownRecord {
  std::string kind;
};

bool read_kind(std::string_view kind, const JsonValue& json, NicRecord& nic);
nlohmann::ordered_json to_json(const NicRecord& nic);

bool read_kind(std::string_view kind, const JsonValue& json, AbsenceRecord& absence);
nlohmann::ordered_json to_json(const AbsenceRecord& absence);

bool read_kind(std::string_view kind, const JsonValue& json, RecordingHeader& header);
nlohmann::ordered_json to_json(const RecordingHeader& header);

bool read_kind(std::string_view kind, const JsonValue& json, TopologyRecord& record);
nlohmann::ordered_json to_json(const TopologyRecord& record);

bool read_kind(std::string_view kind, const JsonValue& json, UnknownRecord& unknown);
nlohmann::ordered_json to_json(const UnknownRecord& unknown);

}  // namespace graylink
