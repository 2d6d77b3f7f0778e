#pragma once

#include <memory>
#include <vector>

#include "cli/options/command.hpp"

namespace graylink::cli {

// Parses the command line, runs the command that it names and returns the exit status.
int dispatch(const std::vector<std::unique_ptr<Command>>& commands, int argc, char** argv);

}  // namespace graylink::cli
