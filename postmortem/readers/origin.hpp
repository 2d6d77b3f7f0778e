#pragma once

#include <string>
#include <string_view>

#include "postmortem/readers/account.hpp"

namespace graylink::postmortem {

// Adds what a line's prefixes say of who wrote it and when: NCCL's, UCX's, PyTorch's, syslog's and
// those of launchers.
Origin origin_of(std::string_view line, Origin known);

// "gpu3" for gpu3/dmesg.txt or dmesg-gpu3.log; empty if no part of the path is like a host's name.
std::string host_in_path(std::string_view path);

// Gives the events that have no year the one that brings them nearest to those that have.
void settle_years(Account& account);

}  // namespace graylink::postmortem
