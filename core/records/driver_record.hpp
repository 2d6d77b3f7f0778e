#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/records/kind.hpp"

namespace graylink {

// One event of the RDMA syscall tracer; docs/trace.md describes its line of JSON. What is unknown
// is empty.
struct DriverRecord {
  enum class Event {
    error,       // a call failed
    mismatch,    // a process and the kernel disagree about an object
    hang,        // a call has not returned
    state,       // the kernel's view of a process that is older than the tracer
    suppressed,  // `count` events were held back
  };
  enum class Blame { unknown, application, configuration, network, driver };

  // A command that an mlx5 NIC's firmware refused.
  struct Firmware {
    uint32_t opcode = 0;
    uint32_t status = 0;
    uint32_t syndrome = 0;

    bool operator==(const Firmware&) const = default;
  };

  struct EarlierCall {
    std::string verb;
    std::string error;
    double ago_us = 0;
    double took_us = 0;

    bool operator==(const EarlierCall&) const = default;
  };

  Event event = Event::error;
  Blame blame = Blame::unknown;
  std::optional<double> t;  // Unix seconds
  std::string host;
  std::string device;
  std::string ip;  // the device's, by which a topology knows it

  std::optional<uint32_t> pid;
  std::optional<uint32_t> tid;
  std::string program;
  std::string user;
  std::string slurm_job;
  std::string pod;

  std::string verb;
  std::string arguments;           // under the names of libibverbs
  std::string error;               // "EINVAL"
  std::string function;            // the innermost one that failed, or the one that waits
  std::vector<std::string> stack;  // all that failed, or the kernel's stack; innermost first
  std::optional<Firmware> firmware;
  std::vector<EarlierCall> recent;  // oldest first
  std::optional<double> seconds;    // of a hang, so far

  std::string kind;    // of mismatch
  std::string object;  // "QP", "MR", "CQ", "PD", "GID" or "context"
  std::optional<uint32_t> qpn;
  std::string peer;  // the address of the QP's other end
  std::optional<uint32_t> peer_qpn;
  std::optional<uint32_t> handle;
  std::string application;  // the two views of it
  std::string kernel;
  std::optional<double> parted;           // when they came to differ, at the latest
  std::optional<double> parted_within_s;  // how much earlier it may have been
  bool informational = false;             // no harm was done

  std::string signal;       // that killed a process which left objects behind: "SIGKILL"
  bool needs_peer = false;  // only the other end's recording can narrow the cause down

  std::optional<uint64_t> count;
  std::string cause;
  std::string next_step;

  // "train (pid 41, Slurm job 7)"
  std::string who() const;
  // "modify_qp failed with EINVAL in ib_modify_qp_is_ok"
  std::string what() const;

  bool operator==(const DriverRecord&) const = default;
};

std::string_view name_of(DriverRecord::Event event);
std::string_view name_of(DriverRecord::Blame blame);

bool read_kind(std::string_view kind, const JsonValue& json, DriverRecord& record);
nlohmann::ordered_json to_json(const DriverRecord& record);

}  // namespace graylink
