// The driver refuses a module or its cable, or cannot talk to it.
#include "core/findings/causes/causes.hpp"

namespace graylink::causes {
namespace {

Advice bad_module_advice(const Finding& /*finding*/) {
  return {.link = {"Reseat the modules at {both}, and replace them if the error comes back."},
          .host = "Reseat the module of {name}, and replace it if the error comes back."};
}

}  // namespace

constinit const Profile bad_module{
    .precedence = 7, .predicate = "has a faulty module or cable", .advice = bad_module_advice};

}  // namespace graylink::causes
