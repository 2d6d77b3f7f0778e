#pragma once

#include "core/inference/delay_model.hpp"
#include "core/inference/loss_model.hpp"
#include "core/inference/search.hpp"

namespace graylink::inference {

// One symptom's model, fitted to one window, and the faults that it found.
template <class SymptomModel>
struct Analysis {
  Analysis(SymptomModel fresh, const Incidence& incidence, const Hints& hints, double effort = 1)
      : model(std::move(fresh)), found(search(incidence, hints, model, effort)) {}

  SymptomModel model;
  Explanation found;
};

using DelayAnalysis = Analysis<DelayModel>;
using LossAnalysis = Analysis<LossModel>;

}  // namespace graylink::inference
