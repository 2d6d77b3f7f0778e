#pragma once

#include "cli/render/terminal.hpp"
#include "core/report/verdict.hpp"

namespace graylink::cli {

// Draws each tier of the fabric as a matrix, with the state of both directions of each cable. Of a
// large fabric it shows the parts that are in the worst state.
void draw_fabric(const Verdict& verdict, Page& page);

}  // namespace graylink::cli
