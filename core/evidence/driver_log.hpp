#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "core/evidence/series.hpp"
#include "core/records/driver_record.hpp"
#include "core/records/record.hpp"

namespace graylink {

// The tracers' events, with those that are alike summed.
class DriverLog {
 public:
  // The drivers' faults and the rest have this much room each, so that no job's misuse can crowd
  // a fault out.
  static constexpr size_t kMaxEntries = 4096;

  struct Entry {
    DriverRecord latest;
    std::string nic;  // as the evidence's ports name it; empty for a fault of the whole host
    uint64_t count = 0;
    Tick arrival = 0;
  };
  using Key = std::tuple<std::string, std::string, std::string>;  // host, device, what happened
  using Entries = std::map<Key, Entry>;

  // What else the evidence should take in: a driver's fault counts on its NIC's port.
  struct Implied {
    std::optional<NicRecord> nic;  // if it is not among those that are known
    std::optional<PortRecord> port;
  };

  Implied add(const DriverRecord& record, std::span<const NicRecord> nics, Tick now);

  const Entries& faults() const { return faults_; }
  const Entries& others() const { return others_; }

 private:
  Entries faults_;
  Entries others_;
};

}  // namespace graylink
