#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace graylink {

// What one file says about the fabric, in its own words. Many formats do not say which devices are
// hosts, or what a NIC is called, so that is settled only once all the files have been read.
struct Cabling {
  using Index = uint32_t;

  // In the order in which files are merged. The first to name something gives it its name.
  enum class Basis {
    native,
    declared,
    seen,
    hierarchy,  // Slurm: which hosts are near each other, with no NICs, ports or cable counts
  };

  // Evidence of what a device is: positive for a switch, negative for a host. It adds up.
  static constexpr int kStated = 1 << 20;
  static constexpr int kLikely = 4;
  static constexpr int kHinted = 2;

  // Which of a device's neighbours the file would have shown.
  enum class Survey { partial, switches, complete };

  struct Device {
    std::string name;
    int switchness = 0;
    std::string guid;
    std::string chassis;  // LLDP's chassis ID
    std::vector<std::string> addresses;
    Survey survey = Survey::partial;
    bool name_is_a_guess = false;
  };

  struct Nic {
    Index host = 0;
    std::string name;
    std::string guid;
    std::vector<std::string> addresses;
  };

  // On a host, an end with no `nic` is the NIC named after its port.
  struct End {
    Index device = 0;
    std::string port;
    std::string address;
    std::optional<Index> nic;
  };

  // In a hierarchy, `a` is the lower end.
  struct Cable {
    End a;
    End b;
    float rate_gbps = 0;
    float possible_gbps = 0;
  };

  std::string file;
  Basis basis = Basis::declared;
  std::vector<Device> devices;
  std::vector<Nic> nics;
  std::vector<Cable> cables;
  std::vector<End> down_ports;
  std::vector<Index> blocks;  // Slurm's, which a network that the file leaves out must join
  std::vector<std::string> remarks;
  std::map<uint16_t, std::string> lids;  // as Lids
};

constexpr Cabling::Index kNoIndex = UINT32_MAX;

}  // namespace graylink
