#pragma once

#include <string>
#include <utility>
#include <vector>

namespace graylink::cli {

// HOST=FILE, unless a file has that whole name.
std::pair<std::string, std::string> split_host(const std::string& argument);

// The arguments, in their order, without the files whose content another has too, gzipped or not,
// whole or as its beginning. Each of those is logged.
std::vector<std::string> without_repeats(const std::vector<std::string>& arguments);

}  // namespace graylink::cli
