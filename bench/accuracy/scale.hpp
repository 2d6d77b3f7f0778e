#pragma once

#include <cstdint>

namespace graylink::bench {

// Times a Monitor on three-tier fabrics of two sizes, and prints a Markdown table.
void print_scale(uint64_t seed);

}  // namespace graylink::bench
