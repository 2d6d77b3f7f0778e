#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

namespace graylink {

// What a program printed, up to 4 MiB; nothing if it could not run, failed or took longer.
std::optional<std::string> output_of(std::vector<std::string> command,
                                     std::chrono::milliseconds limit);

}  // namespace graylink
