#pragma once

#include <optional>
#include <string>
#include <vector>

#include "xdp/traffic.hpp"

// Where a capture was taken. That decides what its times mean: a request and its reply span the
// whole fabric only next to the requester.
namespace graylink::xdp {

enum class Side { unknown, requester, responder, between };

// The cables of the NICs with these addresses. With none, somewhere between switches.
using Place = std::vector<Address>;

class CapturePoint {
 public:
  // Infers the place from the traffic, unless it is `stated`.
  explicit CapturePoint(const Traffic& traffic, const std::optional<Place>& stated = std::nullopt);

  // Where the capture is on the path of this flow's requests.
  Side side_of(const FlowSummary& flow) const;

  // "at 10.1.1.2", "inside the fabric" or "at an unknown place"
  const std::string& description() const { return description_; }

 private:
  std::string describe(const Traffic& traffic) const;

  bool is_stated_;
  Place home_;
  std::string description_;
};

std::string_view name_of(Side side);

}  // namespace graylink::xdp
