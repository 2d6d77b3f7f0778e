// A port went down, and its host's log or its state says no more than that.
#include "core/findings/causes/causes.hpp"

namespace graylink::causes {
namespace {

Advice link_down_advice(const Finding& /*finding*/) {
  return {.link = {"Read the link-down reason at {both} (`mlxlink` has it), and reseat or replace "
                   "the cable."},
          .host =
              "Read the link-down reason of {name} (`mlxlink` has it) and the log of its switch, "
              "and reseat or replace the cable."};
}

}  // namespace

constinit const Profile link_down{.precedence = 1, .advice = link_down_advice};

}  // namespace graylink::causes
