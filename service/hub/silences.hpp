#pragma once

#include <string>
#include <vector>

#include "core/report/verdict.hpp"

namespace graylink::service {

// Keeps the findings about something from the webhook and from prologs, during planned work.
struct Silence {
  std::string
      target;  // a finding's id, a host, a NIC, a switch, "SWITCH:PORT", or "A,B" for a cable
  std::string reason;
  double until = 0;  // Unix seconds

  // Whether the work could be the cause: the target is the finding's suspect or an alternative.
  bool covers(const Finding& finding, const Topology& fabric) const;

  // Whether the target is something in this verdict, and so is not a typing error.
  bool names_something_in(const Verdict& verdict) const;
};

}  // namespace graylink::service
