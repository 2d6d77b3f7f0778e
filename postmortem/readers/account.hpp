#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "core/report/verdict.hpp"

// What the logs and dumps of a job and its hosts say, before anything is concluded from them.
namespace graylink::postmortem {

// Who wrote a line, and when. What is unknown is empty.
struct Origin {
  std::string host;
  std::optional<uint32_t> rank;
  uint32_t pid = 0;
  std::optional<double> t;         // Unix seconds
  bool has_year = true;            // if not, `t` is in the current one
  std::optional<double> uptime_s;  // of a kernel's line
  std::string device;              // that the line is known to be about
};

// One thing that happened, perhaps several times.
struct Event {
  enum class What {
    // To a NIC.
    link_down,
    link_up,
    overheating,
    bad_module,
    pcie_corrected,
    pcie_failed,
    fatal_error,
    // To a process or its host.
    crash,
    node_lost,   // the scheduler no longer hears from it
    exited,      // with a status that gives no reason
    host_fault,  // a GPU's, or the out-of-memory killer
    absent,      // a barrier names it
    cancelled,
    bad_setup,
    on_sockets,  // NCCL found no RDMA device
    // To a connection.
    timeout,
    flush,
    failed_completion,
    peer_closed,
    // To a collective.
    watchdog,
    aborted,
    remark,
  };

  static constexpr uint32_t kRetriesExceeded = 12;

  What what = What::remark;
  Origin origin;
  bool of_kernel = false;
  std::string device;
  std::string address;   // that NIC's
  std::string peer;      // a host's name, or the address of its sockets
  std::string peer_nic;  // an address, or "LID 7"
  uint32_t status = 0;   // an ibv_wc_status
  std::string detail;    // the log's own words, or a collective

  uint32_t file = 0;
  uint64_t line = 0;  // of the first time
  uint64_t last_line = 0;
  uint64_t count = 1;
  Moment::Role role = Moment::Role::context;

  // Makes it the failed completion of this status.
  void set_status(uint32_t value);

  // "gpu1/mlx5_0", "rank 3 on gpu1", or empty.
  std::string who() const;
};

// How far one rank got in one process group. Collectives are numbered within their group.
struct Stand {
  int64_t entered = -1;
  int64_t finished = -1;
  std::optional<int64_t> waits_in;  // its first collective that has not finished
  std::string collective;           // that one, or else its last: "all_reduce"
};

struct RankState {
  std::map<std::string, Stand> stands;  // by group
  bool waits = false;
  std::vector<std::pair<std::string, uint32_t>> waits_for;  // a group, and a peer's place in it
  std::map<int64_t, int64_t> completed;                     // by its own number for a group
  std::string last_group;                                   // of its latest collective
  std::string dump;  // the file, if this is not just from a log
};

struct ProcessGroup {
  std::string description;
  std::vector<uint32_t> members;  // empty if unknown
  std::optional<int64_t> number;  // that some member has for it
};

// A rank that the others wait for.
struct Straggler {
  std::optional<uint32_t> rank;
  std::string host;
  std::string evidence;
  double confidence = 0;
  bool is_alive = true;  // if not, it may also be cut off
};

// One result of nccl-tests or perftest.
struct Run {
  struct End {
    std::string host;
    std::string device;
    std::string address;

    auto operator<=>(const End&) const = default;
  };

  std::string test;  // only runs of one test are compared
  bool is_collective = false;
  std::vector<End> ends;
  double gbps = 0;
  std::string source;
};

struct Account {
  static constexpr size_t kMaxEvents = 50'000;
  static constexpr uint32_t kMaxRanks = 1 << 20;

  struct File {
    std::string name;
    uint64_t lines = 0;
  };

  std::vector<File> files;
  std::vector<Event> events;
  std::map<std::string, std::string> hosts;                            // by an address of theirs
  std::map<std::pair<std::string, std::string>, std::string> devices;  // by host and PCI address
  std::map<uint32_t, std::string> rank_hosts;
  uint32_t world_size = 0;    // 0 if unknown
  bool has_launcher = false;  // so that Slurm's tasks are not the ranks
  bool has_logs = false;      // that were understood, whatever they held
  std::string job;            // Slurm's id

  std::map<uint32_t, RankState> ranks;
  std::map<std::string, ProcessGroup> groups;
  std::vector<Straggler> stragglers;
  std::vector<Run> runs;
  std::vector<std::string> notes;

  // Counts it with an earlier one that is alike.
  void add(Event event);

  // Whether the first came before the second; false if that is unknown.
  static bool precedes(const Event& first, const Event& second);

  std::string source_of(const Event& event) const;  // "FILE:LINE"
  std::string host_of(uint32_t rank) const;
  bool empty() const;

  std::map<std::tuple<Event::What, uint32_t, std::optional<uint32_t>, std::string>, size_t> index;
};

}  // namespace graylink::postmortem
