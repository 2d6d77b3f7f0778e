#pragma once

#include <map>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "core/records/kind.hpp"
#include "core/topology/path.hpp"

// What a job saw of its own transfers. docs/jobs.md describes each kind as a line of JSON.
namespace graylink {

// A field is empty when it is unknown.
struct JobProcess {
  std::string host;
  uint32_t pid = 0;
  std::string slurm_job;
  std::string pod;
  std::string workflow;
  std::string user;
  std::string program;
  std::string slurm_alias;  // "36_1" or "36+1"
  std::optional<uint32_t> rank;

  bool operator==(const JobProcess&) const = default;
};

// One timed post.
struct Completion {
  double us = 0;
  uint32_t bytes = 0;        // with the unsignalled requests that it stands for; 0 if unknown
  uint16_t depth = 0;        // signalled requests ahead of it
  double unattended_us = 0;  // how long it may have lain in its CQ before it was polled
  bool is_read = false;

  bool operator==(const Completion&) const = default;
};

// One QP during one interval.
struct QpReport {
  std::string device;
  uint32_t qpn = 0;
  uint32_t remote_qpn = 0;
  std::string src;  // an address, or HOST/DEVICE
  std::string dst;  // an address, a name or lid_name(); empty if unknown
  std::optional<uint16_t> lid;
  std::optional<uint16_t> sport;
  std::optional<uint8_t> tclass;
  std::optional<Path> path;
  std::string uncovered;  // why its transfers cannot be seen
  bool unlisted = false;  // it stands for QPs of this port that nothing lists, as those of DEVX
  bool ended = false;

  uint64_t bytes = 0;  // posted
  uint64_t requests = 0;
  std::map<std::string, uint64_t> errors;  // by status_name()
  std::vector<Completion> completions;
  std::vector<double> rnr_us;  // times that may hold a wait for the receiver, and say nothing

  bool operator==(const QpReport&) const = default;
};

// How long a process took from its receives to its next posts, during one interval.
struct RankReport {
  uint64_t bytes = 0;
  uint64_t turns = 0;  // that were timed
  double turn_us = 0;  // their mean
  double held_s = 0;   // an estimate for all turns together

  bool operator==(const RankReport&) const = default;
};

// One kind of collective's sends to one peer on one channel, during one interval.
struct NcclReport {
  struct Operation {
    uint32_t sequence = 0;
    uint32_t bytes = 0;
    double network_us = 0;

    bool operator==(const Operation&) const = default;
  };

  std::string communicator;
  std::string collective;
  uint32_t rank = 0;
  uint32_t peer = 0;
  uint32_t channel = 0;
  uint64_t operations = 0;
  uint64_t bytes = 0;
  double network_us = 0;
  double peer_wait_us = 0;
  double gpu_wait_us = 0;
  std::vector<Operation> latest;

  bool operator==(const NcclReport&) const = default;
};

struct JobRecord {
  std::optional<double> t;
  std::optional<double> interval_s;
  JobProcess process;
  std::variant<QpReport, RankReport, NcclReport> report;

  bool operator==(const JobRecord&) const = default;
};

constexpr std::string_view kRetriesExhausted = "retry_exc_err";
constexpr std::string_view kFlushed = "wr_flush_err";

// An ibv_wc_status as libibverbs names it, in lower case and without its prefix.
std::string status_name(uint32_t status);

// Stands for an InfiniBand peer until a record from it tells its name.
std::string lid_name(uint16_t lid);

bool read_kind(std::string_view kind, const JsonValue& json, JobRecord& record);
nlohmann::ordered_json to_json(const JobRecord& record);

}  // namespace graylink
