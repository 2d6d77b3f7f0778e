#include "service/jobs/unseen_traffic.hpp"

#include <array>
#include <fstream>

namespace graylink::service {

// Each is a plugin, which is loaded only when its transport is tried.
std::string unseen_transport_in(const std::string& maps_path) {
  constexpr std::array<std::pair<const char*, const char*>, 4> kLibraries{{
      {"/libsharp_coll.", "it has loaded SHARP, whose reductions run in the switches"},
      {"/nvshmem_transport_ibgda.", "it has loaded NVSHMEM's IBGDA, which posts through DEVX"},
      {"/nvshmem_transport_ibdevx.", "it has loaded NVSHMEM's transport for DEVX"},
      {"/libuct_ib_mlx5.", "it has loaded UCX's mlx5 transport, which uses DEVX"},
  }};
  std::ifstream maps(maps_path);
  for (std::string line; std::getline(maps, line);) {
    for (const auto& [library, reason] : kLibraries) {
      if (line.find(library) != std::string::npos) return reason;
    }
  }
  return "";
}

}  // namespace graylink::service
