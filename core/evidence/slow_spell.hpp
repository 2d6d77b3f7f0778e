#pragma once

#include <deque>
#include <optional>
#include <utility>

namespace graylink {

// What a process has posted so far, by its own clock.
class Progress {
 public:
  void add(double seconds, double bytes);

  double seconds() const { return seconds_; }
  double bytes() const { return bytes_; }

  // Its mean throughput lately, or 0 if it has only just begun.
  double usual_bytes_per_s() const;

 private:
  double seconds_ = 0;
  double bytes_ = 0;
  std::deque<std::pair<double, double>> latest_;  // seconds and bytes, after each interval
};

// Follows whether one QP's transfers take longer than they used to, and what its process gets done
// meanwhile. So the cost of a fault needs no clock but the process's, however long the fault lasts.
//
// It is Page's cumulative sum: a spell begins where the sum leaves 0, and ends where it peaks.
class SlowSpell {
 public:
  struct Cost {
    double before_bytes_per_s = 0;
    double during_bytes_per_s = 0;
    double seconds = 0;

    // The time that the work done meanwhile would not have needed.
    double lost_s() const;
  };

  // Takes the typical time of its transfers in one more interval.
  void add(double us, const Progress& progress);

  // Of the spell that is under way, or else of the last one. None if there has been none.
  std::optional<Cost> cost() const;

 private:
  struct Spell {
    double normal_log_us = 0;
    double seconds = 0;  // of the process's progress, when it began
    double bytes = 0;
    Cost cost;  // up to the peak
    double sum = 0;
    double peak = 0;

    bool is_sure() const;
  };

  void learn(double log_us);

  double normal_log_us_ = 0;
  int intervals_ = 0;  // in that mean
  std::optional<Spell> spell_;
  std::optional<Cost> last_;
};

}  // namespace graylink
