#include "counters/increments.hpp"

#include <algorithm>
#include <ranges>
#include <unordered_map>

#include "counters/meanings.hpp"

namespace graylink::counters {
namespace {

constexpr uint64_t kWrap = uint64_t{1} << 32;
// A counter that fell is taken to have wrapped only if that implies at most this rise a second, or
// in all if the interval is unknown.
constexpr double kMaxErrorsPerSecond = 1e6;
constexpr double kMaxPacketsPerSecond = 2e8;
constexpr double kUnknownSeconds = 1;

using Values = std::vector<std::optional<uint64_t>>;

double seconds_between(Clock::time_point from, Clock::time_point to) {
  return std::chrono::duration<double>(to - from).count();
}

const Reading* comparable(const PortTotals& before, const Reading& now) {
  const auto then = std::ranges::find_if(before.readings, [&](const Reading& reading) {
    return reading.source == now.source && reading.interface == now.interface;
  });
  const bool found = then != before.readings.end() && then->layout && then->epoch == now.epoch;
  return found && now.layout ? &*then : nullptr;
}

// The values of `then` in the order of `now`.
Values aligned(const Reading& then, const Reading& now) {
  if (then.layout == now.layout) return then.values;
  std::unordered_map<std::string_view, std::optional<uint64_t>> by_name;
  for (size_t i = 0; i < then.values.size(); ++i) {
    by_name[then.layout->counters[i].name] = then.values[i];
  }
  Values values;
  values.reserve(now.values.size());
  for (const Counter& counter : now.layout->counters) values.push_back(by_name[counter.name]);
  return values;
}

bool could_wrap(const Counter& counter, uint64_t from, uint64_t to, double seconds) {
  if (counter.ceiling || from >= kWrap) return false;
  const double most = seconds * (counter.understood ? kMaxErrorsPerSecond : kMaxPacketsPerSecond);
  return static_cast<double>(kWrap - from + to) <= std::min(most, kWrap / 2.0);
}

// Appends the rises of one reading, and returns them in the order of its layout.
Values add_rises(const Reading& then, const Reading& now, double seconds, std::vector<Rise>& all) {
  const Values earlier = aligned(then, now);
  Values rises(earlier.size());
  std::vector<bool> fell(earlier.size());
  bool cleared = false;
  for (size_t i = 0; i < earlier.size(); ++i) {
    const Counter& counter = now.layout->counters[i];
    const auto& from = earlier[i];
    const auto& to = now.values[i];
    if (counter.gauge || !from || !to) continue;
    fell[i] = *to < *from;
    if (!fell[i]) {
      // An error counter that has just saturated rose by at least this much. A traffic counter that
      // has is left out, since an undercount would inflate every error ratio.
      const bool full = to == counter.ceiling && (*to == *from || *to >= kWrap - 1);
      if (!full) rises[i] = *to - *from;
    } else if (could_wrap(counter, *from, *to, seconds)) {
      rises[i] = kWrap - *from + *to;
    } else {
      cleared = cleared || counter.understood;  // one that is not may be a gauge
    }
  }
  for (size_t i = 0; i < earlier.size(); ++i) {
    const Counter& counter = now.layout->counters[i];
    if (cleared && fell[i]) rises[i].reset();
    if (counter.gauge || !earlier[i]) continue;
    all.push_back({{&now, &counter, now.values[i]}, rises[i], fell[i] && !rises[i]});
  }
  return rises;
}

// A lane that is dark while the link is up, or dark both ways beside lit ones, is not in use.
std::vector<Light> lanes_in_use(const std::vector<Light>& lanes, const std::vector<Light>& opposite,
                                bool up) {
  const auto dark = [](const Light& lane) { return lane.dbm <= Light::kDarkDbm; };
  const bool some_lit = !std::ranges::all_of(lanes, dark);
  std::vector<Light> used;
  for (size_t i = 0; i < lanes.size(); ++i) {
    const bool switched_off = some_lit && i < opposite.size() && dark(opposite[i]);
    if (!dark(lanes[i]) || (!up && !switched_off)) used.push_back(lanes[i]);
  }
  return used;
}

std::optional<Transceiver> transceiver_in(const PortState& state, const std::vector<Light>& rx,
                                          const std::vector<Light>& tx) {
  Transceiver module{state.module, state.serial, state.celsius, state.max_celsius};
  for (const Light& lane : rx | std::views::take(Transceiver::kMaxLanes))
    module.rx_dbm.push_back(lane.dbm);
  for (const Light& lane : tx | std::views::take(Transceiver::kMaxLanes))
    module.tx_dbm.push_back(lane.dbm);
  std::ranges::copy_if(state.bias_ma, std::back_inserter(module.bias_ma),
                       [](double ma) { return ma > 0; });
  return module == Transceiver{} ? std::nullopt : std::optional(module);
}

bool is_scraped(const PortTotals& port) {
  return port.readings.size() == 1 && port.readings.front().source == Source::prometheus;
}

// A virtual function's RDMA traffic and errors are not included in its physical function's.
void fold_functions(const Sweep& sweep, const std::string& host, std::vector<PortRecord>& records) {
  const auto record_of = [&](const std::string& name) {
    return std::ranges::find(records, NicIdentity{host, name}.default_name(), &PortRecord::node);
  };
  for (const PortTotals& port : sweep.ports) {
    for (const Reading& reading : port.readings) {
      for (const std::string& device : reading.state.pods.devices) {
        const auto function = record_of(device);
        const auto parent = record_of(port.id.name);
        if (function == records.end() || parent == records.end() || function == parent) continue;
        for (const auto& [count, rise] : function->counts) {
          if (count <= Count::cnp_received) parent->counts[count] += rise;
        }
        records.erase(function);
      }
    }
  }
}

}  // namespace

double seconds_between(const PortTotals& before, const PortTotals& after, double between_sweeps) {
  if (!is_scraped(before) || !is_scraped(after)) return between_sweeps;
  return seconds_between(before.readings.front().at, after.readings.front().at);
}

Increments increments(const PortTotals& before, const PortTotals& after,
                      std::optional<double> seconds) {
  Increments result;
  MeaningSums sums(after.id);
  for (const Reading& now : after.readings) {
    const Reading* then = comparable(before, now);
    if (then == nullptr) continue;
    if (then->at == now.at) {
      sums.await(*now.layout, now.values);
      continue;
    }
    // A source that was late covers more than the interval.
    const double interval = seconds.value_or(kUnknownSeconds);
    const double span = std::max(seconds_between(then->at, now.at), interval);
    sums.add(*now.layout, add_rises(*then, now, span, result.rises),
             span > 1.5 * interval ? interval / span : 1);
  }
  result.counts = sums.counts();
  return result;
}

PortRecord port_record(const PortTotals& port, const Increments& increments,
                       const std::string& host) {
  const bool nic = port.id.kind == Node::Kind::nic;
  const PortState state = port.state();
  const bool up = state.up.value_or(false);
  const std::vector<Light> rx = lanes_in_use(state.rx_lanes, state.tx_lanes, up);
  const std::vector<Light> tx = lanes_in_use(state.tx_lanes, state.rx_lanes, up);
  PortRecord record{.kind = port.id.kind,
                    .node = nic ? nic_record(port.id, host).name : port.id.device,
                    .port = nic ? "" : port.id.name,
                    .model = port.id.model,
                    .counts = increments.counts,
                    .up = state.up,
                    // A port that is down reports a default rate.
                    .rate_gbps = state.up.value_or(true) ? state.rate_gbps : std::nullopt,
                    .pcie = state.pcie,
                    .max_pcie = state.max_pcie,
                    .rx_light = worst_lane(rx),
                    .tx_light = worst_lane(tx),
                    .module = transceiver_in(state, rx, tx)};
  for (const auto& [total, by, fell] : increments.rises) {
    if (total.counter->understood || total.counter->per_queue || !by || *by == 0) continue;
    record.others[total.counter->name] += *by;
  }
  return record;
}

std::vector<PortRecord> port_records(const Sweep& before, const Sweep& after,
                                     const std::string& host) {
  std::map<std::pair<std::string_view, uint32_t>, const PortTotals*> earlier;
  for (const PortTotals& port : before.ports) earlier[{port.id.device, port.id.number}] = &port;
  const double between_sweeps = seconds_between(before.at, after.at);

  std::vector<PortRecord> records;
  records.reserve(after.ports.size());
  for (const PortTotals& port : after.ports) {
    const PortTotals* then = earlier[{port.id.device, port.id.number}];
    const double seconds = then == nullptr ? 0 : seconds_between(*then, port, between_sweeps);
    const bool paired = then != nullptr && seconds > 0;
    if (then != nullptr && !paired && is_scraped(port)) continue;
    records.push_back(
        port_record(port, paired ? increments(*then, port, seconds) : Increments(), host));
    records.back().t = after.t;
    if (paired) records.back().interval_s = seconds;
  }
  fold_functions(after, host, records);
  return records;
}

NicRecord nic_record(const PortIdentity& port, const std::string& host) {
  const NicIdentity identity{.host = host, .device = port.name, .ip = port.ip, .guid = port.guid};
  return {identity.default_name(), identity};
}

}  // namespace graylink::counters
