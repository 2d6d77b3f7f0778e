#pragma once

#include <map>

#include "core/records/record.hpp"
#include "counters/reader.hpp"

// How a port is set up, and which pods send through it.
namespace graylink::counters {

std::unique_ptr<Reader> settings_reader(std::string sysfs, PortIdentity port);

// Produces a record for each physical port whose settings have changed.
class SettingsWatcher {
 public:
  explicit SettingsWatcher(std::string host) : host_(std::move(host)) {}

  std::vector<Record> take(const Sweep& sweep);

 private:
  // Unchanged settings are resent this often, in case the hub has restarted.
  static constexpr std::chrono::seconds kRepeat{60};

  std::string host_;
  std::map<std::string, std::string> told_;  // by port
  Clock::time_point next_repeat_;
};

}  // namespace graylink::counters
