#pragma once

#include "core/findings/finding.hpp"
#include "core/topology/link_name.hpp"

namespace graylink::service {

constexpr double kDaySeconds = 86'400;
constexpr double kWeekSeconds = 7 * kDaySeconds;

// A cable by its names, the same whichever direction it is made from.
struct Cable {
  CableEnd a;
  CableEnd b;
  bool is_in_bundle = false;  // other cables join the same two nodes

  static Cable of(const Topology& fabric, LinkId link);
  // That of a finding whose suspects are all on one cable of this fabric.
  static std::optional<Cable> of(const Topology& fabric, const Finding& finding);
  static std::optional<Cable> at(const Topology& fabric, const CableEnd& end);

  // Ports count only in a bundle, since a lone cable's may become known later.
  std::string key() const;
  std::string label() const { return a.label() + " ↔ " + b.label(); }
  std::optional<LinkId> link_in(const Topology& fabric) const;
};

}  // namespace graylink::service
