#pragma once

#include "service/repair/actuator.hpp"
#include "service/repair/incident_log.hpp"

namespace graylink::service {

// Decides what the Actuator drains, and when it is resumed.
class DrainPolicy {
 public:
  // A confident fault that has lasted and that a drain would help. A host's is within the cap.
  struct Fault {
    const Finding* finding = nullptr;
    std::string host;  // or else it is of a cable between switches
  };

  DrainPolicy(Actuator& actuator, IncidentLog& incidents, const PortHistory& ports)
      : actuator_(actuator), incidents_(incidents), ports_(ports) {}

  // Returns what it has begun to resume.
  std::vector<Drain> update(const Verdict& verdict, std::span<const Fault> faults,
                            std::span<const Finding> unmeasured, const Stamp& now);

  // Resumes, at an operator's word, the host or the cables of this name. For any thread.
  std::vector<Drain> release(const std::string& name, const Topology& fabric);

 private:
  void drain_host(const Fault& fault, double now);
  void drain_cables(const Verdict& verdict, std::span<const Fault> faults,
                    std::span<const Finding> unmeasured, const Stamp& now);
  bool is_mended(const Drain& drain, const Verdict& verdict, double now);

  Actuator& actuator_;
  IncidentLog& incidents_;
  const PortHistory& ports_;
  std::vector<uint64_t> weighed_;  // the findings on cables, as they last were
  double next_weighing_ = 0;
};

}  // namespace graylink::service
