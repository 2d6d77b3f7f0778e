#pragma once

#include <map>
#include <mutex>
#include <set>
#include <string>

#include "core/records/record.hpp"
#include "core/util/json_writer.hpp"

namespace graylink::service {

// The fleet's failed RDMA calls of the last week by their signature, and the share of hosts and
// jobs that each hits on each version of the kernel, the driver and the firmware. Any thread may
// call any method.
class DriverCensus {
 public:
  static constexpr size_t kMaxSignatures = 256;
  static constexpr size_t kMaxEntries = 300'000;  // of each table

  void add(const Record& record, double now);

  // docs/trace.md describes it.
  Json report(double now);

 private:
  using Version = std::pair<std::string, std::string>;  // "firmware", "28.39.1002"
  using Versions = std::set<Version>;
  using HostJob = std::pair<std::string, std::string>;

  struct Hit {
    double last = 0;
    uint64_t count = 0;
    Versions versions;  // at the time, if they were known
  };

  struct Failure {
    DriverRecord latest;
    std::map<HostJob, Hit> hits;
  };

  void add_failure(const DriverRecord& record, double now);
  Versions versions_of(const std::string& host, const std::string& device) const;
  void forget_before(double t);

  std::mutex mutex_;
  std::map<std::string, std::map<std::string, Versions>> nics_;  // by host and device
  std::map<HostJob, double> jobs_;                               // when each was last seen
  std::map<std::string, Failure> failures_;                      // by signature
  size_t nic_count_ = 0;
  size_t hit_count_ = 0;
  double next_forgetting_ = 0;
};

}  // namespace graylink::service
