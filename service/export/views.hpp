#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/report/verdict.hpp"
#include "core/topology/link_name.hpp"
#include "counters/totals.hpp"
#include "verbs/tracer/counts.hpp"

// What the hub and the agent show of themselves to the exporters and the page. Times are Unix
// seconds, counts run from the start of the process, and whatever is unknown is absent.
namespace graylink::service {

struct AgentHealth {
  enum class State { reporting, troubled, silent };

  std::string host;
  std::string version;
  State state = State::reporting;
  double last_heard = 0;
  uint32_t nics = 0;
  std::vector<std::string> problems;  // a sensor that cannot run, and why
  std::optional<double> cpu_ratio;    // of one core
  std::optional<uint64_t> resident_bytes;
  std::optional<uint64_t> spooled_bytes;
};

struct SilenceView {
  std::string target;  // as the operator named it
  std::string reason;
  double until = 0;
  std::vector<uint64_t> findings;  // the ids of the open findings that it covers
};

// A cable whose trouble keeps coming back, whether or not it has a finding now.
struct SuspectCable {
  CableEnd a;
  CableEnd b;
  size_t incidents = 0;  // this week
  size_t link_downs = 0;
  std::string reason;
};

struct HubCounts {
  uint64_t batches = 0;  // accepted: agents' reports and posted observations
  uint64_t duplicate_batches = 0;
  uint64_t received_bytes = 0;
  std::map<std::string, uint64_t> refused;  // requests, by a reason from a fixed set of words
  uint64_t store_errors = 0;
  uint64_t webhook_errors = 0;
  uint64_t webhook_dropped = 0;  // calls that were given up
  uint64_t history_dropped = 0;  // rows that found no room while the store was down
  uint64_t drained_hosts = 0;    // that hold a place under the cap
  bool history_store_up = true;
  bool wan_store_up = true;
  double update_seconds = 0;  // how long the latest run of the core took

  bool store_up() const { return history_store_up && wan_store_up; }
};

// The hub at one moment. It is shared between threads, and never changed once published.
struct HubView {
  double now = 0;
  double started = 0;
  uint64_t last_earlier_id = 0;  // findings up to this one opened before this process started
  double clock_offset = 0;       // added to a time in a Verdict or a Finding, it gives Unix seconds

  std::shared_ptr<const Verdict> verdict = std::make_shared<const Verdict>();
  std::vector<Finding> closed;  // the most recent, newest first
  std::vector<AgentHealth> agents;
  std::vector<SilenceView> silences;
  std::map<uint64_t, size_t> times_this_week;  // by open finding, where that is more than one
  std::vector<SuspectCable> suspects;
  HubCounts counts;
};

struct LinkSample {
  double begin = 0;
  double end = 0;
  LinkReading reading;
};

// One link's stored readings since a time, oldest first, at any resolution. It may throw Error.
using LinkHistory =
    std::function<std::vector<LinkSample>(const Topology& fabric, LinkId link, double since)>;

struct ProbeTotals {
  std::string device;
  uint32_t port = 1;
  uint64_t sent = 0;
  uint64_t lost = 0;
  uint32_t flows = 0;
  std::optional<double> median_rtt_us;  // lately
};

struct CollectorRun {
  std::string name;
  bool success = false;
  double seconds = 0;
};

struct KernelDrops {
  std::string function;
  std::string reason;
  uint64_t packets = 0;
};

struct WanOutboxCounts {
  uint64_t spooled_bytes = 0;
  uint64_t folded_batches = 0;
  uint64_t dropped_batches = 0;
  uint64_t dropped_bytes = 0;  // of the traffic that those told of
};

struct AgentView {
  double started = 0;
  std::vector<ProbeTotals> probes;
  counters::Sweep sweep;                 // the latest
  std::vector<CollectorRun> collectors;  // the sensors other than the counters
  std::vector<KernelDrops> drops;
  std::shared_ptr<const tracer::TraceCounts> trace;  // null unless syscalls are traced
  std::optional<bool> hub_up;                        // absent when it has no hub
  uint64_t spooled_bytes = 0;
  uint64_t dropped_reports = 0;  // for want of room in the spool, or because the hub refused them
  std::optional<WanOutboxCounts> wan;
  double trace_s_per_flow = 0.01;  // the hub lets this host trace one flow of probes in this time
};

}  // namespace graylink::service
