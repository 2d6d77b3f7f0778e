#pragma once

#include <cstddef>
#include <cstdint>

// The part of NCCL's profiler interface that the plugin uses. NCCL does not install its headers.
// Version 4 came with NCCL 2.27 and version 5 with 2.28. Versions 6 and 7 only add to version 5.
namespace graylink::nccl {

using Result = int;
constexpr Result kSuccess = 0;

enum EventType : uint8_t {
  kCollective = 1 << 1,
  kPointToPoint = 1 << 2,
  kProxyOp = 1 << 3,    // one channel's part of a collective, to or from one peer
  kProxyStep = 1 << 4,  // one network transfer of that
};

enum EventState : int {
  kSendWaitsForPeer = 20,  // told again and again, until the peer has room
  kSendWaitsForNetwork = 9,
};

// Only the leading members of each kind of event are declared.
struct Collective {
  uint64_t sequence;
  const char* function;
};

struct PointToPoint {
  const char* function;
};

struct ProxyOp {
  int pid;  // under PXN another process's, whose pointers mean nothing here
  uint8_t channel;
  int peer;
  int steps;
  int chunk_bytes;
  int is_send;
};

struct ProxyStep {
  int step;
};

template <class Type>
struct Event {
  Type type;
  void* parent;
  int rank;
  union {
    Collective collective;
    PointToPoint point_to_point;
    ProxyOp proxy_op;
    ProxyStep proxy_step;
  };
};

struct StateArguments {
  size_t transfer_bytes;
};

template <class Init, class Type>
struct Profiler {
  const char* name;
  Init* init;
  Result (*start_event)(void* context, void** handle, Event<Type>* event);
  Result (*stop_event)(void* handle);
  Result (*record_state)(void* handle, EventState state, StateArguments* arguments);
  Result (*finalize)(void* context);
};

using ProfilerV4 = Profiler<Result(void** context, int* mask, const char* name, uint64_t id,
                                   int nodes, int ranks, int rank, void* log),
                            uint8_t>;
using ProfilerV5 = Profiler<Result(void** context, uint64_t id, int* mask, const char* name,
                                   int nodes, int ranks, int rank, void* log),
                            uint64_t>;

}  // namespace graylink::nccl
