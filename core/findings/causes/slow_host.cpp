// The delay is a host's own, and not the network's.
#include "core/evidence/parameters.hpp"
#include "core/findings/causes/causes.hpp"
#include "core/findings/round_trips.hpp"

namespace graylink::causes {
namespace {

Fit fits_slow_host(const Candidate& c, std::span<const Candidate> /*all*/, const Context& context) {
  const Suspect::Kind kind = c.finding.suspect.kind;
  const bool fits =
      c.finding.symptom == Symptom::delay &&
      (kind == Suspect::Kind::nic || kind == Suspect::Kind::host) &&
      (c.is_agent || c.is_queue() || noise_of(context.latest, c.flows).includes_host_time);
  return {fits ? Fit::good : Fit::none};
}

}  // namespace

constinit const Profile slow_host{.precedence = 8, .signature = fits_slow_host};

}  // namespace graylink::causes
