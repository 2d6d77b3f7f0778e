#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

// The shared memory that a sampled process writes and graylink reads: a header, and then a slot for
// each QP or NCCL connection. Counts only rise, so a reader that comes late loses none of them.
namespace graylink::sampler {

constexpr std::array<char, 8> kMagic{'\x89', 'G', 'L', 'S', 'A', 'M', 'P', '\n'};
constexpr uint32_t kLayoutVersion = 1;
constexpr uint32_t kMaxSlots = 4096;
constexpr size_t kSamplesPerSlot = 32;
constexpr size_t kStatuses = 24;  // of ibv_wc_status; the last stands for any beyond

constexpr const char* kDirectoryVariable = "GRAYLINK_SAMPLES";
constexpr const char* kEveryVariable = "GRAYLINK_SAMPLE_EVERY";
constexpr const char* kAgentDirectory = "/dev/shm/graylink";
constexpr const char* kHeartbeatName = "agent";  // a file there, which a running agent touches
constexpr int64_t kHeartbeatSeconds = 300;
constexpr const char* kFileSuffix = ".samples";

struct Header {
  std::array<char, 8> magic;
  uint32_t version;
  uint32_t pid;
  uint32_t uid;
  uint32_t slots;       // in use, or once in use
  uint32_t overflowed;  // QPs that found no slot
  uint32_t reserved;
  std::array<char, 96> host;
  std::array<char, 128> program;
  std::array<char, 1792> environment;  // the variables that name a job, each ended by a NUL
  std::array<char, 2048> cgroups;
};

// One timed post. Both tags hold the low bits of its number, and differ while it is being
// overwritten.
struct Sample {
  uint16_t first_tag;
  uint16_t depth;  // signalled requests that were ahead of it
  uint32_t bytes;
  uint32_t time_ns;
  uint32_t detail;  // for a QP, the nanoseconds that nobody polled; for NCCL, the sequence number
  uint16_t is_read;
  uint16_t last_tag;
};

// A counter with two parts: the owning thread adds to one without atomics, and other threads add to
// the other atomically.
struct Count {
  uint64_t own;
  uint64_t guests;
};

struct QpSlot {
  // Written once.
  std::array<char, 64> device;
  std::array<uint8_t, 16> gid;  // zero without a global route
  std::array<uint8_t, 16> remote_gid;
  uint32_t qpn;
  uint32_t remote_qpn;
  uint32_t flow_label;
  uint16_t lid;  // zero on Ethernet
  uint16_t remote_lid;
  uint8_t port;
  uint8_t tclass;
  uint8_t is_reliable;
  uint8_t rnr_timer;  // as InfiniBand encodes it

  uint32_t needs_receives;  // it has posted something that the peer may refuse with an RNR NAK
  Count bytes;
  Count requests;
  Count signalled;
  Count completed;
  Count received;
  uint64_t turns;    // timed, from a receive on this QP to the next post on its device
  uint64_t turn_ns;  // their sum
  uint64_t held_ns;  // and an estimate of the sum of all, timed or not
  std::array<uint32_t, kStatuses> errors;
};

struct NcclSlot {
  // Written once.
  std::array<char, 32> collective;
  uint64_t communicator;
  int32_t rank;
  int32_t peer;
  uint32_t channel;

  uint64_t operations;
  uint64_t bytes;
  uint64_t network_ns;
  uint64_t gpu_wait_ns;
  uint64_t peer_wait_ns;
};

enum class SlotKind : uint32_t { qp, nccl };

struct alignas(64) Slot {
  uint64_t serial;  // 0 while it is being filled, and another each time that it is used
  SlotKind kind;
  uint32_t ended;
  uint64_t sampled;  // sample n is at n modulo kSamplesPerSlot
  union {
    QpSlot qp;
    NcclSlot nccl;
  };
  std::array<Sample, kSamplesPerSlot> samples;
  std::array<char, 64> stagger;  // at a power of two apart, the counts would share a few cache sets
};

static_assert(sizeof(Header) == 4096 && sizeof(Sample) == 20 && sizeof(Slot) == 1088);

constexpr size_t file_bytes(size_t slots) {
  return sizeof(Header) + slots * sizeof(Slot);
}

}  // namespace graylink::sampler
