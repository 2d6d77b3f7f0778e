#include "service/check/launcher.hpp"

#include <array>
#include <charconv>

#include <absl/strings/numbers.h>

#include "core/util/error.hpp"
#include "core/util/text.hpp"
#include "service/protocol/protocol.hpp"

namespace graylink::service {
namespace {

// Below the ephemeral ports. Jobs that share a host get different ones, by their ids.
constexpr uint16_t kFirstPort = 28'000;
constexpr uint16_t kPorts = 1000;

struct Launcher {
  const char* rank;
  const char* ranks;
  const char* local_ranks;
};

constexpr std::array<Launcher, 5> kLaunchers{{
    {"RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE"},
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE"},
    {"PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS"},
    {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_STEP_TASKS_PER_NODE"},
    {"SLURM_PROCID", "SLURM_NTASKS", "SLURM_TASKS_PER_NODE"},
}};

uint32_t parse_number(std::string_view text, std::string_view source, uint32_t least,
                      uint32_t most) {
  uint32_t value = 0;
  const char* end = text.data() + text.size();
  const auto result = std::from_chars(end - text.size(), end, value);
  if (result.ec != std::errc() || result.ptr != end || value < least || value > most) {
    throw Error("{} has {}; give a whole number from {} to {}", source, quote(text), least, most);
  }
  return value;
}

uint16_t port_for_job(const Environment& environment) {
  uint32_t hash = 0;
  for (const char* name : {"SLURM_JOB_ID", "SLURM_STEP_ID", "PMIX_NAMESPACE"}) {
    for (const unsigned char c : environment(name)) hash = hash * 31 + c;
  }
  return static_cast<uint16_t>(kFirstPort + hash % kPorts);
}

// Open MPI's "1234.0;tcp://10.0.0.1,10.1.0.1:45678" says where mpirun runs, as rank 0 usually does.
std::string mpirun_host(std::string_view uri) {
  constexpr std::string_view kScheme = "tcp://";
  const size_t start = uri.find(kScheme);
  if (start == std::string_view::npos) return "";
  uri.remove_prefix(start + kScheme.size());
  return std::string(uri.substr(0, uri.find_first_of(",:")));
}

HostPort find_rendezvous(const Environment& environment, bool all_local) {
  if (const std::string given = environment("GRAYLINK_RENDEZVOUS"); !given.empty()) {
    return parse_host_port(given, "GRAYLINK_RENDEZVOUS");
  }
  uint16_t port = port_for_job(environment);
  if (const std::string taken = environment("MASTER_PORT"); !taken.empty()) {
    // torchrun's own store listens on MASTER_PORT.
    port = static_cast<uint16_t>(parse_number(taken, "MASTER_PORT", 1, UINT16_MAX - 1) + 1);
  }
  if (all_local) return {"127.0.0.1", port};
  for (const std::string& host :
       {environment("MASTER_ADDR"), mpirun_host(environment("OMPI_MCA_orte_hnp_uri")),
        first_host(environment("SLURM_STEP_NODELIST")),
        first_host(environment("SLURM_JOB_NODELIST")), first_host(environment("SLURM_NODELIST"))}) {
    if (!host.empty()) return {host, port};
  }
  throw Error("there are several ranks but no address for rank 0; add --rendezvous HOST:PORT");
}

}  // namespace

std::string first_host(std::string_view list) {
  std::string host;
  while (!list.empty() && list.front() != ',') {
    if (list.front() == '[') {
      host += list.substr(1, list.find_first_of("-,]") - 1);
      list.remove_prefix(std::min(list.find(']'), list.size() - 1));
    } else {
      host += list.front();
    }
    list.remove_prefix(1);
  }
  return host;
}

Launch find_launch(const Environment& environment) {
  Launch launch;
  for (const char* name :
       {"SLURM_JOB_ID", "SLURM_STEP_ID", "PMIX_NAMESPACE", "TORCHELASTIC_RUN_ID"}) {
    launch.id += environment(name) + '.';
  }
  for (const Launcher& launcher : kLaunchers) {
    const std::string rank = environment(launcher.rank);
    const std::string ranks = environment(launcher.ranks);
    if (rank.empty() || ranks.empty() || ranks == "1") continue;
    if (rank.find_first_not_of("0123456789") == std::string::npos) launch.rank = rank;
    break;
  }
  return launch;
}

uint32_t count_ranks(const Environment& environment) {
  for (const Launcher& launcher : kLaunchers) {
    if (uint32_t ranks = 0; absl::SimpleAtoi(environment(launcher.ranks), &ranks))
      return std::clamp(ranks, 1U, kMaxRanks);
  }
  return 1;
}

Membership find_membership(const MembershipFlags& flags, const Environment& environment) {
  std::optional<int64_t> rank = flags.rank;
  std::optional<int64_t> ranks = flags.ranks;
  bool all_local = false;
  for (const Launcher& launcher : kLaunchers) {
    const std::string own = environment(launcher.rank);
    const std::string all = environment(launcher.ranks);
    if (own.empty() || all.empty()) continue;
    // sbatch gives the job's count of tasks to a script that runs only once.
    if (&launcher == &kLaunchers.back() && environment("ENVIRONMENT") == "BATCH") break;
    if (!ranks) ranks = parse_number(all, launcher.ranks, 1, kMaxRanks);
    if (!rank && ranks != 1) rank = parse_number(own, launcher.rank, 0, kMaxRanks - 1);
    all_local = environment(launcher.local_ranks) == all;
    break;
  }
  if (ranks == 1 && !rank) rank = 0;
  if (!rank && !ranks && flags.rendezvous.empty()) return {};
  if (!rank || !ranks) {
    throw Error(
        "joining other processes needs both --rank and --ranks; give them, or start "
        "graylink with srun, mpirun or torchrun");
  }
  if (*rank >= *ranks) {
    throw Error("rank {} is not one of {}; ranks count from 0", *rank, count_of(*ranks, "rank"));
  }

  Membership membership{static_cast<uint32_t>(*rank), static_cast<uint32_t>(*ranks)};
  if (!flags.rendezvous.empty()) {
    membership.rendezvous = parse_host_port(flags.rendezvous, "--rendezvous");
  } else if (*ranks > 1) {
    membership.rendezvous = find_rendezvous(environment, all_local);
  }
  return membership;
}

}  // namespace graylink::service
