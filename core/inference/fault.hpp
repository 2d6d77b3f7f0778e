#pragma once

#include "core/inference/incidence.hpp"

namespace graylink::inference {

struct Fault {
  SuspectId suspect = 0;
  Shape shape;
  double magnitude = 0;  // the effect on the largest packets
  double log_error = 0;  // the standard error of log(magnitude)
  double log_prior = 0;  // of this suspect and shape, with a magnitude within that error of this
  double gain = 0;       // in score, from adding it to the hypothesis that it was fitted in

  // On a trial that meets it.
  Effect effect_on(const Trial& trial) const {
    return {magnitude * (1 - shape.size_dependence * (1 - trial.size_weight[kSmall])),
            magnitude * (1 - shape.size_dependence * (1 - trial.size_weight[kLarge]))};
  }
};

// Calls visit(trial, touches) once for each trial that a suspect meets.
template <class Visit>
void for_each_trial(std::span<const Touch> touches, Visit visit) {
  while (!touches.empty()) {
    size_t count = 1;
    while (count < touches.size() && touches[count].trial == touches.front().trial) ++count;
    visit(touches.front().trial, touches.first(count));
    touches = touches.subspan(count);
  }
}

}  // namespace graylink::inference
