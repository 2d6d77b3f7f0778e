#pragma once

#include <random>
#include <string>

namespace graylink::fuzz {

// Makes one change to an input. Most changes keep a text's syntax, and so reach past its parser.
void mutate(std::string& input, std::mt19937& random);

}  // namespace graylink::fuzz
