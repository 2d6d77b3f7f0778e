#pragma once

#include <string>
#include <string_view>

namespace graylink {

// Gb/s from "400G", "2,5", "1.6 Tb/s", "25 GB/s", "4x100G", "4xHDR" or "NDR200"; 0 for anything
// else. A bare number is in `unit`. With none it is Gb/s, or Mb/s if it is 1000 or from 2500 up.
float parse_rate(std::string_view text, std::string_view unit = "");

// The unit in a column's heading, such as "Speed (Mbps)" or "rate_gbps"; empty if there is none.
std::string rate_unit_in(std::string_view heading);

}  // namespace graylink
