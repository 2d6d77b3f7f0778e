#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/container/inlined_vector.h>

#include "core/evidence/clocks.hpp"
#include "core/evidence/counts.hpp"
#include "core/evidence/tally.hpp"

namespace graylink {

struct Logs;

// Everything that the sensors have said, summed by flow or port and by time. Names stay as the
// records spelled them, so that records and topologies may come in any order.
class Evidence {
 public:
  static constexpr size_t kMaxFlows = 4'000'000;
  static constexpr size_t kMaxPorts = 1'000'000;

  // How long live evidence is kept. Switches are polled rarely, and a link flaps more rarely still.
  static constexpr Tick kFlowWindow = 30 * kTicksPerSecond;
  static constexpr Tick kPortWindow = 120 * kTicksPerSecond;

  using NameId = uint32_t;
  using HopId = uint32_t;
  using PathId = uint32_t;
  using Hops = absl::InlinedVector<HopId, 6>;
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
    int32_t qpn = kAbsent;  // of a job's flow
    int32_t remote_qpn = kAbsent;
    uint32_t size = 0;
    uint8_t work_class = 0;  // as JobLog::Cohort has it
    Observation::Kind kind = Observation::Kind::flow;

    bool operator==(const FlowKey&) const = default;

    template <class H>
    friend H AbslHashValue(H h, const FlowKey& k) {  // NOLINT(readability-identifier-naming)
      return H::combine(std::move(h), k.src, k.dst, k.path, k.return_path, k.sport, k.return_sport,
                        k.flow_label, k.tclass, k.qpn, k.remote_qpn, k.size, k.work_class, k.kind);
    }
  };

  // Which agent told of a flow or a port.
  struct Source {
    uint32_t reporter = 0;
    std::optional<Tick> changed;  // when it took over from another
  };

  struct Flow {
    FlowKey key;
    Series<Tally> series;  // in the ticks of its source
    Tick last_arrival = 0;
    std::optional<Tick> last_loss;  // by arrival
    Source source;
    bool measured = false;  // if not, it only tells its path
    bool timed = false;
    bool delivered = false;
  };

  struct Port {
    PortRecord state;  // the latest of each value, without counts
    NameId nic = 0;    // if it is a NIC's
    Series<Counts> series;
    Counts past;    // what has left the window
    Counts latest;  // of the record that arrived last
    Tick last_arrival = 0;
    Source source;
    bool was_up = false;
    double best_gbps = 0;
  };

  Evidence();
  Evidence(Evidence&&) noexcept;
  Evidence& operator=(Evidence&&) noexcept;
  ~Evidence();

  void add(const Record& record);

  // Something that the reader of the verdict should know about the input.
  void note(std::string text) { notes_.push_back(std::move(text)); }

  // Makes the evidence live: what is added from now on arrives at this time, and ages.
  void set_time(Tick now) { now_ = now; }
  bool is_live() const { return now_.has_value(); }
  Tick now() const { return now_.value_or(0); }
  // What is added from now on comes from the agent on this host, or if it is empty, from no agent.
  void set_reporter(const std::string& host);
  // Null if the window may hold the word of several.
  const std::string* reporter(const Source& source) const;

  // The flow of observations like this one, and a tally for it that needs no lookup.
  uint32_t flow_of(const Observation& like);
  void add(uint32_t flow, const Tally& tally, std::optional<double> t = {});

  // Drops what was measured to and from these NICs since a time.
  void forget(std::span<const std::string> nics, Tick since);

  // The same live evidence without the flows and ports that have been silent since a time. Flows
  // and names have other ids in it.
  Evidence without_idle(Tick since) &&;

  Timeline timeline() const;

  const std::vector<Flow>& flows() const { return flows_; }
  const std::vector<Port>& ports() const { return ports_; }
  const std::vector<std::string>& names() const { return names_; }
  const std::vector<Hop>& hops() const { return hops_; }
  const std::vector<Hops>& paths() const { return paths_; }
  Path path(PathId id) const;

  // The flows in the order in which something new was learned of them, some more than once.
  const std::vector<uint32_t>& news() const { return news_; }

  const std::vector<NicRecord>& nics() const { return nics_; }
  const std::vector<AbsenceRecord>& absences() const { return absences_; }
  const Topology& recorded_topology() const { return recorded_topology_; }
  const std::map<std::string, uint64_t>& unknown_kinds() const { return unknown_kinds_; }
  const std::vector<std::string>& notes() const { return notes_; }
  bool is_of_check() const { return is_of_check_; }
  const Logs& logs() const { return *logs_; }

 private:
  // One for each kind of record that is evidence.
  void take(const Observation& observation);
  void take(const PortRecord& record);
  void take(const NicRecord& nic);
  void take(const AbsenceRecord& absence) { absences_.push_back(absence); }
  void take(const TopologyRecord& declared) { recorded_topology_.merge(declared.topology); }
  void take(const Boxed<JobRecord>& job);
  void take(const Boxed<CircuitRecord>& circuit);
  void take(const Boxed<DriftRecord>& drift);
  void take(const Boxed<DriverRecord>& event);
  void take(const Boxed<EventRecord>& event);
  void take(const RecordingHeader& header);
  void take(const UnknownRecord& unknown);
  void take(const auto& /*other*/) {}

  FlowKey key_of(const Observation& like);
  void observe(const FlowKey& key, const Observation& observation);
  void note_source(Source& source, bool is_new) const;
  uint32_t port_of(const PortRecord& record);
  uint32_t flow_of(const FlowKey& key);
  NameId intern(const std::string& name);
  PathId intern(const std::optional<Path>& path);

  std::optional<Tick> now_;
  Tick last_arrival_ = 0;
  uint32_t reporter_ = 0;
  std::vector<std::string> reporters_{""};
  absl::flat_hash_map<std::string, uint32_t> reporter_ids_{{"", 0}};
  Clocks clocks_;       // by name
  Clocks port_clocks_;  // by port

  std::vector<Flow> flows_;
  std::vector<Port> ports_;
  std::vector<std::string> names_;
  std::vector<Hop> hops_;
  std::vector<Hops> paths_;
  std::vector<uint32_t> news_;
  std::vector<NicRecord> nics_;

  absl::flat_hash_map<FlowKey, uint32_t> flow_ids_;
  absl::flat_hash_map<std::string, uint32_t> port_ids_;
  absl::flat_hash_map<std::string, NameId> name_ids_;
  absl::flat_hash_map<std::string, HopId> hop_ids_;
  absl::flat_hash_map<Hops, PathId> path_ids_;
  absl::flat_hash_map<std::string, size_t> latest_nics_;
  absl::flat_hash_map<std::tuple<NameId, NameId, int32_t, int32_t>, uint32_t> latest_traces_;

  bool is_of_check_ = false;
  std::vector<AbsenceRecord> absences_;
  Topology recorded_topology_;
  std::map<std::string, uint64_t> unknown_kinds_;
  std::vector<std::string> notes_;
  std::unique_ptr<Logs> logs_;
};

}  // namespace graylink
