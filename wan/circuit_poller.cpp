#include "wan/circuit_poller.hpp"

#include <algorithm>
#include <cmath>
#include <future>
#include <utility>

#include "base/log.hpp"
#include "base/sleep.hpp"
#include "core/util/error.hpp"
#include "core/util/text.hpp"

namespace graylink::wan {
namespace {

constexpr double kLongestGapS = 3600;

bool is_continuous(const PortReading& before, const PortReading& after) {
  const double seconds = after.t - before.t;
  const bool wrapped = static_cast<double>(before.uptime_cs) + 100 * (seconds + 60) >= 0x1p32;
  const bool restarted = !wrapped && (after.uptime_cs < before.uptime_cs ||
                                      static_cast<double>(after.uptime_cs) < 90 * seconds);
  if (restarted || after.discontinuity != before.discontinuity || after.in < before.in ||
      after.out < before.out || seconds <= 0 || seconds > kLongestGapS) {
    return false;
  }
  const auto most = static_cast<double>(std::max(after.in - before.in, after.out - before.out));
  return after.bits_per_second == 0 ||
         8 * most <= after.bits_per_second * (seconds + kLongestRefreshS);
}

std::string_view oid_of(const std::string& port_names) {
  if (equal_ignoring_case(port_names, "ifDescr")) return "1.3.6.1.2.1.2.2.1.2";
  return equal_ignoring_case(port_names, "ifAlias") ? "1.3.6.1.2.1.31.1.1.1.18"
                                                    : "1.3.6.1.2.1.31.1.1.1.1";
}

}  // namespace

std::vector<Octets> octets_between(const Circuit& circuit, std::span<const PortReading> before,
                                   std::span<const PortReading> after, int64_t slot_s,
                                   double earlier_s) {
  if (before.empty() || !std::ranges::equal(before, after, is_continuous)) return {};
  double in = 0;
  double out = 0;
  double speed = 0;
  for (size_t i = 0; i < after.size(); ++i) {
    in += static_cast<double>(after[i].in - before[i].in);
    out += static_cast<double>(after[i].out - before[i].out);
    speed += after[i].bits_per_second;
  }
  const double began = before.front().t - earlier_s;
  const double ended = after.front().t;
  std::vector<Octets> rows;
  for (int64_t t = slot_of(began, slot_s); static_cast<double>(t) < ended; t += slot_s) {
    const double seconds =
        std::min(ended, static_cast<double>(t + slot_s)) - std::max(began, static_cast<double>(t));
    const double share = seconds / (ended - began);
    rows.push_back({t, circuit.name, circuit.a, seconds, out * share, speed});
    rows.push_back({t, circuit.name, circuit.b, seconds, in * share, speed});
  }
  return rows;
}

std::vector<Octets> CircuitCounter::add(const Readings& readings, bool is_last) {
  if (readings.empty()) return {};
  if (base_.empty()) {
    base_ = readings;
    return {};
  }
  const bool is_still = std::ranges::equal(
      base_, readings, [](const auto& a, const auto& b) { return a.in == b.in && a.out == b.out; });
  const double seconds = readings.front().t - base_.front().t;
  Readings end = readings;
  if (is_still && !is_last) {
    // The circuit was idle, but for the time that a refresh may take.
    if (seconds < longest_refresh_s_ + static_cast<double>(slot_s_)) return {};
    for (PortReading& port : end) {
      port.t -= longest_refresh_s_;
      port.uptime_cs -= std::min<uint64_t>(port.uptime_cs, std::llround(100 * longest_refresh_s_));
    }
  }
  // The first reading was stale by a time that only the next interval tells.
  if (!is_still && !std::exchange(has_moved_, true) && !is_last) {
    first_base_ = std::exchange(base_, end);
    return {};
  }
  if (!is_still && seconds > 0) longest_refresh_s_ = std::min(longest_refresh_s_, 2 * seconds);
  std::vector<Octets> rows;
  if (const Readings first = std::exchange(first_base_, {}); !first.empty()) {
    const double refresh_s = is_still || is_last ? 0 : std::min<double>(seconds, kLongestRefreshS);
    rows = octets_between(*circuit_, first, base_, slot_s_,
                          std::max(0.0, refresh_s - (base_.front().t - first.front().t)));
  }
  std::ranges::move(octets_between(*circuit_, std::exchange(base_, end), end, slot_s_),
                    std::back_inserter(rows));
  return rows;
}

CircuitPoller::CircuitPoller(const Sites& sites, const std::vector<PolledSwitch>& list)
    : layout_(sites.layout) {
  if (sites.switches.empty()) return;
  for (const Circuit& circuit : layout_.circuits) {
    for (const auto& port : circuit.ports) {
      const auto entry = std::ranges::find_if(
          list, [&](const auto& it) { return equal_ignoring_case(it.name, port.first); });
      if (entry == list.end()) {
        throw Error("{}: there is no switch {}, which circuit {} names; add it", sites.switches,
                    quote(port.first), quote(circuit.name));
      }
      switches_[name_key(port.first)] = *entry;
    }
  }
}

// Ports go by name, since a restart may number them anew.
CircuitPoller::Ports CircuitPoller::read(const PolledSwitch& device) {
  const std::array<std::string_view, 6> oids{oid_of(device.port_names), "1.3.6.1.2.1.31.1.1.1.6",
                                             "1.3.6.1.2.1.31.1.1.1.10", "1.3.6.1.2.1.31.1.1.1.15",
                                             "1.3.6.1.2.1.31.1.1.1.19", "1.3.6.1.2.1.1.3"};
  std::vector<snmp::Column> columns = snmp::Client(device.target).walk(oids);
  const double now = unix_now();
  Ports ports;
  for (const auto& [index, name] : columns[0]) {
    const std::optional<uint64_t> in = columns[1][index].number;
    const std::optional<uint64_t> out = columns[2][index].number;
    if (!in || !out) continue;
    ports[name_key(name.text)] = {now,
                                  *in,
                                  *out,
                                  1e6 * static_cast<double>(columns[3][index].number.value_or(0)),
                                  columns[5][0].number.value_or(UINT32_MAX),
                                  columns[4][index].number.value_or(0)};
  }
  return ports;
}

void CircuitPoller::warn_once(const std::string& subject, const std::string& problem) {
  if (std::exchange(problems_[subject], problem) != problem && !problem.empty()) {
    log::warn("{}: {}", subject, problem);
  }
}

std::vector<Octets> CircuitPoller::poll(bool is_last) {
  std::map<std::string, std::future<Ports>> asked;
  for (const auto& [name, device] : switches_) {
    asked[name] = std::async(std::launch::async, read, std::cref(device));
  }
  std::map<std::string, Ports> answers;
  for (auto& [name, answer] : asked) {
    try {
      answers[name] = answer.get();
      warn_once("switch " + name, "");
    } catch (const std::runtime_error& error) {
      warn_once("switch " + name, error.what());
    }
  }
  std::vector<Octets> rows;
  for (const Circuit& circuit : layout_.circuits) {
    std::vector<PortReading> readings;
    for (const auto& [device, port] : circuit.ports) {
      const auto answer = answers.find(name_key(device));
      if (answer == answers.end()) continue;
      const auto reading = answer->second.find(name_key(port));
      const bool found = reading != answer->second.end();
      if (found) readings.push_back(reading->second);
      warn_once(device + ":" + port,
                found ? "" : "the switch has no 64-bit counters by this name; check `ports`");
    }
    // After a missed poll, the next reading is set against the last good one.
    if (readings.size() < circuit.ports.size()) continue;
    CircuitCounter& counter =
        counters_.try_emplace(circuit.name, circuit, layout_.slot_s).first->second;
    std::ranges::move(counter.add(readings, is_last), std::back_inserter(rows));
  }
  return rows;
}

void CircuitPoller::run(const std::stop_token& stop,
                        const std::function<void(std::vector<Octets>)>& sink) {
  while (!switches_.empty() && !stop.stop_requested()) {
    if (std::vector<Octets> rows = poll(); !rows.empty()) sink(std::move(rows));
    const double now = unix_now();
    const auto next = static_cast<double>(slot_of(now, layout_.slot_s) + layout_.slot_s);
    sleep_for(std::chrono::milliseconds(std::lround(1e3 * (next - now)) + 1), stop);
  }
}

}  // namespace graylink::wan
