#pragma once

#include <map>
#include <mutex>
#include <set>

#include "service/repair/port_history.hpp"

namespace graylink::service {

// A finding from its opening to its end. Times are Unix seconds.
struct Incident {
  Finding finding;  // as it was at its worst
  std::optional<Cable> cable;
  bool awaits_proof = false;     // it was out of service, so it is tested once it is seen clean
  std::string proof;             // how that went
  std::optional<double> proved;  // and when
  std::map<std::string, double> error_ratios;  // at its cable's ends, before it began

  double began() const { return finding.began.value_or(0); }
  // What two incidents share if they are of one cable, or of one device.
  std::string place() const;
};

// The latest incidents, kept far longer than the evidence is. Any thread may call any method.
class IncidentLog {
 public:
  static constexpr uint64_t kMaxIncidents = 50'000;

  // `earlier` are the findings that the hub remembers otherwise. Those that are new are taken in.
  IncidentLog(Store& store, const PortHistory& ports, std::span<const Finding> earlier,
              const Topology& fabric);

  void update(const Verdict& verdict, std::span<const Finding> closed);

  void await_proof(uint64_t id);
  // Those that await a proof and have been seen clean.
  std::vector<Incident> returned() const;
  void settle(uint64_t id, bool is_repaired, std::string proof, double now);

  std::optional<Incident> find(uint64_t id) const;
  // Visits them, the newest first. `visit` must not call this log.
  void for_each(const std::function<void(const Incident&)>& visit) const;

  // It rises when an incident opens, moves or ends.
  uint64_t revision() const;

  // Adds the pages that have changed.
  void save(Changes& changes);

 private:
  void take(const Finding& finding, const Topology& fabric);
  void touch(uint64_t id, bool is_news);

  const PortHistory& ports_;
  mutable std::mutex mutex_;
  std::map<uint64_t, Incident> incidents_;
  std::set<uint64_t> awaiting_;
  std::set<uint64_t> unsaved_pages_;
  uint64_t revision_ = 0;
};

}  // namespace graylink::service
