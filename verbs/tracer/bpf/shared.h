// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// The records that the tracer's BPF programs and their loader share. Times are CLOCK_MONOTONIC.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
namespace graylink::tracer {
#else
#define static_assert _Static_assert
#endif

// One number for each verb, whichever way it reaches the kernel. Those below kFirstCmVerb are the
// commands of write(), which the ioctl's methods are mapped to where they do the same.
enum Verb {
  kGetContext = 0,
  kQueryDevice = 1,
  kQueryPort = 2,
  kAllocPd = 3,
  kDeallocPd = 4,
  kCreateAh = 5,
  kDestroyAh = 8,
  kRegMr = 9,
  kReregMr = 11,
  kDeregMr = 13,
  kAllocMw = 14,
  kDeallocMw = 16,
  kCreateCq = 18,
  kResizeCq = 19,
  kDestroyCq = 20,
  kPollCq = 21,
  kReqNotifyCq = 23,
  kCreateQp = 24,
  kQueryQp = 25,
  kModifyQp = 26,
  kDestroyQp = 27,
  kPostSend = 28,
  kPostRecv = 29,
  kAttachMcast = 30,
  kDetachMcast = 31,
  kCreateSrq = 32,
  kModifySrq = 33,
  kDestroySrq = 35,
  kPostSrqRecv = 36,
  kCloseXrcd = 38,
  kDestroyFlow = 51,
  kCreateWq = 52,
  kDestroyWq = 54,
  kDestroyRwqTable = 56,

  kFirstCmVerb = 64,
  kCmBindIp = kFirstCmVerb + 2,
  kCmResolveIp = kFirstCmVerb + 3,
  kCmConnect = kFirstCmVerb + 6,
  kCmListen = kFirstCmVerb + 7,
  kCmGetEvent = kFirstCmVerb + 12,
  kCmBind = kFirstCmVerb + 20,
  kCmResolveAddr = kFirstCmVerb + 21,

