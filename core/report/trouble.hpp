#pragma once

#include "core/inference/analysis.hpp"
#include "core/inference/episodes.hpp"

// What a healthy fabric would not show. Without a finding, any of it makes the status `unknown`.
// Each function gives a clause to follow "Unknown: ", or nothing.
namespace graylink {

std::string lossy_flows(const Window& whole, const inference::Incidence& incidence,
                        const inference::LossAnalysis& loss);
std::string slow_flows(const Window& whole, const inference::DelayAnalysis& delay);

// Where all flows slow down together, or there is only one, they have no peers but their own past.
std::string slow_episode(std::span<const inference::Episode> episodes, const Window& whole);

}  // namespace graylink
