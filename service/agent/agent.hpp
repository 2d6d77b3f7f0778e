#pragma once

#include <map>
#include <stop_token>
#include <tuple>
#include <vector>

#include "service/agent/probers.hpp"
#include "service/agent/sensors.hpp"

namespace graylink::service {

// What an agent measured between two reports.
struct Measurements {
  std::vector<verbs::Prober::Results> probes;  // in the order of Probers::all()
  SensorOutput sensors;
};

// What differs between `graylink agent` and a rank of a check.
class AgentDriver {
 public:
  virtual ~AgentDriver() = default;

  // Takes a report to the hub, and may add to it. Returns nothing if no orders came back.
  virtual std::optional<HubOrders> exchange(AgentReport& report, const Measurements& measured) = 0;

  // Waits for the time of the next report. It may return sooner, and must when the agent stops.
  virtual void wait_until(Time deadline) = 0;
};

// Runs one host's probers and sensors on a hub's orders, and makes the reports. It owns no socket.
class Agent {
 public:
  explicit Agent(const SensorSettings& settings);

  Probers& probers() { return probers_; }
  AgentView& view() { return view_; }

  // Reports until the hub tells it to leave, and returns the exit status that the hub gave. When
  // stopped, it makes a last report and returns nothing.
  std::optional<int> run(AgentDriver& driver, const std::stop_token& stop);

  // Lets go of every device and hook, or takes them up again.
  void set_released(bool released);

 private:
  using PathKey = std::tuple<std::string, std::string, uint16_t>;

  SensorOutput read_sensors(Time now, bool is_last);
  std::optional<Introduction> introduction_if_new(Introduction introduction);
  AgentReport make_report(Measurements& measured);
  void apply(HubOrders orders);
  void add_path(const Observation& path);

  const SensorSettings& settings_;
  AgentReport identity_;  // the fields that one report takes over from the last
  Probers probers_;
  Sensors sensors_;
  AgentView view_;
  bool released_ = false;
  uint32_t trace_round_ = 0;
  bool finishing_ = false;
  std::string introduced_;  // what the hub knows, encoded
  std::string offered_;
  std::map<PathKey, Observation> unsent_paths_;
  std::vector<Record> unsent_records_;
  Time last_report_ = Clock::now();
};

}  // namespace graylink::service
