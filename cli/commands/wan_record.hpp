#pragma once

#include "cli/options/command.hpp"

namespace graylink::cli {

std::unique_ptr<Command> make_wan_record();

}  // namespace graylink::cli
