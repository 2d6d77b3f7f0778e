#pragma once

#include <memory>
#include <vector>

#include "verbs/tracer/failures.hpp"
#include "verbs/tracer/snapshot.hpp"

namespace graylink::tracer {

struct AuditMemory;

// Compares each application's view of its objects with the kernel's, and reports each difference
// once. It makes no system call and reads no clock.
class Auditor {
 public:
  struct Findings {
    std::vector<DriverRecord> records;
    std::vector<uint32_t> finished;  // contexts that are of no further use
    bool wants_another = false;      // something waits to be confirmed or explained
  };

  // `watches_all` also reports the objects of processes whose calls were not traced.
  explicit Auditor(bool watches_all);
  ~Auditor();

  // These are handled at the first snapshot that is newer than they are.
  void add(const Notice& notice);
  void add(FailedCall call);

  Findings audit(const Snapshot& now);

 private:
  std::unique_ptr<AuditMemory> memory_;
};

}  // namespace graylink::tracer
