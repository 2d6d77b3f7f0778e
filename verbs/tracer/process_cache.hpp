#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "base/process.hpp"
#include "core/records/driver_record.hpp"

namespace graylink::tracer {

// Caches each process's identity, because it has often exited by the time that it is reported.
class ProcessCache {
 public:
  // What a BPF hook recorded about a process.
  struct ProcessSample {
    uint32_t pid = 0;
    uint32_t parent = 0;
    uint32_t uid = 0;
    std::string program;
  };

  // A process that has exited, or whose memory map may be locked by a call, gets its parent's job.
  void note(const ProcessSample& seen, uint64_t now_ns, bool is_in_a_call = false);

  void describe(DriverRecord& record, uint64_t now_ns);

  // Forgets the processes that have not been seen for two minutes.
  void forget_unseen(uint64_t now_ns);

 private:
  struct Known {
    ProcessIdentity identity;
    std::string short_name;  // the kernel's, which tells when the pid has gone to another
    uint64_t seen_ns = 0;
  };

  std::map<uint32_t, Known> known_;
};

}  // namespace graylink::tracer
