#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <vector>

// The kernel's view of RDMA resources, from RDMA netlink. GIDs and counters come from sysfs.
namespace graylink::tracer {

// A QP, MR, CQ or PD. The kernel's ids for them are not the handles that applications hold.
struct Resource {
  uint32_t pid = 0;      // 0 if unknown
  uint32_t pd = 0;       // of a QP or an MR
  uint32_t context = 0;  // of a PD or a CQ
  uint32_t state = 0;    // of a QP
  uint32_t port = 0;     // of a QP
  uint64_t size = 0;     // a CQ's entries
  uint64_t users = 0;    // of a PD or a CQ
};

// How many of a port's QPs have run out of retries.
struct PortFailures {
  uint64_t timeouts = 0;  // for want of an answer
  uint64_t refusals = 0;  // at a receiver that was not ready
};

struct PortView {
  bool is_active = true;
  std::map<uint32_t, std::string> gids;  // those that were asked for; "" where the slot is empty
  uint32_t lid = 0;                      // on InfiniBand, the first of the port's 2^lmc
  uint8_t lmc = 0;
  PortFailures failures;
};

// Only applications' resources are listed.
struct DeviceView {
  uint32_t index = 0;
  uint32_t node = 0;  // its character device, as the kernel's dev_t
  std::string name;
  std::string firmware;
  std::string address;     // its first routable one
  bool is_whole = true;    // every dump succeeded
  bool shows_keys = true;  // an MR's keys take CAP_NET_ADMIN
  std::map<uint32_t, PortView> ports;
  std::map<uint32_t, Resource> qps;  // by number
  std::map<uint32_t, Resource> mrs;  // by lkey, or by id without the keys
  std::map<uint32_t, Resource> cqs;  // by id
  std::map<uint32_t, Resource> pds;
};

using KernelView = std::vector<DeviceView>;
using GidSlot = std::tuple<uint32_t, uint32_t, uint32_t>;  // node, port and index

// Asks the driver about every QP, so it may take long, and hangs when the driver does. Nothing if
// the devices cannot be listed.
std::optional<KernelView> read_kernel_view(const std::set<GidSlot>& slots);

// The devices, without their ports and resources. It asks no driver.
std::optional<KernelView> list_devices();

// The name of the device at a node, or "" if it has gone.
std::string device_at(uint32_t node);

}  // namespace graylink::tracer
