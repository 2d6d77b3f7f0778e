#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/records/kind.hpp"

namespace graylink {

// What a host's kernel or its tools say of one of its NICs. What is unknown is empty.
struct EventRecord {
  enum class What {
    logged,     // a line of the kernel's log, for `diagnose` to read
    link_down,  // which may be harmless, as at a restart
    port_lost,  // it stayed down, or took a job with it
    flapping,
    no_light,
    bad_signal,
    overheating,
    bad_module,
    pcie_corrected,
    pcie_failed,
    fatal_error,
  };

  static constexpr size_t kMaxTextBytes = 1024;
  static constexpr uint64_t kManyCorrections = 50;  // a sound PCIe link makes one now and then

  std::optional<double> t;
  What what = What::logged;
  std::string host;
  std::string device;
  std::string text;
  uint64_t count = 1;
};

bool read_kind(std::string_view kind, const JsonValue& json, EventRecord& record);
nlohmann::ordered_json to_json(const EventRecord& record);

}  // namespace graylink
