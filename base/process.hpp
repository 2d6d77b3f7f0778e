#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Identifies a process: its user, its program and its job.
namespace graylink {

// A site's own rules for recognising jobs. They are tried in order, before the built-in ones.
struct JobRules {
  // Environment variables whose value names the workflow.
  std::vector<std::string> variables;
  // Patterns for part of a cgroup's path, such as "pipelines.slice/*.scope". Each * matches within
  // one component, and what the last one matches names the workflow.
  std::vector<std::string> cgroups;
};

// A field is empty when it is unknown. Users control all of this text, so do not trust it.
struct JobIdentity {
  std::string slurm_id;     // the number, or else the SLUID
  std::string slurm_alias;  // "36_1" in an array, or "36+1" in a heterogeneous job
  std::string slurm_name;
  std::string pod;  // "NAMESPACE/NAME", "NAME", or the pod's uid
  // The name under which many jobs are summed: by the site's rules, GRAYLINK_WORKFLOW, Slurm's job
  // name, "slurm-ID", or the pod's name without what its controller appended.
  std::string workflow;
  std::optional<uint32_t> rank;  // of this process, as its launcher numbers it

  bool operator==(const JobIdentity&) const = default;
};

struct ProcessIdentity {
  int pid = 0;
  uint32_t uid = 0;  // the real one
  std::string user;
  std::string program;
  JobIdentity job;
};

// `environment` is NAME=VALUE entries, each ended by a NUL. `cgroups` is a cgroup's path, or the
// text of /proc/PID/cgroup.
JobIdentity job_of(std::string_view environment, std::string_view cgroups,
                   const JobRules& rules = {});

// The process that a thread belongs to, or the thread itself if it has gone.
uint32_t process_of_thread(uint32_t thread);

// The login name, or the number if there is none. It may wait for a directory service.
std::string login_name(uint32_t uid);

// Nothing if the process has gone. Without the right to read its environment, its job comes from
// its cgroups alone.
std::optional<ProcessIdentity> identify_process(int pid, const JobRules& rules = {},
                                                const std::string& proc_root = "/proc");

}  // namespace graylink
