#pragma once

#include "core/findings/cases.hpp"

namespace graylink {

// A search's posterior holds for one look at evidence that follows the model. These lower it to how
// often such a case is right; docs/benchmarks.md has the measurements.

// A few losses that one short window alone finds suspicious had every window to fall in. The prior
// is for a fault that lasts, and the short windows share half as much between them.
void allow_for_luck(Finding& finding, size_t short_windows);

// Of several looks at the same flows, the one that makes the most of them is kept.
void allow_for_best_look(Finding& finding);

// Without paths, several faults can pass for one somewhere else, however strong the evidence.
void allow_for_unknown_paths(Finding& finding);

}  // namespace graylink
