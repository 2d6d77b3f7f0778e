#pragma once

#include <deque>
#include <optional>

namespace graylink {

// What a process has posted so far, by its own clock.
class Progress {
 public:
  void add(double seconds, double bytes);

  double seconds() const { return seconds_; }
  double bytes() const { return bytes_; }

  // Its typical throughput lately, or 0 if it has only just begun.
  double usual_bytes_per_s() const;

 private:
  double seconds_ = 0;
  double bytes_ = 0;
  std::deque<float> latest_;  // bytes a second
};

// Follows whether one QP's transfers take longer than they used to, and what its process gets done
// meanwhile. So the cost of a fault needs no clock but the process's, however long the fault lasts.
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
  std::optional<Cost> cost(const Progress& progress) const;

 private:
  struct Start {
    double seconds = 0;
    double bytes = 0;
    double bytes_per_s = 0;
  };

  std::optional<Cost> present_cost(const Progress& progress) const;

  double normal_us_ = 0;
  std::optional<Start> start_;
  std::optional<Cost> last_;
};

}  // namespace graylink
