#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "service/http/http.hpp"

// Works out a process's place in a check, from its flags and from the launcher that started it.
namespace graylink::service {

struct Membership {
  uint32_t rank = 0;
  uint32_t ranks = 1;
  std::optional<HostPort> rendezvous;  // where rank 0 listens; none when alone
};

struct MembershipFlags {
  std::optional<int64_t> rank;
  std::optional<int64_t> ranks;
  std::string rendezvous;
};

// The value of an environment variable, or "" if it is not set.
using Environment = std::function<std::string(const char* name)>;

// What tells one run of a launcher from another, and this process's rank in it. The rank is empty
// unless there are several.
struct Launch {
  std::string id;
  std::string rank;
};
Launch find_launch(const Environment& environment);

// How many processes the launcher has started; 1 without one.
uint32_t count_ranks(const Environment& environment);

// Flags win over the environment of torchrun, mpirun and srun, which are tried in that order
// because each may run inside the next.
Membership find_membership(const MembershipFlags& flags, const Environment& environment);

// The first host of a Slurm host list: "gpu01" of "gpu[01-04,07],login".
std::string first_host(std::string_view list);

}  // namespace graylink::service
