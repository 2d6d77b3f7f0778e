#pragma once

#include <vector>

#include "core/evidence/evidence.hpp"
#include "core/evidence/flow_table.hpp"

namespace graylink {

// What each flow saw in one span of time.
class Window {
 public:
  // An empty window at a time, to be widened into the past.
  Window(const Evidence& evidence, const Timeline& timeline, const FlowTable& table, Tick end);

  // Takes in what happened from `begin` up to the window's present beginning.
  Window& widen(Tick begin);

  // Takes in a span that may be shorter than slices are, each with its share of their packets.
  Window& widen_pro_rata(Tick begin);

  const Evidence& evidence() const { return evidence_; }
  const FlowTable& table() const { return table_; }
  const Timeline& timeline() const { return timeline_; }
  TimeSpan span() const { return span_; }

  // Empty for probes that were sent to an agent that was not there to answer.
  const BySize<Tally>& operator[](size_t flow) const {
    return is_excused_[flow] ? kNothing : tallies_[flow];
  }

  // The hosts whose agents neither probed nor answered while others went on trying.
  const std::vector<uint32_t>& silent_hosts() const { return silent_hosts_; }

  // Calls visit(span of time, tally) for each slice of one size of a flow, in the window or not.
  template <class Visit>
  void for_each_slice(uint32_t flow, size_t size, Visit visit) const {
    const uint32_t source = table_.flows[flow].source[size];
    if (source == kNone) return;
    const Evidence::Flow& raw = evidence_.flows()[source];
    const Timeline::Shift& shift = timeline_.shifts[raw.key.src];
    for (const Slice<Tally>& slice : raw.series.slices()) {
      visit(TimeSpan{shift(slice.first), shift(slice.first) + slice.last - slice.first + 1},
            slice.sum);
    }
  }

 private:
  static constexpr BySize<Tally> kNothing{};

  void take_in(Tick begin, uint32_t first_flow, uint32_t end_flow);
  void excuse_silent_agents();

  const Evidence& evidence_;
  const Timeline& timeline_;
  const FlowTable& table_;
  TimeSpan span_;
  std::vector<BySize<Tally>> tallies_;
  std::vector<bool> is_excused_;
  std::vector<uint32_t> silent_hosts_;
};

}  // namespace graylink
