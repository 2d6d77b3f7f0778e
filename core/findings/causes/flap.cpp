// A link goes down and comes back.
#include "core/findings/causes/causes.hpp"

namespace graylink::causes {
namespace {

// A port that counts link-downs and has counted none did not go down.
bool stayed_up(const PortView* port) {
  return port != nullptr && port->whole.has(Count::link_downs) &&
         port->whole[Count::link_downs] == 0;
}

Fit fits_flap(const Candidate& c, std::span<const Candidate> /*all*/, const Context& context) {
  if (c.flaps == 0 || c.pattern == Pattern::black_hole) return {};
  const LinkId link = c.finding.suspect.id;
  const bool is_ruled_out = c.is_link() && (stayed_up(context.ports.at_head(link)) ||
                                            stayed_up(context.ports.at_tail(link)));
  return {is_ruled_out ? Fit::none : Fit::good};
}

Advice flap_advice(const Finding& finding) {
  Advice advice = corruption.advice(finding);
  advice.link = {
      "Read the optical power and the link-down reason at {both}, and reseat or replace the optics "
      "and the cable."};
  return advice;
}

}  // namespace

constinit const Profile flap{
    .precedence = 5, .predicate = "flaps", .signature = fits_flap, .advice = flap_advice};

}  // namespace graylink::causes
