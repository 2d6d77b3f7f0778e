#pragma once

#include "core/report/verdict.hpp"
#include "core/topology/link_name.hpp"

namespace graylink {

// How some cables stand in a verdict. They are healthy only if both directions of each were
// observed, and no finding or doubt could be about them or what is at their ends.
struct CableState {
  Status status = Status::unknown;
  std::string reason;  // if it is unknown
};
CableState state_of_cables(const Verdict& verdict, std::span<const LinkId> cables);

// Makes it a verdict on the cables of this name. Findings elsewhere become a note.
void narrow_to_link(Verdict& verdict, const LinkName& name);

}  // namespace graylink
