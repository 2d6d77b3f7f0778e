// A steady delay at every packet size, with no sign of congestion.
#include "core/findings/causes/causes.hpp"

namespace graylink::causes {
namespace {

Fit fits_added_delay(const Candidate& c, std::span<const Candidate> /*all*/,
                     const Context& /*context*/) {
  return {c.finding.symptom == Symptom::delay ? Fit::weak : Fit::none};
}

Advice added_delay_advice(const Finding& /*finding*/) {
  return {.link = {"Look for a standing queue, a shaper or pause frames at {sender}."}};
}

}  // namespace

constinit const Profile added_delay{.signature = fits_added_delay, .advice = added_delay_advice};

}  // namespace graylink::causes