  kInfoHandles = 96,
  kQueryContext,
  kQueryGidTable,
  kQueryGid,
  kAllocAsyncEvent,
  kAdviseMr,
  kQueryMr,
  kRegDmabufMr,
  kRegDmMr,
  kAllocDm,
  kFreeDm,
  kDriverMethod,  // a vendor's own, such as mlx5's DEVX
  kOtherVerb,
  kVerbs,
};

enum SyscallKind { kIoctlSyscall, kWriteSyscall, kCmSyscall };

// As the ioctl numbers them.
enum ObjectType { kNoObject = 0, kPd = 1, kCq = 3, kQp = 4, kMr = 7 };

enum QpState { kReset, kInit, kRtr, kRts, kSqd, kSqe, kErr, kNoState = 0xff };

// The hooks whose firing is counted. The functions that are watched for failure follow them.
enum HookId {
  kCloseHook,
  kRemoveHook,
  kQpEventHook,
  kCqEventHook,
  kDeviceEventHook,
  kGidHook,
  kRxeErrorHook,
  kFirmwareHook,
  kFirstWatched,
};

// How a watched function says that it failed. It is the upper half of the hook's cookie.
enum Convention { kNegativeInt, kErrorPointer, kFalse, kNegativeOrErrorPointer };

enum {
  kMaxHooks = 320,
  kMaxThreads = 16384,
  kMaxContexts = 16384,
  kMaxObjects = 1 << 19,
  kMaxErrorKinds = 1024,
  kRecentCalls = 8,
  kMaxInnerFailures = 4,
  kMaxAttributes = 24,
  kAttributeIds = 16,
  kRequestWords = 36,
  kLatencyBuckets = 13,  // below 1, 4, 16 ... microseconds, and the rest
};

// A QP, MR, CQ or PD, either as one call describes it or as the application's calls have left it.
struct Object {
  uint64_t changed_ns;
  uint64_t address;  // by which requests reach an MR
  uint64_t length;   // an MR's bytes
  uint8_t peer_gid[16];
  uint32_t peer_lid;
  uint32_t access;  // of ibv_access_flags
  uint32_t handle;
  uint32_t pid;       // who made it
  uint32_t ended_by;  // who destroyed it; 0 while it lives
  uint32_t number;    // a QP's number, an MR's lkey, or a CQ's entries
  uint32_t rkey;
  uint32_t pd;  // handles
  uint32_t send_cq;
  uint32_t recv_cq;
  uint32_t peer_qpn;
  uint32_t mask;  // of ibv_qp_attr_mask
  uint8_t type;
  uint8_t state;
  uint8_t qp_type;
  uint8_t port;
  uint8_t has_gid;
  uint8_t gid_index;
  uint8_t has_handle;
  uint8_t unused;
};

struct ObjectKey {
  uint32_t context;
  uint32_t handle;
};

// An open device. It is keyed by a serial number, which unlike its address is never used again.
struct Context {
  uint64_t file;  // the kernel's address for it
  uint64_t opened_ns;
  uint64_t closed_ns;
  uint32_t pid;
  uint32_t parent;
  uint32_t uid;
  uint32_t node;          // the character device, as the kernel's dev_t
  uint32_t seen_opening;  // otherwise it is older than the tracer
  uint32_t signal;        // that killed the process which closed it
  char program[16];
};

struct Call {
  uint64_t began_ns;
  uint64_t took_ns;
  uint16_t verb;
  uint16_t error;
  uint32_t node;
};

struct InnerFailure {
  uint16_t hook;
  uint16_t error;  // 0 for false and NULL
};

// What failed below the entry point during one call, innermost first.
struct InnerFailures {
  uint32_t count;
  struct InnerFailure failures[kMaxInnerFailures];
  uint32_t syndrome;
  uint16_t opcode;  // of the firmware command, or 0
  uint16_t status;
  uint32_t unused;
};

struct Attribute {
  uint16_t id;
  uint16_t length;
  uint32_t flags;
  uint64_t data;
};

// A thread's attempts at one thing, with nothing between them but queries and cleaning up.
enum SearchState {
  kNoSearch,
  kFailing,     // so a success would be a retry
  kSucceeded,   // and the search goes on only if it discards the result
  kDiscarding,  // so it is looking for a limit, and a refusal is its answer
};

struct Search {
  uint64_t subject;  // what must stay the same, such as the QP and the state that it is to reach
  uint64_t first_ns;
  uint64_t last_ns;
  uint32_t suppressed;  // of its failures
  uint16_t verb;
  uint16_t state;
};

struct Thread {
  struct Call call;  // began_ns is 0 between calls
  uint64_t file;
  uint64_t argument;
  uint16_t attribute_count;
  uint8_t syscall_kind;
  uint8_t is_method;    // of the ioctl, and not a wrapped command
  uint8_t is_extended;  // such a command has no pointer to its response
  uint8_t is_ignored;
  uint16_t calls;
  struct InnerFailures inner_failures;
  struct Call recent[kRecentCalls];
  struct Search search;

  // The rate limit on this thread's reports in the current second.
  uint64_t second;
  uint32_t last_failure;
  uint16_t repeats;
  uint16_t reports;

