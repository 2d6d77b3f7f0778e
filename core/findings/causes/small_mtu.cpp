// A port drops every packet that is too large for it.
#include "core/evidence/parameters.hpp"
#include "core/findings/causes/causes.hpp"

namespace graylink::causes {
namespace {

Fit fits_small_mtu(const Candidate& c, std::span<const Candidate> /*all*/,
                   const Context& /*context*/) {
  const bool fits =
      c.pattern == Pattern::large_packet_loss && c.finding.loss_rate >= kParams.causes.mtu_loss;
  return {fits ? Fit::good : Fit::none};
}

Advice small_mtu_advice(const Finding& /*finding*/) {
  return {.link = {"Raise the MTU of {both} to that of the other ports."},
          .host = "Raise the MTU of the interface of {name} to its siblings'."};
}

}  // namespace

constinit const Profile small_mtu{.precedence = 3,
                                  .predicate = "has too small an MTU",
                                  .signature = fits_small_mtu,
                                  .advice = small_mtu_advice};

}  // namespace graylink::causes
