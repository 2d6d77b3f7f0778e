#pragma once

#include "service/protocol/stored.hpp"
#include "service/repair/cable.hpp"

namespace graylink::service {

inline void put(const Cable& cable, pb::CableName& out) {
  out.set_a(cable.a.node);
  out.set_a_port(cable.a.port);
  out.set_b(cable.b.node);
  out.set_b_port(cable.b.port);
  out.set_is_in_bundle(cable.is_in_bundle);
}

inline Cable restore(const pb::CableName& in) {
  return {{in.a(), in.a_port()}, {in.b(), in.b_port()}, in.is_in_bundle()};
}

}  // namespace graylink::service
