#pragma once

#include <functional>

#include "counters/totals.hpp"

// Decodes a pluggable module's memory: SFF-8472 (SFP), SFF-8636 (QSFP) and CMIS (QSFP-DD, OSFP).
namespace graylink::counters {

// Bytes within one half of a page. The lower half, below 128, is on page 0.
struct ModuleRange {
  uint8_t page = 0;
  uint8_t offset = 0;
  uint8_t length = 1;
  uint8_t i2c_address = 0x50;
};

// Gives all of the bytes, or none if the module lacks them.
using ModuleMemory = std::function<std::vector<uint8_t>(const ModuleRange&)>;

// The module's names and monitors; empty if there is no module. Latched alarms are not read,
// since that would clear them for the driver and other tools.
std::optional<PortState> read_module(const ModuleMemory& memory);

// Rounded to 0.01 dB as ethtool prints it, and no lower than Light::kDarkDbm.
double dbm_of(double milliwatts);

// A lane with its limits, unless those are unset or make no sense.
Light lane_of(double dbm, std::optional<double> low_dbm, std::optional<double> high_dbm);

}  // namespace graylink::counters
