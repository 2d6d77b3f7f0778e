// Packets are lost, and no counter of errors accounts for it.
#include <algorithm>

#include "core/findings/causes/causes.hpp"

namespace graylink::causes {
namespace {

bool has_clean_counters(const Finding& finding, const Ports& ports) {
  const auto counts = [&](LinkId link) {
    return ports.at_head(link) != nullptr && ports.at_head(link)->counts_damage();
  };
  const Suspect& suspect = finding.suspect;
  if (suspect.kind == Suspect::Kind::host) return false;
  if (suspect.kind == Suspect::Kind::link)
    return std::ranges::all_of(finding.suspect_links(), counts);
  return std::ranges::any_of(ports.table().fabric->links_from(suspect.id), counts, reverse);
}

Fit fits_silent_drop(const Candidate& c, std::span<const Candidate> /*all*/,
                     const Context& context) {
  if (c.finding.symptom != Symptom::loss) return {};
  if (has_clean_counters(c.finding, context.ports))
    return {Fit::good, fact::Sign::counters_are_clean};
  // Corruption also hits large packets hardest, but not most of them while sparing the small.
  const bool is_filter = c.pattern == Pattern::black_hole ||
                         (c.pattern == Pattern::large_packet_loss && c.finding.loss_rate > 0.5);
  return {is_filter ? Fit::good : Fit::none};
}

Advice silent_drop_advice(const Finding& finding) {
  if (finding.large_packets) return {.link = {"Compare the MTU of {both} with their neighbours."}};
  return {.link = {"Look for an ACL, a policer or a bad forwarding entry at {both}, and for parity "
                   "errors in their logs."}};
}

}  // namespace

constinit const Profile silent_drop{.signature = fits_silent_drop, .advice = silent_drop_advice};

}  // namespace graylink::causes