  // Scratch space for decoding, which does not fit on the BPF stack.
  struct Attribute attributes[kMaxAttributes];
  uint64_t values[kAttributeIds];  // by id
};

struct VerbCounts {
  uint64_t total_ns;
  uint64_t buckets[kLatencyBuckets];
};

struct ErrorKey {
  uint32_t node;
  uint16_t verb;
  uint16_t error;
  uint32_t is_probe;
};

// A rate limit on events, by the second.
struct RateLimit {
  uint64_t second;
  uint64_t spent;
};

struct Totals {
  uint64_t suppressed;  // events held back by a limit on their rate, or by a full ring
  uint64_t unrecorded;  // calls that a recording lacks
  uint64_t overflows;   // threads, contexts, objects and kinds of error that found no room
  uint64_t contexts;
  struct RateLimit failures;
  struct RateLimit notices;
  uint64_t fired[kMaxHooks];
};

// A retry is a success after failures, and is sent as a Failure is.
enum Message { kCallMessage, kFailureMessage, kRetryMessage, kNoticeMessage };

// Any call, for a recording.
struct CallEvent {
  uint32_t message;
  uint32_t pid;
  uint32_t tid;
  uint32_t unused;
  char program[16];
  struct Call call;
  struct Object request;
  struct InnerFailures inner_failures;
};

// A call's arguments as the caller laid them out.
struct RawArguments {
  uint64_t values[kAttributeIds];  // a method's
  uint64_t words[kRequestWords];   // a command's request, or the capacities of a method's QP
  uint32_t is_method;
  uint32_t is_extended;
};

struct Failure {
  struct CallEvent event;
  struct Object app_object;  // about the request's handle; its type is kNoObject if there is none
  struct Call recent[kRecentCalls];
  struct RawArguments arguments;
  struct Search search;
  uint64_t pinned_bytes;
  uint64_t memlock_bytes;  // all ones if nothing limits it
  uint32_t context;
  uint32_t opener;  // 0 if unknown
  uint32_t parent;
  uint32_t uid;
  uint32_t syscall_kind;
  uint32_t unused;
};

// The memory that a request names.
struct Access {
  uint64_t address;
  uint32_t length;
  uint32_t key;
};

// An asynchronous kernel event, which no call of the application caused.
struct Notice {
  uint32_t message;
  uint32_t hook;
  uint64_t at_ns;
  char device[64];
  uint32_t event;   // an ibv_event_type
  uint32_t number;  // a QP's, or a GID's index
  uint32_t port;
  uint32_t pid;  // or one of its threads
  struct ObjectKey key;
  struct Object app_object;
  // Soft-RoCE's reason for moving a QP to the error state.
  uint32_t status;  // an ibv_wc_status
  uint32_t nak;
  uint32_t opcode;         // of the last request that it sent, an ibv_wr_opcode
  uint32_t receive_bytes;  // of the last receive that it used
  struct Access local;     // that request's first piece
  struct Access remote;
  struct Access asked;  // of it, by its peer
};

static_assert(sizeof(struct Object) == 96, "");
static_assert(sizeof(struct Context) == 64, "");
static_assert(sizeof(struct Thread) == 832, "");
static_assert(sizeof(struct CallEvent) == 184, "");
static_assert(sizeof(struct Failure) == 968, "");
static_assert(sizeof(struct Notice) == 264, "");

#define VERB_BIT(verb) ((uint64_t)1 << (verb))

// Whether the verb creates, modifies, queries or destroys an object that the tracer follows.
static inline bool changes_app_view(uint32_t verb) {
  const uint64_t verbs = VERB_BIT(kGetContext) | VERB_BIT(kAllocPd) | VERB_BIT(kDeallocPd) |
                         VERB_BIT(kRegMr) | VERB_BIT(kReregMr) | VERB_BIT(kDeregMr) |
                         VERB_BIT(kCreateCq) | VERB_BIT(kResizeCq) | VERB_BIT(kDestroyCq) |
                         VERB_BIT(kCreateQp) | VERB_BIT(kQueryQp) | VERB_BIT(kModifyQp) |
                         VERB_BIT(kDestroyQp);
  return verb < 64 ? (verbs >> verb & 1) != 0 : verb == kRegDmabufMr;
}

// The verbs that are wakeup writes on hardware, and system calls with a software driver.
static inline bool is_doorbell(uint32_t verb) {
  const uint64_t verbs = VERB_BIT(kPostSend) | VERB_BIT(kPostRecv) | VERB_BIT(kPostSrqRecv) |
                         VERB_BIT(kPollCq) | VERB_BIT(kReqNotifyCq);
  return verb < 64 && (verbs >> verb & 1) != 0;
}

#ifdef __cplusplus
}  // namespace graylink::tracer
#endif
