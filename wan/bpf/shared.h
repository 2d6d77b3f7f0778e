// What the WAN's BPF programs and their loader agree on.
#pragma once

#include <stdint.h>

enum WanKind { kWanTcp, kWanUdp, kWanNfs, kWanResent };

enum WanFlag {
  kWanPassive = 1,  // this end accepted the connection, or received the datagram
  kWanKernel = 2,   // the kernel's own socket or request
  kWanSpilled = 4,  // the table was full, so the process and the file are left out
};

// The port that a client drew is left out, so that its many connections share a row.
struct WanKey {
  uint64_t process;  // differs after an exec, a change of user, and a reuse of the pid
  uint64_t file;
  uint32_t local[4];  // IPv6, or IPv4-mapped
  uint32_t remote[4];
  uint32_t uid;
  uint16_t port;  // of the passive end
  uint8_t kind;
  uint8_t flags;
};

struct WanCounts {
  uint64_t sent;
  uint64_t received;
  // As of the latest send.
  uint32_t rtt_us;
  uint32_t least_rtt_us;
  uint32_t segment_bytes;
  uint32_t unused;
};

// Rows beyond `most_rows` spill, into the room that each table keeps for that.
struct WanTotals {
  uint64_t rows;
  uint64_t unplaced_bytes;  // for which even that room was full
};

enum WanNoteKind {
  kWanEnvironmentNote,  // a piece of the environment of the process whose note follows
  kWanProcessNote,      // its program, and its cgroup's levels from the leaf up
  kWanFileNote,         // its path's levels from the leaf up, and the mount's source
};

enum { kWanNoteBytes = 4096, kWanNameBytes = 256 };

// Says what an id in a key stands for. Only the text that is used is sent; names end in a NUL.
struct WanNote {
  uint64_t id;
  uint32_t kind;
  uint32_t pid;
  uint32_t device;  // of a file
  uint32_t offset;  // of a piece
  char text[kWanNoteBytes + kWanNameBytes];
};
