#pragma once

#include <cstdint>
#include <functional>
#include <future>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace graylink::service {

struct KernelQp {
  std::string device;  // as HostPorts names it
  uint32_t pid = 0;
  uint32_t qpn = 0;
  uint32_t remote_qpn = 0;
};

// A protection domain of a user process.
struct KernelDomain {
  std::string device;
  uint32_t pid = 0;
  uint32_t number = 0;

  auto operator<=>(const KernelDomain&) const = default;
};

struct KernelList {
  std::vector<KernelQp> qps;  // the connected ones of user processes
  // In use, by no QP that the kernel lists. DEVX makes QPs without telling it.
  std::set<KernelDomain> bare_domains;
  size_t queried = 0;  // QPs, each of which cost the NIC a firmware command
};

// As `rdma resource show` has them, but with each one's process for the thread that made it. Empty
// on a kernel without RDMA.
KernelList list_kernel_qps();

// Keeps that list fresh on a thread of its own, at a bounded cost to the NICs.
class KernelWatcher {
 public:
  static constexpr double kLeastSeconds = 5;
  static constexpr double kQueriesPerSecond = 100;

  explicit KernelWatcher(std::function<KernelList()> list = list_kernel_qps)
      : list_(std::move(list)) {}

  // A list, if there is a new one. Its domains were bare in the one before too, since a program
  // makes its domain before its QPs. `now` is in seconds.
  std::optional<KernelList> poll(double now, bool waits);

 private:
  std::function<KernelList()> list_;
  std::future<KernelList> pending_;
  std::set<KernelDomain> were_bare_;
  double began_ = 0;
  std::optional<double> next_;
};

}  // namespace graylink::service
