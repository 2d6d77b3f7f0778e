#pragma once

#include <map>
#include <memory>
#include <vector>

#include "service/protocol/protocol.hpp"
#include "verbs/prober.hpp"

namespace graylink::service {

// A prober for each of this host's chosen ports that can be used.
class Probers {
 public:
  Probers(verbs::PortChoice choice, bool traces) : choice_(std::move(choice)), traces_(traces) {}

  // Opens the ports once. Throws if one that was named does not exist, or if there are none.
  void open();

  // Closes the ports that have failed or changed or are being removed, and now and then looks for
  // ports to open. Call it about once a second. Returns the names of those that it closed.
  std::vector<std::string> refresh(Time now);

  // Lets go of every device. refresh() takes them up again.
  void close();

  const std::vector<std::unique_ptr<verbs::Prober>>& all() const { return probers_; }
  const std::vector<std::string>& problems() const { return problems_; }

  void assign(std::vector<Assignment> assignments, double packets_per_second);
  size_t flows_of(size_t index) const;

 private:
  static constexpr std::chrono::seconds kFirstPause{1};
  static constexpr std::chrono::seconds kLongestPause{8};

  void open(std::vector<verbs::PortInfo> ports);
  void look_for_ports();

  verbs::PortChoice choice_;
  bool traces_;
  std::vector<std::unique_ptr<verbs::Prober>> probers_;
  std::map<uint64_t, size_t> flows_;  // by prober's key
  std::vector<std::string> problems_;
  Time next_look_;
  Clock::duration pause_ = kFirstPause;
};

}  // namespace graylink::service
