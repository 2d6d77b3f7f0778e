#pragma once

#include <deque>
#include <map>
#include <set>
#include <tuple>

#include "core/evidence/series.hpp"
#include "core/evidence/slow_spell.hpp"
#include "core/records/job_record.hpp"
#include "core/records/observation.hpp"

namespace graylink {

// Keeps the processes that use RDMA, their QPs and their pace, and turns their completions into
// observations of flows.
class JobLog {
 public:
  static constexpr size_t kMaxEntries = 400'000;  // processes, QPs and NCCL peers together
  static constexpr size_t kMaxCohortsPerQp = 16;
  static constexpr Tick kKept = 60 * kTicksPerSecond;  // a live entry that is not heard of

  // Posts that a healthy fabric would complete in the same time.
  struct Cohort {
    uint32_t bytes = 0;      // rounded down to a quarter of an octave
    uint8_t work_class = 0;  // above 0: the octave of the queue's depth, and whether they are reads

    static Cohort of(const Completion& completion);
    auto operator<=>(const Cohort&) const = default;
  };

  struct Times {
    float usual_us = 0;  // lately
    float best_us = 0;   // the least that has been usual
    uint32_t samples = 0;
  };

  struct Qp {
    QpReport latest;  // without its samples, and with the sums of all its counts
    uint64_t rnr_samples = 0;
    std::map<Cohort, Times> times;
    SlowSpell spell;
    double seconds = 0;
    double latest_bytes_per_s = 0;
    bool reads = false;
    bool outlived_peer = false;  // it ran out of retries after the other end had gone
    Tick heard = 0;

    // The bytes of a read come the other way, and are not told apart.
    double least_sent_per_s() const;
  };

  struct Interval {
    float turn_us = 0;
    float held_share = 0;  // of the time
    float bytes_per_s = 0;
    Tick heard = 0;
  };

  struct Process {
    JobProcess identity;
    std::map<std::pair<std::string, uint32_t>, Qp> qps;  // by their two ends and number
    std::deque<Interval> intervals;
    Progress progress;
    std::map<std::pair<std::string, uint32_t>, NcclReport> nccl;  // sums, by collective and peer
    Tick heard = 0;
  };

  using Processes = std::map<std::pair<std::string, uint32_t>, Process>;  // by host and pid

  // The work class of a QP of which nothing is known but that it timed out.
  static constexpr uint8_t kTimeoutOnly = UINT8_MAX;

  // What one QP saw of its path. Its `lost` counts round trips.
  struct QpFlow {
    Observation seen;
    uint32_t qpn = 0;
    uint32_t remote_qpn = 0;  // 0 if it is unknown
    uint8_t work_class = 0;
  };

  // `now` is given if the evidence is live.
  std::vector<QpFlow> add(const JobRecord& record, std::optional<Tick> now);

  const Processes& processes() const { return processes_; }
  uint64_t refused() const { return refused_; }

  // The QP at the other end, if it has reported.
  const Qp* peer_of(const Qp& qp) const;

 private:
  // A LID is unique only in its subnet, so a peer is known by all that both ends of a QP report:
  // the job, and the LID and QP number of this end and of the other.
  using LidPair = std::tuple<std::string, std::string, uint32_t, std::string, uint32_t>;

  std::string peer_by_lid(const JobRecord& record, const Qp& qp);
  template <class Map>
  Map::mapped_type* entry(Map& map, const Map::key_type& key);
  std::vector<QpFlow> add_qp(const JobRecord& record, Process& process, bool is_live);
  void forget_before(Tick when);

  Processes processes_;
  std::map<std::pair<std::string, uint32_t>, const Qp*> by_number_;  // and source
  std::map<LidPair, std::set<const Qp*>> by_lids_;
  size_t entries_ = 0;
  uint64_t refused_ = 0;
  Tick tidied_ = 0;
};

// What the ranks of one job share: Slurm's id, else the user and the workflow or program.
std::string job_key(const JobProcess& process);

// "job 4211 (alice, python)"
std::string job_label(const JobProcess& process);

}  // namespace graylink
