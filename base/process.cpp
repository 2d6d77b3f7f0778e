#include "base/process.hpp"

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <span>

#include <fcntl.h>
#include <fmt/core.h>
#include <pwd.h>
#include <strings.h>
#include <sys/stat.h>

#include "base/environment.hpp"
#include "base/fd.hpp"

namespace graylink {
namespace {

constexpr size_t kMaxFileBytes = size_t{4} << 20;
constexpr size_t kMaxValueBytes = 255;
constexpr uint64_t kMaxHeterogeneousParts = 128;

std::string read_whole(const std::string& path) {
  const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string text;
  std::array<char, 16'384> buffer{};
  while (file && text.size() < kMaxFileBytes) {
    const ssize_t count = read(file.get(), buffer.data(), buffer.size());
    if (count <= 0) break;
    text.append(buffer.data(), static_cast<size_t>(count));
  }
  return text;
}

// The pieces that are not empty.
std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  while (!text.empty()) {
    const std::string_view piece = text.substr(0, text.find(separator));
    if (!piece.empty()) pieces.push_back(piece);
    text.remove_prefix(std::min(piece.size() + 1, text.size()));
  }
  return pieces;
}

// Matches one component of a path. The text that the pattern's last * matched is left in `starred`.
bool matches(std::string_view pattern, std::string_view text, std::string_view& starred) {
  const size_t first = pattern.find('*');
  if (first == std::string_view::npos) return pattern == text;
  const size_t last = pattern.rfind('*');
  const std::string_view tail = pattern.substr(last + 1);
  if (!text.starts_with(pattern.substr(0, first))) return false;
  text.remove_prefix(first);
  for (const std::string_view piece : split(pattern.substr(first, last - first), '*')) {
    const size_t at = text.find(piece);
    if (at == std::string_view::npos) return false;
    text.remove_prefix(at + piece.size());
  }
  if (!text.ends_with(tail)) return false;
  starred = text.substr(0, text.size() - tail.size());
  return true;
}

// What the pattern's last * matches in any of the cgroups; without a *, its last level.
std::string find_in_cgroups(std::string_view cgroups, std::string_view pattern) {
  const std::vector<std::string_view> wanted = split(pattern, '/');
  if (wanted.empty()) return "";
  for (const std::string_view line : split(cgroups, '\n')) {
    const std::vector<std::string_view> levels = split(line, '/');
    for (size_t start = 0; start + wanted.size() <= levels.size(); start++) {
      std::string_view found = wanted.back();
      const auto fits = [&](auto part, auto level) { return matches(part, level, found); };
      if (std::ranges::equal(wanted, std::span(levels).subspan(start, wanted.size()), fits)) {
        return std::string(found);
      }
    }
  }
  return "";
}

std::string slurm_id_in(std::string_view cgroups) {
  if (cgroups.find("slurm") == std::string_view::npos) return "";
  return find_in_cgroups(cgroups, "job_*");
}

// From 26.05 Slurm names a job's cgroup by its SLUID, which is "s" and 13 digits of base 32.
std::string sluid_in(std::string_view cgroups) {
  const std::string digits = find_in_cgroups(cgroups, "*slurmstepd*.scope/s*");
  const bool is_one =
      digits.size() == 13 &&
      digits.find_first_not_of("0123456789ABCDEFGHJKMNPQRSTVWXYZ") == std::string::npos;
  return is_one ? 's' + digits : "";
}

// The step's daemon has a cgroup beside its tasks', and calls itself "slurmstepd: [36.0]".
std::string number_of_sluid(std::string_view cgroups, const std::string& proc_root) {
  const size_t path = cgroups.find("0::/");
  const size_t tasks = cgroups.find("/user/", cgroups.find(sluid_in(cgroups) + "/step_", path));
  if (tasks == std::string_view::npos) return "";
  const std::string daemons =
      read_whole(fmt::format("{}/../sys/fs/cgroup{}/slurm/cgroup.procs", proc_root,
                             cgroups.substr(path + 3, tasks - path - 3)));
  for (const std::string_view pid : split(daemons, '\n')) {
    constexpr std::string_view kTitle = "slurmstepd: [";
    const std::string title = read_whole(fmt::format("{}/{}/cmdline", proc_root, pid));
    const size_t end = title.find_first_not_of("0123456789", kTitle.size());
    if (title.starts_with(kTitle) && end > kTitle.size())
      return title.substr(kTitle.size(), end - kTitle.size());
  }
  return "";
}

// A pod on the host's network has the node's name. This process has it too, unless it is itself in
// a pod with a name of its own.
bool is_name_of_node(const std::string& name) {
  constexpr ino_t kFirstUtsNamespace = 0xEFFF'FFFE;
  struct stat space{};
  if (!environment("KUBERNETES_SERVICE_HOST").empty() &&
      (stat("/proc/self/ns/uts", &space) != 0 || space.st_ino != kFirstUtsNamespace))
    return false;
  std::array<char, 256> own{};
  gethostname(own.data(), own.size() - 1);
  return strcasecmp(own.data(), name.c_str()) == 0;
}

// Handles the systemd cgroup driver, and the cgroupfs driver with and without a QoS class.
std::string pod_uid_in(std::string_view cgroups) {
  for (const char* pattern : {"*kubepods*-pod*.slice", "kubepods/pod*", "kubepods/*/pod*"}) {
    std::string uid = find_in_cgroups(cgroups, pattern);
    std::ranges::replace(uid, '_', '-');
    if (!uid.empty()) return uid;
  }
  return "";
}

// Returns "train" for "train-7d9c5b6f4-x2k8q", "train-x2k8q" or "train-3".
std::string_view without_generated_suffixes(std::string_view pod) {
  // The alphabet of the suffixes that Kubernetes generates.
  constexpr std::string_view kDrawn = "bcdfghjklmnpqrstvwxz2456789";
  const auto strip = [&](std::string_view alphabet, size_t least, size_t most) {
    const size_t dash = pod.find_last_not_of(alphabet);
    if (dash == std::string_view::npos || dash == 0 || pod[dash] != '-') return;
    const size_t length = pod.size() - dash - 1;
    if (length >= least && length <= most) pod = pod.substr(0, dash);
  };
  strip(kDrawn, 5, 5);
  strip(kDrawn, 8, 10);
  strip("0123456789", 1, 10);
  return pod;
}

// The value of the first of these variables that has one.
std::string first_of(const std::vector<std::string_view>& entries,
                     const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    const std::string prefix = name + '=';
    const auto entry = std::ranges::find_if(entries, [&](auto e) { return e.starts_with(prefix); });
    if (entry != entries.end() && entry->size() > prefix.size()) {
      return std::string(entry->substr(prefix.size(), kMaxValueBytes));
    }
  }
  return "";
}

