// Bits are damaged on the way. Errors, FEC or optical power show it, at the receiving port.
#include "core/findings/causes/causes.hpp"

namespace graylink::causes {
namespace {

Advice corruption_advice(const Finding& /*finding*/) {
  return {.link = {"Clean and reseat the connectors at {both}. If the errors go on, replace the "
                   "optic at {sender}, then the cable."},
          .network_switch =
              "Read the error counters of the ports of {name}, and clean or replace the optics and "
              "the cable of the one that counts them.",
          .host =
              "Clean and reseat the optics and the cable of {name}, and replace them if that does "
              "not help."};
}

}  // namespace

constinit const Profile corruption{.precedence = 4, .advice = corruption_advice};

}  // namespace graylink::causes
