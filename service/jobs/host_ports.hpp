#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

namespace graylink::service {

// What sysfs says of an RDMA port that bears on a job's QPs.
struct HostPortFacts {
  std::map<std::string, std::string> interfaces;  // by the addresses in its RoCE v2 GIDs
  std::string address;                            // the first of them, IPv4 before IPv6
  bool follows_flow_label = false;
  bool is_on_bond = false;               // so a trace may leave by another member than its QP
  std::optional<uint64_t> rnr_naks;      // received
  std::map<double, uint64_t> rnr_rises;  // the latest, by when they were seen
};

// The ports of this host by name: "mlx5_0", or "mlx4_0:2" after the first.
class HostPorts {
 public:
  explicit HostPorts(const std::string& sysfs) : root_(sysfs + "/class/infiniband") {}

  void refresh(double now);
  const HostPortFacts* find(const std::string& name) const;

 private:
  struct Known {
    std::string rnr_path;
    HostPortFacts facts;
  };

  void scan();

  std::string root_;
  std::map<std::string, Known> ports_;
  std::optional<double> scanned_at_;
};

}  // namespace graylink::service
