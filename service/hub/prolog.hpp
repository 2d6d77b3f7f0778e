#pragma once

#include <optional>
#include <string>
#include <vector>

#include "service/export/views.hpp"

namespace graylink::service {

// A host that a job should not start on, were it not for the cap.
struct Culprit {
  std::string host;
  std::string reason;
  bool condemned = false;  // otherwise the cap has spared it
};

// A failing prolog drains a node, so a finding must be surer than one that only tells a person.
constexpr double kPrologConfidence = 0.99;

// The hosts with a confident fault of their own or of their cables. Those that were condemned
// `before` stay so, and the rest follow in the order of their findings, up to `most`.
std::vector<Culprit> find_culprits(const HubView& view, const std::vector<std::string>& before,
                                   std::optional<size_t> most);

}  // namespace graylink::service
