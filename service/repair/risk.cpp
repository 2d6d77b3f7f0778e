#include "service/repair/risk.hpp"

#include <fmt/core.h>

#include "core/evidence/parameters.hpp"
#include "core/util/statistics.hpp"

namespace graylink::service {
namespace {

// Chosen by judgement, and checked on the simulated modules of bench/history_year.cpp.
constexpr double kFreshDays = 14;
constexpr double kTrendDays = 120;
constexpr double kHorizonDays = 180;
constexpr size_t kMinTrendSamples = 5;
constexpr size_t kMinSiblings = 3;
constexpr double kErrorsToShow = 4;

// A measure's level rises as the port gets worse, and tends to do so in a straight line.
struct Measure {
  std::string_view name;
  std::string_view title;
  std::optional<double> (*level)(const PortSample&);
  double (*limit)(const PortPast&, double first_level);
  double narrow;      // a margin that is a risk by itself
  double min_change;  // a smaller one may be the weather's
  double (*value)(double level);
  std::string_view format;
};

std::optional<double> highest(const PortSample& sample, const Gauge& gauge) {
  const uint8_t code = std::ranges::max(sample.of(gauge));
  return code == 0 ? std::nullopt : std::optional(gauge.value_of(code));
}

std::optional<double> dimness(const PortSample& sample, const Gauge& gauge) {
  uint8_t least = UINT8_MAX;  // less one, which puts an unknown lane last
  for (const uint8_t code : sample.of(gauge)) least = std::min<uint8_t>(least, code - 1);
  return least == UINT8_MAX ? std::nullopt : std::optional(-gauge.value_of(least + 1));
}

std::optional<double> most_wrong_symbols(const PortSample& sample) {
  const std::span<const uint8_t> bins = sample.of(gauges::kFecBins);
  if (bins.front() == 0) return std::nullopt;
  size_t most = bins.size();
  while (most > 0 && bins[most - 1] <= 1) --most;
  return most;
}

// Without a limit of the module's, it is half of the light that it first had.
double light_limit(std::optional<double> low_dbm, double first_level) {
  return low_dbm ? -*low_dbm : first_level + 3;
}

constexpr std::array kMeasures{
    Measure{"error_ratio", "error ratio before FEC",
            [](const PortSample& it) { return highest(it, gauges::kErrorRatio); },
            [](const PortPast&, double) { return std::log10(kParams.counters.max_fec_ratio); }, 1,
            1, [](double level) { return std::pow(10, level); }, "{:.1e}"},
    // RS(544,514) corrects 15.
    Measure{"wrong_symbols", "most wrong symbols in a codeword", most_wrong_symbols,
            [](const PortPast&, double) { return 16.0; }, 4, 3, [](double level) { return level; },
            "{:.0f}"},
    Measure{"rx_dbm", "received light on its dimmest lane",
            [](const PortSample& it) { return dimness(it, gauges::kRxDbm); },
            [](const PortPast& it, double first) { return light_limit(it.rx_low_dbm, first); }, 1,
            1, [](double level) { return -level; }, "{:.1f} dBm"},
    Measure{"tx_dbm", "sent light on its dimmest lane",
            [](const PortSample& it) { return dimness(it, gauges::kTxDbm); },
            [](const PortPast& it, double first) { return light_limit(it.tx_low_dbm, first); }, 1,
            1, [](double level) { return -level; }, "{:.1f} dBm"},
    // A laser that needs half as much current again is usually taken to be worn out.
    Measure{"bias_ma", "highest laser bias",
            [](const PortSample& it) { return highest(it, gauges::kBias); },
            [](const PortPast&, double first) { return first + std::log(1.5); }, 0.1, 0.1,
            [](double level) { return std::exp(level); }, "{:.1f} mA"},
    Measure{"celsius", "module's temperature",
            [](const PortSample& it) { return highest(it, gauges::kCelsius); },
            [](const PortPast& it, double) { return it.max_celsius.value_or(70); }, 3, 5,
            [](double level) { return level; }, "{:.0f} °C"}};

struct Trend {
  float level = NAN;  // now; NaN if the port lacks the measure
  float limit = 0;
  float slope = 0;  // a day
  float slope_error = INFINITY;
  float days = 0;  // that the slope spans
};

Trend trend_of(const PortPast& port, const Measure& measure) {
  const std::span<const PortSample> samples = port.series.samples();
  std::optional<double> first;
  std::array<double, 3> latest{};
  double n = 0;
  double sum_x = 0;
  double sum_y = 0;
  double sum_xx = 0;
  double sum_xy = 0;
  double sum_yy = 0;
  double days = 0;
  for (const PortSample& sample : samples) {
    const double x = sample.middle() - samples.back().middle();
    if (first && x < -kTrendDays) continue;
    const std::optional<double> y = measure.level(sample);
    if (!first) first = y;
    if (!y || x < -kTrendDays) continue;
    latest = n++ == 0 ? std::array{*y, *y, *y} : std::array{latest[1], latest[2], *y};
    days = std::max(days, -x);
    sum_x += x;
    sum_y += *y;
    sum_xx += x * x;
    sum_xy += x * *y;
    sum_yy += *y * *y;
  }
  if (n == 0) return {};
  // The middle one of three, so that one bad day is no risk.
  const auto [low, high] = std::minmax(latest[0], latest[1]);
  Trend trend{.level = static_cast<float>(std::clamp(latest[2], low, high)),
              .limit = static_cast<float>(measure.limit(port, first.value_or(0))),
              .days = static_cast<float>(days)};
  if (n < kMinTrendSamples) return trend;
  const double xx = sum_xx - sum_x * sum_x / n;
  const double xy = sum_xy - sum_x * sum_y / n;
  const double unexplained = std::max(sum_yy - sum_y * sum_y / n - xy * xy / xx, 0.0);
  trend.slope = static_cast<float>(xy / xx);
  trend.slope_error = static_cast<float>(std::sqrt(unexplained / (n - 2) / xx));
  return trend;
}

Chart chart_of(const PortPast& port, const Measure& measure) {
  Chart chart{measure.name};
  for (const PortSample& sample : port.series.samples()) {
    const std::optional<double> level = measure.level(sample);
    if (!level) continue;
    if (chart.points.empty()) chart.limit = measure.value(measure.limit(port, *level));
    chart.points.push_back({sample.middle() * kDaySeconds, measure.value(*level)});
  }
  return chart;
}

// What is usual among the ports with one model of module.
struct Usual {
  double level = 0;
  double slope = 0;
  bool is_known = false;
};

Usual usual_of(std::span<const std::array<Trend, kMeasures.size()>> ports, size_t measure) {
  std::vector<double> levels;
  std::vector<double> slopes;
  for (size_t i = 0; i < ports.size(); i += 1 + ports.size() / 1024) {
    const Trend& trend = ports[i][measure];
    if (!std::isnan(trend.level)) levels.push_back(trend.level);
    if (std::isfinite(trend.slope_error)) slopes.push_back(trend.slope);
  }
  if (levels.size() <= kMinSiblings) return {};
  return {median(levels), slopes.size() > kMinSiblings ? median(slopes) : 0, true};
}

struct Warning {
  CableEnd port;
  const Measure* measure = nullptr;
  Trend trend;
  Usual usual;
  double margin = 0;
  std::optional<double> days_left;

