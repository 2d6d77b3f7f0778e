#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <infiniband/verbs.h>

// A stand-in for libibverbs and the NICs behind it, for the paths that Soft-RoCE cannot exercise.
// Linking it replaces the library's functions. It follows rdma-core's mlx5 provider.
namespace graylink::fake {

struct Gid {
  std::string address;  // as IPv6 text
  ibv_gid_type type = IBV_GID_TYPE_ROCE_V2;
};

struct Device {
  std::string name;
  std::vector<Gid> gids;
  uint16_t lid = 0;  // makes it InfiniBand
  uint32_t vendor = 0x02C9;
  uint32_t part = 0x1021;
  ibv_port_state state = IBV_PORT_ACTIVE;
  ibv_mtu mtu = IBV_MTU_4096;
  uint64_t clock_khz = 1'000'000;  // 0 for a device without timestamps
  uint64_t clock_mask = (uint64_t{1} << 41) - 1;
  uint64_t clock_start = 0;
  std::chrono::nanoseconds train_spacing{83};  // between the sends of one post
  bool refuses_stamped_queues = false;
  bool stamps_only_real_time = false;  // it makes a stamped queue, but no QP on it
  bool requires_grh = false;           // as an InfiniBand virtual function may
  double clock_speed = 1;              // over what it states
  bool ignores_flow_label = false;
  unsigned bond_members = 1;  // each QP is pinned to the next in turn
  std::vector<uint16_t> pkeys{0xFFFF};
};

// A ConnectX with the four GIDs that an interface with one IPv4 address has.
Device connectx(const std::string& name, const std::string& ipv4);

struct Packet {
  std::string from;
  std::string to;
  uint32_t size = 0;
  ibv_ah_attr address{};
  uint16_t sport = 0;
  bool is_in_train = false;  // it was posted together with others
  unsigned member = 0;       // of a bond, that it left by
};

// The time that a packet takes, or nothing if it is lost. Called under the fake's lock.
using Wire = std::function<std::optional<std::chrono::nanoseconds>(const Packet&)>;

// What an RC QP was connected with.
struct Connection {
  ibv_qp_attr attributes{};
  uint16_t pkey = 0;
};

// The devices exist for as long as this does.
class Hardware {
 public:
  Hardware(const std::vector<Device>& devices, Wire wire);
  ~Hardware();
  Hardware(const Hardware&) = delete;
  Hardware& operator=(const Hardware&) = delete;

  // Makes the device's next send fail, and its QP stay in the error state until it is reset.
  static void fail_next_send(const std::string& device);

  // Gives the device of this name these GIDs.
  static void readdress(const Device& device);

  // Tells each context that has this device open.
  static void raise(const std::string& device, ibv_event_type event);

  static uint16_t last_sport_to(const std::string& gid);  // whether or not a device has it
  static Connection last_connection();
  static unsigned last_access();  // of the memory that was registered last
  static int live_objects();
  static uint64_t wakes();                         // the completion events so far
  static std::chrono::nanoseconds sending_time();  // of the CPU, in ibv_post_send
};

}  // namespace graylink::fake
