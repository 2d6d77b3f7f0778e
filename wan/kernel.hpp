#pragma once

#include <memory>

#include "wan/flow.hpp"
#include "wan/sites.hpp"

namespace graylink::wan {

// The hooks on sockets and on NFS. They count from construction on. For one thread at a time.
class KernelRecorder {
 public:
  // Throws OsError unless the sockets can be hooked. NFS is hooked once its module is there.
  KernelRecorder(const JobRules& rules, size_t table_rows);
  ~KernelRecorder();

  // Meant for every 100 ms. It reads the kernel's notes, and drains a table that is filling up.
  void tend();

  // All that has been counted since the last call.
  Flows take();

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace graylink::wan
