// An optic sends, and receives nothing on any lane.
#include "core/findings/causes/causes.hpp"

namespace graylink::causes {
namespace {

Advice no_light_advice(const Finding& /*finding*/) {
  return {
      .link = {"Check that {sender} is enabled and sends light, then clean or replace the fibre."},
      .host =
          "Check that the port opposite {name} is enabled and sends light, then clean or replace "
          "the fibre."};
}

}  // namespace

constinit const Profile no_light{
    .precedence = 7, .predicate = "gets no light", .advice = no_light_advice};

}  // namespace graylink::causes
