#pragma once

#include <string>
#include <vector>

#include "base/fd.hpp"
#include "core/records/event_record.hpp"
#include "counters/totals.hpp"

namespace graylink::service {

// Reads /dev/kmsg, beside the given sysfs. That takes CAP_SYSLOG on most distributions.
class KernelLog {
 public:
  enum class Start { boot, now };

  // Throws OsError.
  KernelLog(std::string sysfs, Start start);

  // The kernel's lines since the last call, or some of them. Each has the device of the port whose
  // PCI address it names, if there is one.
  std::vector<EventRecord> read(const std::string& host,
                                const std::vector<counters::PortTotals>& ports);

 private:
  std::string sysfs_;
  Fd fd_;
  std::string unread_;
};

}  // namespace graylink::service
