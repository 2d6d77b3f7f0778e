#pragma once

#include <functional>
#include <span>

#include "core/findings/candidate.hpp"

namespace graylink {

// Turns each moment's candidates into findings that open once, keep their ids and close once,
// whatever sensor raised them. It takes much more evidence to open a finding than to keep it open.
class Lifecycle {
 public:
  struct Changes {
    std::vector<Finding> open;
    std::vector<Finding> doubts;
    std::vector<Finding> opened;
    std::vector<Finding>
        closed;  // with their outcomes; an unmeasured one comes again if it recovers
    std::vector<Finding> unmeasured;    // all that have closed so, and are so still
    std::vector<uint64_t> unconfirmed;  // the open ones that rest on nothing since a restart
  };

  // How much an absence of candidates says.
  struct Survey {
    bool is_complete = true;  // no search was cut short
    // Whether a finding's suspects have been measured since a time, by flows or else by counters.
    std::function<bool(const Finding&, bool by_flows, double since)> has_measured;
    std::function<bool(const Candidate&, double since)> has_news;  // of any of its flows
    // Whether flows now go round a finding's link, and not over it.
    std::function<bool(const Finding&)> is_bypassed = [](const Finding&) { return false; };
  };

  Changes update(std::span<const Candidate> candidates, double now, const Survey& survey);

  // Those that have closed as unmeasured, are so still, and have a place in the fabric.
  std::vector<Finding> unmeasured() const;

  // Gives the findings their ids in another fabric. Those that it has no place for will close.
  void move_to(const Topology& fabric);

  // Takes over from an earlier process. Its findings stay open for a while, for the evidence to
  // come back, and those that are open here take their ids. Unmeasured ones stay so.
  void restore(uint64_t last_id, std::span<const Finding> findings, double now);

 private:
  struct Entry {
    Finding finding;  // its id is 0 until it opens
    double first_seen = 0;
    double last_supported = 0;
    double hold = 0;        // seconds without support after which it closes
    bool is_placed = true;  // on the present fabric
    bool is_restored = false;
    bool is_from_flows = false;
  };

  struct Closed {
    Finding finding;
    double when = 0;
    double hold = 0;
  };

  static Entry restored(Finding finding, double now);
  std::vector<std::optional<size_t>> match(std::span<const Candidate> candidates) const;
  bool may_open(const Candidate& c, double now) const;
  void support(Entry& entry, const Candidate& c, double now, Changes& changes);
  void close_unsupported(double now, const Survey& survey, Changes& changes);
  void follow_recovered(double now, const Survey& survey, Changes& changes);
  void follow_unmeasured(double now, const Survey& survey, Changes& changes);
  double hold_for(const Finding& finding) const;

  std::vector<Entry> entries_;
  std::vector<Entry> unmeasured_;  // whose `last_supported` is when they last were so
  std::vector<Entry> recovered_;   // lately, whose `last_supported` is when they closed
  std::vector<Closed> closed_;
  uint64_t last_id_ = 0;
};

}  // namespace graylink
