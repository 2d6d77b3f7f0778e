#pragma once

#include <memory>
#include <vector>

#include "verbs/tracer/failures.hpp"
#include "verbs/tracer/snapshot.hpp"

namespace graylink::tracer {

struct AuditMemory;

// Compares what processes believe with what the kernel says, and reports each difference once. It
// touches no kernel and no clock.
class Auditor {
 public:
  struct Findings {
    std::vector<DriverRecord> records;
    std::vector<uint32_t> finished;  // contexts that are of no further use
    bool wants_another = false;      // something waits to be confirmed or explained
  };

  // `watches_all` also reports the objects of processes that no belief covers.
  explicit Auditor(bool watches_all);
  ~Auditor();

  // These wait for the first snapshot that is later.
  void add(const Notice& notice);
  void add(FailedCall call);

  Findings audit(const Snapshot& now);

 private:
  std::unique_ptr<AuditMemory> memory_;
};

}  // namespace graylink::tracer
