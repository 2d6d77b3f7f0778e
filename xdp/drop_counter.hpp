#pragma once

#include <cstdint>
#include <memory>
#include <set>
#include <string>
#include <vector>

namespace graylink::xdp {

struct Drop {
  std::string function;
  std::string module;  // empty for the kernel proper
  std::string reason;  // as the kernel names it, such as NETFILTER_DROP
  std::set<std::string> interfaces;
  uint64_t packets = 0;
};

struct DropReport {
  std::vector<Drop> drops;  // largest first
  // Packets that the kernel frees as drops though they were delivered: Soft-RoCE's when it has
  // finished with them, and the copies made for a packet capture.
  uint64_t consumed = 0;
  uint64_t overflows = 0;  // drops at more places than the table holds
};

// Counts the RoCE packets that this host's kernel drops, in every network namespace, for as long
// as it lives.
class DropCounter {
 public:
  DropCounter();
  ~DropCounter();

  DropReport report() const;

 private:
  struct Tracer;
  std::unique_ptr<Tracer> tracer_;
};

}  // namespace graylink::xdp
