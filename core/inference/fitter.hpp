#pragma once

#include <optional>
#include <span>

#include "core/inference/likelihood_cache.hpp"
#include "core/inference/screen.hpp"

namespace graylink::inference {

// The best fault that could be added on a suspect, given the faults that its trials bear already.
// Nothing if none comes near to paying for its prior.
std::optional<Fault> fit_fault(const Shortlisted& shortlisted, std::span<const Touch> touches,
                               const Model& model, LikelihoodCache& cache);

}  // namespace graylink::inference
