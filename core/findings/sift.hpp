#pragma once

#include <vector>

#include "core/findings/cases.hpp"
#include "core/findings/counters/ports.hpp"
#include "core/inference/cables.hpp"

// Leaves one case for each fault.
namespace graylink {

// The same fault shows in several windows and models. The best case stays, and so does any that
// rests on other flows.
void drop_repeats(std::vector<Case>& cases);

// Drops what looks like a fault and is not one: a stale trace round a dead link, or a long cable.
void drop_illusions(std::vector<Case>& cases, const FlowTable& table,
                    const inference::Cables& cables);

// Drops what another fault causes: the cables of a slow host, the victims of a pause storm, the
// second direction of a cable that flaps.
void drop_consequences(std::vector<Case>& cases, const Ports& ports);

}  // namespace graylink