  // A narrow margin that holds ranks as if it had two months for each of its kind.
  double urgency() const { return std::min(days_left.value_or(INFINITY), 60 * margin); }
};

std::optional<Warning> warning_of(const Measure& measure, const Trend& trend, const Usual& usual) {
  if (std::isnan(trend.level)) return std::nullopt;
  const double room = trend.limit - trend.level;
  const double excess = trend.slope - std::max(usual.slope, 0.0);
  Warning warning{
      .measure = &measure, .trend = trend, .usual = usual, .margin = room / measure.narrow};
  if (excess > kErrorsToShow * trend.slope_error && excess * trend.days >= measure.min_change &&
      room / trend.slope <= kHorizonDays)
    warning.days_left = std::max(room / trend.slope, 0.0);
  return warning.days_left || warning.margin <= 1 ? std::optional(warning) : std::nullopt;
}

std::string reason_of(const Warning& warning) {
  const Measure& measure = *warning.measure;
  const Trend& trend = warning.trend;
  const auto text = [&](double level) {
    return fmt::format(fmt::runtime(measure.format), measure.value(level));
  };
  std::string reason =
      fmt::format("at {}, the {} is {}, against a limit of {}", warning.port.label(), measure.title,
                  text(trend.level), text(trend.limit));
  if (warning.usual.is_known)
    reason += fmt::format(" and {} at its siblings", text(warning.usual.level));
  if (!warning.days_left) return reason;
  reason += fmt::format("; {:.0f} days ago it was {}", trend.days,
                        text(trend.level - trend.slope * trend.days));
  if (*warning.days_left < 1) return reason;
  return reason + fmt::format(", so it may reach the limit in about {:.0f} days",
                              std::max(2.0, to_two_digits(*warning.days_left)));
}

}  // namespace

Risks rank_risks(const PortHistory& history, double now, size_t most) {
  struct Siblings {
    std::vector<CableEnd> ports;
    std::vector<std::array<Trend, kMeasures.size()>> trends;
  };
  absl::flat_hash_map<std::string, Siblings> by_module;
  Risks found;
  history.for_each([&](const PortPast& port) {
    const std::span<const PortSample> samples = port.series.samples();
    if (samples.empty() || now / kDaySeconds - samples.back().middle() > kFreshDays) return;
    Siblings& siblings = by_module[port.module];
    siblings.ports.push_back(port.place);
    std::ranges::transform(kMeasures, siblings.trends.emplace_back().begin(),
                           [&](const Measure& measure) { return trend_of(port, measure); });
    ++found.ports;
  });

  std::vector<Warning> warnings;
  for (const auto& [module, siblings] : by_module) {
    for (size_t measure = 0; measure < kMeasures.size(); ++measure) {
      const Usual usual = usual_of(siblings.trends, measure);
      for (size_t i = 0; i < siblings.ports.size(); ++i) {
        if (auto warning = warning_of(kMeasures.at(measure), siblings.trends[i][measure], usual))
          warnings.emplace_back(std::move(*warning)).port = siblings.ports[i];
      }
    }
  }
  std::ranges::sort(warnings, {}, [](const Warning& it) {
    return std::tuple<double, const std::string&, const std::string&, const Measure*>(
        it.urgency(), it.port.node, it.port.port, it.measure);
  });
  warnings.resize(std::min(warnings.size(), most));
  for (const Warning& it : warnings) {
    found.risks.push_back({it.port, reason_of(it), it.margin, it.days_left,
                           chart_of(history.find(it.port).value_or(PortPast{}), *it.measure)});
  }
  return found;
}

std::vector<Chart> charts_of(const PortPast& port) {
  std::vector<Chart> charts;
  for (const Measure& measure : kMeasures) {
    if (Chart chart = chart_of(port, measure); !chart.points.empty())
      charts.push_back(std::move(chart));
  }
  return charts;
}

}  // namespace graylink::service
