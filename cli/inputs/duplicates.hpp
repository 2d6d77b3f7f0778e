#pragma once

#include <string>
#include <utility>
#include <vector>

namespace graylink::cli {

// HOST=FILE, unless a file has that whole name.
std::pair<std::string, std::string> split_host(const std::string& argument);

// The arguments in order, without duplicates: files whose content, after gunzip, equals or is a
// prefix of another's. Each duplicate is logged.
std::vector<std::string> without_duplicates(const std::vector<std::string>& arguments);

}  // namespace graylink::cli
