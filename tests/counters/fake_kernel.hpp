#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

// Stands in for the calls that only hardware would answer: the ethtool ioctl, and the netlink of
// ethtool, DCB and RDMA. Its definitions win over libc's and libmnl's. Change it only between
// sweeps.
namespace graylink::fake {

using Statistics = std::vector<std::pair<std::string, uint64_t>>;

struct Interface {
  Statistics statistics;
  std::atomic<bool> blocks = false;  // in firmware, for as long as this is set
  std::atomic<int> requests = 0;
  std::vector<uint64_t> fec_corrected;  // the total, then the lanes
  std::vector<uint64_t> fec_uncorrected;
  std::map<std::pair<int, int>, std::vector<uint8_t>> module;  // 256 bytes by I2C address and page
  int module_error = 0;
  std::optional<uint8_t> pfc;  // a bit for each priority; empty for a driver without DCB
};

struct Kernel {
  std::map<std::string, Interface> interfaces;  // each has the index 7
  std::map<std::string, Statistics> rdma;       // by device
  Statistics bound_to_qp_178;
  int dump_error = 0;        // ends each dump of bound sets, after its entries
  std::string refused_file;  // the end of a path whose every read gives EINVAL
  std::atomic<int> refusals = 0;
  std::atomic<int> blocked = 0;
};

// While one exists, every folder passes for a live sysfs.
class Installed : public Kernel {
 public:
  Installed();
  ~Installed();
  Installed(const Installed&) = delete;
  Installed& operator=(const Installed&) = delete;
};

}  // namespace graylink::fake
