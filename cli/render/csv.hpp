#pragma once

#include "core/util/json_writer.hpp"

namespace graylink::cli {

// The keys of a list of objects, in the order in which they first appear.
std::vector<std::string> keys_of(const Json& rows);

std::string csv(const Json& rows, const std::vector<std::string>& columns);

}  // namespace graylink::cli
