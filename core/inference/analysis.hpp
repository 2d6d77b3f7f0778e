#pragma once

#include "core/inference/search.hpp"

namespace graylink::inference {

// One symptom's model, fitted to a table of flows, and the faults that it found.
template <class SymptomModel>
struct Analysis {
  explicit Analysis(const FlowTable& table)
      : model(table), incidence(table, model), found(search(table.fabric, incidence, model)) {}

  SymptomModel model;
  Incidence incidence;
  Explanation found;
};

}  // namespace graylink::inference
