#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <span>
#include <vector>

#include "core/records/port_record.hpp"

// A port's gauges over a year, in about a kilobyte. The layout and the scales are a stored format.
namespace graylink::service {

// A gauge takes one byte a lane: 0 if it is unknown, and otherwise a step on its scale.
struct Gauge {
  size_t first = 0;
  size_t lanes = 1;
  double least = 0;
  double step = 1;

  double value_of(double code) const { return least + step * (code - 1); }
  uint8_t code_of(double value) const {
    return static_cast<uint8_t>(std::clamp(std::round((value - least) / step), 0.0, 254.0) + 1);
  }
};

namespace gauges {
constexpr Gauge kErrorRatio{0, 1, -16, 0.06};                 // before FEC, as its log10
constexpr Gauge kCelsius{1, 1, -20, 0.5};                     //
constexpr Gauge kRxDbm{2, Transceiver::kMaxLanes, -40, 0.2};  //
constexpr Gauge kTxDbm{10, Transceiver::kMaxLanes, -40, 0.2};
constexpr Gauge kBias{18, Transceiver::kMaxLanes, -0.7, 0.025};  // the natural log of mA
constexpr Gauge kFecBins{26, 15, 0, 0.06};  // log10(1 + codewords a day) with 1 to 15 wrong symbols
constexpr size_t kBytes = 41;
}  // namespace gauges

struct PortSample {
  int32_t day = 0;    // the first, since 1970
  uint16_t days = 1;  // that it spans
  std::array<uint8_t, gauges::kBytes> codes{};

  double middle() const { return day + days / 2.0; }
  std::span<const uint8_t> of(const Gauge& gauge) const {
    return std::span(codes).subspan(gauge.first, gauge.lanes);
  }
  // Of the lanes that are known.
  std::vector<double> values(const Gauge& gauge) const;
  void set(const Gauge& gauge, std::span<const double> values);
};

// A sample a day, of which the older ones are merged into ever longer ones.
class PortSeries {
 public:
  static constexpr size_t kMaxSamples = 28;
  static constexpr int kMaxDays = 400;

  PortSeries() = default;
  explicit PortSeries(std::vector<PortSample> samples) : samples_(std::move(samples)) {}

  // It takes the place of that day's, unless the day has been merged.
  void put(const PortSample& sample);
  bool has(int32_t day) const;

  std::span<const PortSample> samples() const { return samples_; }  // the oldest first

 private:
  void merge_two();

  std::vector<PortSample> samples_;
};

}  // namespace graylink::service