// The parts of a heterogeneous job are numbered on from the first.
std::string slurm_alias_in(const std::vector<std::string_view>& entries, const std::string& id) {
  const std::string array = first_of(entries, {"SLURM_ARRAY_JOB_ID"});
  const std::string task = first_of(entries, {"SLURM_ARRAY_TASK_ID"});
  if (!array.empty() && !task.empty()) return array + '_' + task;
  const std::string first = first_of(entries, {"SLURM_JOB_ID_HET_GROUP_0"});
  const uint64_t part =
      std::strtoull(id.c_str(), nullptr, 10) - std::strtoull(first.c_str(), nullptr, 10);
  return !first.empty() && part < kMaxHeterogeneousParts ? fmt::format("{}+{}", first, part) : "";
}

JobIdentity identify_job(std::string_view environment, std::string_view cgroups,
                         const JobRules& rules, std::string slurm_id) {
  const std::vector<std::string_view> entries = split(environment, '\0');
  // The cgroup comes first, because a process can change its own environment.
  JobIdentity job{.slurm_id = slurm_id.empty() ? slurm_id_in(cgroups) : std::move(slurm_id)};
  if (job.slurm_id.empty()) job.slurm_id = first_of(entries, {"SLURM_JOB_ID", "SLURM_JOBID"});
  if (job.slurm_id.empty()) job.slurm_id = sluid_in(cgroups);
  job.slurm_alias = slurm_alias_in(entries, job.slurm_id);
  job.slurm_name = first_of(entries, {"SLURM_JOB_NAME"});
  const std::string rank =
      first_of(entries, {"RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID"});
  if (uint32_t number = 0;
      std::from_chars(rank.data(), rank.data() + rank.size(), number).ec == std::errc())
    job.rank = number;

  const std::string pod_uid = pod_uid_in(cgroups);
  std::string pod = first_of(entries, {"POD_NAME"});
  if (pod.empty() && !(pod_uid + first_of(entries, {"KUBERNETES_SERVICE_HOST"})).empty()) {
    pod = first_of(entries, {"HOSTNAME"});
    if (is_name_of_node(pod)) pod.clear();
  }
  std::string space = first_of(entries, {"POD_NAMESPACE"});
  if (!space.empty()) space += '/';
  job.pod = pod.empty() ? pod_uid : space + pod;

  const auto offer = [&](std::string name) {
    if (job.workflow.empty()) job.workflow = std::move(name);
  };
  offer(first_of(entries, rules.variables));
  for (const std::string& pattern : rules.cgroups) offer(find_in_cgroups(cgroups, pattern));
  offer(first_of(entries, {"GRAYLINK_WORKFLOW"}));
  offer(job.slurm_name);
  if (!job.slurm_id.empty()) offer("slurm-" + job.slurm_id);
  if (!pod.empty()) offer(space + std::string(without_generated_suffixes(pod)));
  if (!pod_uid.empty()) offer("pod-" + pod_uid);
  return job;
}

}  // namespace

