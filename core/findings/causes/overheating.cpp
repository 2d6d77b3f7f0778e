// The driver says that a module or a NIC is too hot. It shuts a hot module down.
#include "core/findings/causes/causes.hpp"

namespace graylink::causes {
namespace {

Advice overheating_advice(const Finding& /*finding*/) {
  return {.link = {"Check the fans and the airflow at {both}, and replace the module if its "
                   "neighbours stay cool."},
          .host =
              "Check the fans and the airflow around {name}, and replace the module if its "
              "neighbours stay cool."};
}

}  // namespace

constinit const Profile overheating{
    .precedence = 7, .predicate = "overheated", .advice = overheating_advice};

}  // namespace graylink::causes
