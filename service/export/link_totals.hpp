#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/report/verdict.hpp"

namespace graylink::service {

// A port's name, or its address if only that tells it from a parallel cable's.
const std::string& port_label(const Port& port);

// What a link's readings add up to.
struct LinkSums {
  double packets = 0;
  double lost = 0;
  // The same with older readings fading, and the delay weighted by its packets.
  float recent_packets = 0;
  float recent_lost = 0;
  float recent_timed = 0;
  float recent_delay_us = 0;

  std::optional<double> loss_rate() const;
  std::optional<double> delay_us() const;
};

// Sums the periods of successive verdicts by link, and follows each link when the fabric changes.
class LinkTotals {
 public:
  // A reading's weight in the recent figures falls by e in `fade_seconds`.
  explicit LinkTotals(double fade_seconds) : fade_seconds_(fade_seconds) {}

  // A period that has been added before is left out.
  void add(const Verdict& verdict);

  // By LinkId of the latest verdict's fabric.
  const std::vector<LinkSums>& links() const { return links_; }

 private:
  void move_to(const std::shared_ptr<const Topology>& fabric);

  double fade_seconds_;
  std::shared_ptr<const Topology> fabric_;
  std::vector<LinkSums> links_;
  std::optional<double> end_;
};

}  // namespace graylink::service
