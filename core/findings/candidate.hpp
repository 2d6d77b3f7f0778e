#pragma once

#include <cmath>

#include "core/evidence/clocks.hpp"
#include "core/findings/facts.hpp"
#include "core/findings/finding.hpp"

namespace graylink {

// One model, fitted to one window of time.
struct SearchId {
  enum class Model { delay, loss, queues, late, capacity, hosts, timeouts };
  static constexpr size_t kWhole = SIZE_MAX;

  size_t window = kWhole;
  Model model = Model::delay;

  auto operator<=>(const SearchId&) const = default;
};

// How a fault acts on the packets that meet it, as far as flows tell.
enum class Pattern {
  unknown,
  steady_delay,
  fixed_delay,     // and so exactly the same for every flow that no queue could be
  queue,           // a delay that varies from packet to packet
  sporadic_queue,  // and spares most packets, as a busy CPU's would
  random_loss,
  loss_in_queue,  // the flows that lose packets also wait far longer than others
  large_packet_loss,
  black_hole,  // some 5-tuples lose everything
  outage,      // most of the loss came when next to nothing got through
};

// How a queue compares with those that a job makes in each step.
enum class Queueing {
  stands_out,  // it stands for more of the time; also of anything that is no queue
  deep,        // it comes and goes as they do, but packets wait far longer
  ordinary,
};

// Whether a monitor should wait for more evidence.
enum class Sampling {
  ample,
  provisional,   // for one update: the cable's NIC may yet show the same in its probes to itself
  undersampled,  // it rests on few round trips, or on noisy ones
};

// A possible finding, with what it rests on.
//
// Its confidence has one meaning, whatever raised it: the probability that its suspect or one of
// its alternatives is at fault. That is P(the model holds) × P(fault | evidence, model).
struct Candidate {
  Finding finding;  // without its sentences, until the report
  std::vector<Fact> facts;
  double model_probability = 1;

  // The rest is known of a fault that a search found.
  std::optional<SearchId> search;
  size_t agreeing = 1;          // how many searches found it
  double log_odds = INFINITY;   // of its fault, against the same faults without it
  std::vector<uint32_t> flows;  // that show its symptom, in order
  size_t tuples = 0;            // the different 5-tuples among them
  double lost = 0;              // packets, by those flows
  double round_trips = 0;       // of a typical one of them at each size, for a delay
  double tuple_loss = 0;        // of a black hole, on the 5-tuples that it drops
  size_t flaps = 0;             // outages that came and went
  Pattern pattern = Pattern::unknown;
  Sampling sampling = Sampling::ample;
  Queueing queueing = Queueing::stands_out;
  bool is_agent = false;  // the suspect is a host's agent, which only probes to it would feel

  uint32_t serial = 0;  // follows it through the passes

  // Probable enough to be a finding, and not just a doubt.
  bool is_significant() const;

  // Whether its odds also stand out among this many searches, any of which might have found a
  // fault by chance. This is the Bonferroni correction.
  bool stands_out_among(double searches) const;

  bool may_be_chance(double searches) const { return agreeing == 1 && !stands_out_among(searches); }

  void divide_odds(double divisor);

  Family family() const { return family_of(finding.symptom); }
  bool is_link() const { return finding.suspect.kind == Suspect::Kind::link; }
  bool is_queue() const { return pattern == Pattern::queue || pattern == Pattern::sporadic_queue; }
};

// From when a fault began until it ended, or else the edges of the evidence.
TimeSpan span_of(const Finding& finding, const Timeline& timeline);

// The posterior of a fault, from a link's prior and the log Bayes factor of one measurement.
double posterior_after(double log_bayes_factor);

// What a counter, a setting or a sensor shows directly, with no search. The suspects are equally
// probable.
Candidate direct_candidate(std::vector<Suspect> suspects, Symptom symptom, Cause cause,
                           double posterior, std::vector<Fact> facts);

}  // namespace graylink
