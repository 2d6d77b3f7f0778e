#pragma once

#include <map>
#include <optional>

#include "service/agent/probers.hpp"
#include "service/protocol/load.hpp"

namespace graylink::service {

// One rank's part in `check --load`.
class LoadRunner {
 public:
  LoadRunner(const Probers& probers, std::string host)
      : probers_(probers), host_(std::move(host)) {}

  // Adds up the ports' packets, which tell whether anything but the probes was using them.
  void count(std::span<const PortRecord> ports, double probe_packets_per_second);

  // Takes the step on all of this rank's NICs side by side.
  LoadAnswer run(const LoadOrder& order);

 private:
  struct Traffic {
    double packets = 0;
    double seconds = 0;
  };

  void take_step(LoadStep step, const LoadOrder::End& end, LoadAnswer::End& answer);

  const Probers& probers_;
  std::string host_;
  double probe_rate_ = 0;
  std::map<std::string, Traffic> traffic_;                                // by port
  std::map<uint64_t, std::optional<verbs::LoadConnection>> connections_;  // by prober
};

}  // namespace graylink::service
