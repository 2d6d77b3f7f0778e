#pragma once

#include <variant>

#include "core/evidence/circuit_log.hpp"
#include "core/evidence/counts.hpp"
#include "core/evidence/drift_log.hpp"
#include "core/records/job_record.hpp"
#include "core/records/port_record.hpp"

namespace graylink {

namespace fact {

// Sums over a group of flows.
struct Flows {
  enum class Group {
    over,      // known to meet the suspect
    maybe,     // with untraced paths that may meet it
    small,     // known to meet it, with packets too small to feel all of the fault
    opposite,  // over the other direction of its cable
    control,   // clear of every fault
  };

  Group group = Group::over;
  size_t flows = 0;
  size_t affected = 0;
};

struct Loss : Flows {
  double sent = 0;
  double lost = 0;
};

struct Delay : Flows {
  double us = 0;  // beyond their peers; for control flows, the whole round trip
};

// An observation that has no figure.
enum class Sign {
  self_probes_agree,
  some_tuples_only,
  sprayed_loss,
  sprayed_delay,
  delay_varies,
  probes_only_wait,
  flows_also_queue,
  counters_are_clean,
  agent_is_silent,
  reaches_no_one,
  full_rate,
};

// NIC pairs whose connections timed out.
struct Timeouts {
  size_t over = 0;  // that may have met the suspect
  size_t all = 0;
};

struct Outages {
  size_t count = 0;
};

struct LatePackets {
  size_t flows = 0;
  double share = 0;
  double share_elsewhere = 0;
};

struct HostTime {
  bool is_responder = false;  // or else the prober
  double us = 0;
  double usual_us = 0;
};

// How much longer a cable takes than its siblings over the bytes by which the probes differ.
struct Serialisation {
  size_t flows = 0;
  double bytes = 0;
  double excess_us = 0;
  double error_us = 0;
  bool is_with_past = false;  // against its own past instead
};

// Some of the flows over a bundle take longer over a large probe.
struct SlowMember {
  size_t slow_flows = 0;
  size_t flows = 0;
  double bytes = 0;
  double excess_us = 0;
};

// The rate at which the closest trains arrive.
struct Trains {
  size_t count = 0;
  double gbps = 0;
  double usual_gbps = 0;
};

// A link sends at its full rate for as long as a queue stands.
struct StandingQueue {
  double share = 0;  // of the time
  double carried_gbps = 0;
};

struct OwnQueue {
  double wait_us = 0;
};

struct UpstreamQueues {
  std::vector<std::string> places;
};

struct HeavySenders {
  std::vector<std::string> nics;
};

// From here on, a port is named as Ports::name_of() does.
struct PortLoad {
  std::string port;
  double share = 0;
};

struct Damage {
  std::string port;
  Counts counts;
};

// A cut-through switch passes on damaged frames, which these ports behind it count.
struct StompedFrames {
  size_t ports = 0;
};

struct FecRatio {
  std::string port;
  double ratio = 0;
  std::optional<double> rose_from;
};

struct OpticalPower {
  std::string port;
  bool is_received = false;
  double dbm = 0;
  double limit_dbm = 0;
};

struct LinkDowns {
  std::string port;
  double downs = 0;
  double retrainings = 0;  // with neither, it was up and is down
};

struct DriverErrors {
  std::string port;
  double count = 0;
};

struct Pauses {
  enum class Role { sent, own_storm, tripped_watchdog, paused_port, held_up };

  Role role = Role::sent;
  std::string port;
  double share = 0;  // of the time; 0 if only frames are counted
  double frames = 0;
};

struct EcnMarks {
  std::string port;
  bool is_nic = false;
  double share = 0;
};

struct Discards {
  std::string port;
  double packets = 0;
};

struct PortRate {
  enum class Reference { past, topology, siblings, both_ends };

  std::string port;
  double gbps = 0;
  Reference reference = Reference::past;
  double reference_gbps = 0;
};

struct PcieRate {
  PcieLink link;
  double share = 0;  // of its siblings' bandwidth
};

struct SequenceErrors {
  bool are_gaps = false;  // or else NAKs
  std::vector<std::string> nics;
  double events = 0;
  double packets = 0;
};

// What a sensor said in its own words.
struct Reported {
  std::string text;
  uint64_t times = 1;
};

struct OddSetting {
  std::string nic;
  std::string value;
  DriftLog::OddSetting setting;
};

struct Throughput {
  enum class Reference { siblings, expectation, baseline };

  std::string link;  // empty for the whole fabric
  size_t transfers = 0;
  double gbps = 0;
  Reference reference = Reference::siblings;
  double reference_gbps = 0;
};

struct SlowerThanBaseline {
  drift::Baseline::RoundTrip baseline;
  double us = 0;
  size_t flows = 0;
};

struct Straggler {
  JobProcess process;
  size_t peers = 0;  // the ranks that it was compared with
  double turn_us = 0;
  double usual_turn_us = 0;
  double held_share = 0;  // of the time, beyond theirs
};

}  // namespace fact

// One piece of evidence. report/sentences.cpp puts each into words.
using Fact =
    std::variant<fact::Loss, fact::Delay, fact::Sign, fact::Timeouts, fact::Outages,
                 fact::LatePackets, fact::HostTime, fact::Serialisation, fact::Trains,
                 fact::SlowMember, fact::StandingQueue, fact::OwnQueue, fact::UpstreamQueues,
                 fact::HeavySenders, fact::PortLoad, fact::Damage, fact::StompedFrames,
                 fact::FecRatio, fact::OpticalPower, fact::LinkDowns, fact::DriverErrors,
                 fact::Pauses, fact::EcnMarks, fact::Discards, fact::PortRate, fact::PcieRate,
                 fact::SequenceErrors, fact::Reported, fact::OddSetting, fact::Throughput,
                 fact::SlowerThanBaseline, fact::Straggler, CircuitLog::Reading>;

}  // namespace graylink
