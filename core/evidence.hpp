#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "core/record.hpp"

namespace graylink {

// A fair sample of a stream of times, of bounded size.
class Samples {
 public:
  static constexpr size_t kMost = 128;

  void add(double us);
  void add(const Samples& other);

  bool empty() const { return kept_.empty(); }
  size_t size() const { return kept_.size(); }
  std::vector<double> sorted() const;

 private:
  std::vector<float> kept_;
  uint64_t seen_ = 0;
};

// The sum of the observations of one flow.
struct Sums {
  uint64_t sent = 0;
  uint64_t lost = 0;
  uint64_t lost_forward = 0;
  uint64_t lost_return = 0;
  bool knows_direction = true;  // whether every observation had lost_forward and lost_return
  bool software_clock = false;
  Samples rtt;
  Samples responder;

  void add(const Sums& other);
};

// Everything that the sensors have said, summed by flow. Names stay as the records spelled them,
// so that records and topologies may come in any order.
class Evidence {
 public:
  static constexpr size_t kMaxFlows = 4'000'000;

  using NameId = uint32_t;
  using PathId = uint32_t;
  static constexpr PathId kNoPath = UINT32_MAX;
  static constexpr int32_t kAbsent = -1;

  struct FlowKey {
    NameId src = 0;
    NameId dst = 0;
    PathId path = kNoPath;
    PathId return_path = kNoPath;
    int32_t sport = kAbsent;
    int32_t return_sport = kAbsent;
    int32_t flow_label = kAbsent;
    int32_t tclass = kAbsent;
    uint32_t size = 0;
    Observation::Kind kind = Observation::Kind::flow;

    bool operator==(const FlowKey&) const = default;

    template <class H>
    friend H AbslHashValue(H h, const FlowKey& k) {  // NOLINT(readability-identifier-naming)
      return H::combine(std::move(h), k.src, k.dst, k.path, k.return_path, k.sport, k.return_sport,
                        k.flow_label, k.tclass, k.size, k.kind);
    }
  };

  // A flow whose tally is empty only tells its path.
  struct Flow {
    FlowKey key;
    Sums tally;
  };

  void add(const Record& record);

  // Something that the reader of the verdict should know about the input.
  void note(std::string text) { notes_.push_back(std::move(text)); }

  const std::vector<Flow>& flows() const { return flows_; }
  const std::vector<std::string>& names() const { return names_; }
  const std::vector<Path>& paths() const { return paths_; }
  const std::vector<NicRecord>& nics() const { return nics_; }
  const std::vector<AbsenceRecord>& absences() const { return absences_; }
  const Topology& recorded_topology() const { return recorded_topology_; }
  const std::map<std::string, uint64_t>& unknown_kinds() const { return unknown_kinds_; }
  const std::vector<std::string>& notes() const { return notes_; }

 private:
  void add_observation(const Observation& observation);
  NameId intern(const std::string& name);
  PathId intern(const std::optional<Path>& path);

  std::vector<Flow> flows_;
  std::vector<std::string> names_;
  std::vector<Path> paths_;
  absl::flat_hash_map<FlowKey, uint32_t> flow_ids_;
  absl::flat_hash_map<std::string, NameId> name_ids_;
  absl::flat_hash_map<std::string, PathId> path_ids_;
  std::vector<NicRecord> nics_;
  std::vector<AbsenceRecord> absences_;
  Topology recorded_topology_;
  std::map<std::string, uint64_t> unknown_kinds_;
  std::vector<std::string> notes_;
};

}  // namespace graylink
