#pragma once

#include <string>

#include "counters/totals.hpp"

namespace graylink::service {

// Asks lldpd once for the cables of these ports. It is a topology record's line, or empty.
std::string ask_lldpd(const counters::Sweep& sweep, const std::string& host);

}  // namespace graylink::service
