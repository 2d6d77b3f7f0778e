// A link or a PCIe bus runs below its rate, so its delay grows with the size of a packet.
#include "core/findings/causes/causes.hpp"

namespace graylink::causes {
namespace {

Fit fits_reduced_rate(const Candidate& c, std::span<const Candidate> /*all*/,
                      const Context& /*context*/) {
  return {c.finding.symptom == Symptom::delay && c.finding.large_packets ? Fit::good : Fit::none};
}

Advice reduced_rate_advice(const Finding& /*finding*/) {
  return {
      .link =
          {"Compare the speed and width of {both} with their neighbours, and look for a shaper.",
           "If it negotiated down, reseat or replace the cable and bring the port down and up."},
      .host =
          "Compare the PCIe link (`lspci -vv`) and the port rate of {name} with its siblings', and "
          "reseat the card or its riser."};
}

}  // namespace

constinit const Profile reduced_rate{
    .precedence = 2, .signature = fits_reduced_rate, .advice = reduced_rate_advice};

}  // namespace graylink::causes
