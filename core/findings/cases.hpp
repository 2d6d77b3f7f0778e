#pragma once

#include <vector>

#include "core/inference/analysis.hpp"
#include "core/report/verdict.hpp"

namespace graylink {

// A fault that is less probable than this is only a doubt.
constexpr double kLeastConfidence = 0.8;
constexpr double kMostConfidence = 0.9999;  // the model itself is never beyond doubt

// A finding in the making, with what it rests on.
struct Case {
  Finding finding;
  std::vector<uint32_t> flows;  // that show its symptom, in order; none if it rests on counters
  size_t witnesses = 0;         // the different 5-tuples among them
  double gain = 0;              // in log posterior
  double lost = 0;              // packets, by those flows
  size_t analysis = 0;          // tells the cases of one search from those of another
  size_t agreeing = 1;          // how many searches found it

  bool is_queue = false;  // the delay varies from packet to packet
  bool is_faint = false;  // and spares most packets, so it is congestion only if counters say so
  bool is_selective = false;  // only some 5-tuples feel it
  bool spares_small = false;  // altogether
  bool is_cut = false;        // most of its loss came when next to nothing got through
  bool in_outages = false;    // and those times came and went
  bool is_queued = false;     // the flows that lose packets also wait far longer than others
  bool is_glimpsed = false;   // in few round trips or amid noise, so a monitor waits for more
  bool is_untraced = false;   // most of its flows only may have met the suspect
  bool may_be_nic = false;    // loss on the cable of a NIC, whose probes to itself are few
  bool of_agent = false;      // only the probes that a host should answer feel it

  bool convicts() const;
};

// Puts what a search found into an operator's words.
std::vector<Case> loss_cases(const Window& window, const inference::Incidence& incidence,
                             const inference::LossAnalysis& loss);
std::vector<Case> delay_cases(const Window& window, const inference::Incidence& incidence,
                              const inference::DelayAnalysis& delay);
std::vector<Case> queue_cases(const Window& window, const inference::Incidence& incidence,
                              const inference::DelayAnalysis& waiting);
std::vector<Case> sprayed_delay_cases(const Window& window, const inference::Incidence& incidence,
                                      const inference::LossAnalysis& late);

// Symptoms that one fault may show together count as one.
enum class Family { slow, lossy, missing };
Family family_of(Symptom symptom);

// Whether two suspects are the same, by their names.
bool is_same(const Suspect& a, const Suspect& b);

// Whether the suspect of one finding is among the other's.
bool overlap(const Finding& a, const Finding& b);

}  // namespace graylink
