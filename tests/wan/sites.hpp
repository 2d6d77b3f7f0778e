#pragma once

#include "wan/sites.hpp"

namespace graylink::wan {

constexpr const char* kSites = R"(
sites: {chicago: [10.1.0.0/16], nyc: [10.2.0.0/16, "fd00:2::/32"], lab: 10.2.9.0/24}
circuits: {east: {between: [chicago, nyc]}}
services: {xfer: {programs: [xferd]}}
)";

inline Address ip(std::string_view text) {
  return Address::parse(text).value_or(Address());
}

}  // namespace graylink::wan