JobIdentity job_of(std::string_view environment, std::string_view cgroups, const JobRules& rules) {
  return identify_job(environment, cgroups, rules, "");
}

uint32_t process_of_thread(uint32_t thread) {
  const std::string status = read_whole(fmt::format("/proc/{}/status", thread));
  const size_t digits = status.find_first_of("0123456789", status.find("\nTgid:"));
  if (digits != std::string::npos)
    std::from_chars(status.data() + digits, status.data() + status.size(), thread);
  return thread;
}

std::string login_name(uint32_t uid) {
  passwd entry{};
  passwd* found = nullptr;
  std::vector<char> buffer(4096);
  while (getpwuid_r(uid, &entry, buffer.data(), buffer.size(), &found) == ERANGE &&
         buffer.size() < kMaxFileBytes) {
    buffer.resize(buffer.size() * 4);
  }
  return found != nullptr ? found->pw_name : std::to_string(uid);
}

std::optional<ProcessIdentity> identify_process(int pid, const JobRules& rules,
                                                const std::string& proc_root) {
  const std::string folder = fmt::format("{}/{}/", proc_root, pid);
  const std::string status = '\n' + read_whole(folder + "status");
  const size_t line = status.find("\nUid:");
  const size_t digits = status.find_first_of("0123456789", line);
  if (digits == std::string::npos) return std::nullopt;

  ProcessIdentity process{.pid = pid};
  std::from_chars(status.data() + digits, status.data() + status.size(), process.uid);
  process.user = login_name(process.uid);
  process.program = read_whole(folder + "comm");
  if (process.program.ends_with('\n')) process.program.pop_back();
  const std::string cgroups = read_whole(folder + "cgroup");
  process.job = identify_job(read_whole(folder + "environ"), cgroups, rules,
                             sluid_in(cgroups).empty() ? "" : number_of_sluid(cgroups, proc_root));
  return process;
}

}  // namespace graylink
