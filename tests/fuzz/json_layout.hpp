// Read before each parser that Clang compiles. nlohmann/json 3.11.2 finds [[no_unique_address]]
// only in GCC, and its objects would have another size here than in the libraries that free them.
#pragma once

#include <nlohmann/detail/macro_scope.hpp>

#undef JSON_NO_UNIQUE_ADDRESS
#define JSON_NO_UNIQUE_ADDRESS [[no_unique_address]]
