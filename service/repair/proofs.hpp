#pragma once

#include "service/repair/incident_log.hpp"
#include "service/repair/port_history.hpp"

namespace graylink::service {

// Tests what has come back into service, as `check --link` does, and records how that went.
class Proofs {
 public:
  static constexpr double kMinSeconds = 15;
  static constexpr double kMinPackets = 1000;  // each way, which 0.3% loss passes once in twenty
  static constexpr double kMaxSeconds = 300;
  static constexpr size_t kMaxAtOnce = 8;

  Proofs(IncidentLog& incidents, const PortHistory& ports) : incidents_(incidents), ports_(ports) {}

  // Sets the verdict's `to_test`, and returns the findings that are now repaired. `is_aiming` says
  // whether agents have follow-ups to send, without which nothing is proved.
  std::vector<Finding> update(Verdict& verdict, bool is_aiming, const Stamp& now);

 private:
  struct Test {
    double began = 0;
    double aimed_s = 0;
    std::map<std::string, double> packets;           // by directed link
    std::map<std::string, PortPast::Errors> errors;  // by port, as it began
  };

  void count(Test& test, const Verdict& verdict, std::span<const LinkId> cables, bool is_aiming);
  std::string worse_errors(const Test& test, const Incident& incident, const Topology& fabric,
                           std::span<const LinkId> cables) const;

  IncidentLog& incidents_;
  const PortHistory& ports_;
  std::map<uint64_t, Test> tests_;
};

}  // namespace graylink::service
