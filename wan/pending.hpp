#pragma once

#include <span>

#include "wan/rows.hpp"

namespace graylink::wan {

// Takes out of services' sockets what their logs explain, and leaves the rest as "owner pending".
// A transfer explains the bytes of its own service and pair of sites, in whichever of its slots
// they moved, so one that ran at an uneven pace still counts once.
void explain(std::span<Usage> pending, std::span<const Transfer> transfers, int64_t slot_s);

// The share of a transfer that falls from `since` up to `until`, were its pace even.
double share_between(const Transfer& transfer, int64_t since, int64_t until);

// Logs round their times, and a socket may be read a little after the line is written.
constexpr double kLogSlackS = 2;

}  // namespace graylink::wan
