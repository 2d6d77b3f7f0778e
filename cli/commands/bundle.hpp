#pragma once

#include <filesystem>

#include "core/util/json_writer.hpp"

namespace graylink::cli {

// What a bug report needs to know of this host. It is read from a fixed list of the kernel's files,
// so it holds no payload, address, environment variable or token.
Json describe_host(const std::filesystem::path& sysfs);

}  // namespace graylink::cli
