#pragma once

#include <array>

#include "core/findings/context.hpp"

namespace graylink::causes {

// How well a candidate of loss or delay fits a cause, and the evidence that says so.
struct Fit {
  enum Strength { none, weak, good };

  Strength strength = none;
  std::optional<Fact> fact;
};

// What to do, by the kind of suspect. The report fills in {name}, and a link's {sender},
// {receiver} and {both}. Where one is empty, that of `undetermined` serves.
struct Advice {
  std::array<std::string_view, 2> link;
  std::string_view network_switch;
  std::string_view host;  // or NIC
};

// All that is particular to one cause.
struct Profile {
  // Where counters suggest several causes, the highest wins: a broken link also drops and queues.
  int precedence = 0;
  // Says what is wrong in the headline. If it is empty, the symptom does.
  std::string_view predicate;
  // Null if only counters or another sensor can show the cause. Delays have their causes before
  // losses are fitted.
  Fit (*signature)(const Candidate& c, std::span<const Candidate> all, const Context&) = nullptr;
  // Adds what the reader needs once the cause is known. May be null.
  void (*complete)(Candidate& c, const Context&) = nullptr;
  Advice (*advice)(const Finding&) = nullptr;
};

#define GRAYLINK_DECLARE(name) extern const Profile name;  // NOLINT(bugprone-macro-parentheses)
GRAYLINK_CAUSES(GRAYLINK_DECLARE)
#undef GRAYLINK_DECLARE

// In the order of Cause.
#define GRAYLINK_ADDRESS(name) &(name),
inline constexpr std::array kProfiles{GRAYLINK_CAUSES(GRAYLINK_ADDRESS)};
#undef GRAYLINK_ADDRESS

inline const Profile& profile_of(Cause cause) {
  return *kProfiles.at(static_cast<size_t>(cause));
}

// What shows that a link is sent more than this share of its rate, or is held up, if anything does.
std::optional<Fact> sign_of_load(const Finding& finding, const Ports& ports, double min_load);

}  // namespace graylink::causes
