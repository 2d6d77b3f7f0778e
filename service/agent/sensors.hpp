#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "service/agent/settings.hpp"
#include "service/export/views.hpp"
#include "service/protocol/protocol.hpp"

// An agent's sensors other than its probers.
namespace graylink::service {

struct Sensed {
  std::vector<Observation> observations;
  std::vector<PortRecord> ports;
  std::vector<Record> records;  // of every other kind
  Introduction introduction;
};

// It holds its devices and hooks for as long as it lives.
class Sensor {
 public:
  virtual ~Sensor() = default;

  // Called about once a second, and must not wait. It adds what is new to `out`, and keeps its own
  // part of `view` up to date. If it throws, it is made again later.
  virtual void read(Time now, Sensed& out, AgentView& view) = 0;

  // A port has gone down, changed or is being removed.
  virtual void port_closed(const std::string& /*name*/) {}
};

std::unique_ptr<Sensor> make_counter_sensor(const AgentSettings& settings);
std::unique_ptr<Sensor> make_lldp_sensor(const AgentSettings& settings);
std::unique_ptr<Sensor> make_mirror_sensor(const AgentSettings& settings);
std::unique_ptr<Sensor> make_drop_sensor(const AgentSettings& settings);

// Where lldpctl is, or empty if it is not installed.
std::string find_lldpctl();

// The sensors that are turned on. One that cannot run says why once, and the others go on.
class Sensors {
 public:
  explicit Sensors(const AgentSettings& settings);

  Sensed read(Time now, std::span<const std::string> closed_ports, AgentView& view);

  // Lets go of every device and hook. read() takes them up again.
  void close();

 private:
  struct Slot {
    std::string name;
    std::unique_ptr<Sensor> (*make)(const AgentSettings&);
    std::unique_ptr<Sensor> sensor;
    std::string problem;
    Time next_try;
    Clock::duration pause{};
  };

  const AgentSettings& settings_;
  std::vector<Slot> slots_;
};

}  // namespace graylink::service
