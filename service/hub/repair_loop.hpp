#pragma once

#include "service/hub/drains.hpp"
#include "service/hub/finding_log.hpp"
#include "service/hub/writer.hpp"
#include "service/repair/drain_policy.hpp"
#include "service/repair/history_json.hpp"
#include "service/repair/proofs.hpp"
#include "service/repair/recurrence.hpp"

namespace graylink::service {

// Follows each finding through its history, its drain and the proof of its repair. The engine calls
// the steps in order, once a turn.
class RepairLoop {
 public:
  RepairLoop(const ActSettings& settings, Store& store, Drains& drains,
             const FindingLog::State& findings, const Topology& declared);

  void add(const PortRecord& record, double t) { ports_.add(record, t); }

  // Aims the verdict's follow-ups at what has come back, and closes what has passed.
  void test(Monitor::Update& update, bool is_aiming, const Stamp& now);
  void remember(const FindingLog::News& news, HubView& view, const Stamp& now);
  void act(const HubView& view, const Monitor::Update& update,
           std::span<const Drains::Candidate> hosts, const Stamp& now);
  // The incidents go with `changes`, if those are written.
  void save_history(Changes& changes, double uptime, bool last);
  void save_actions(Writer& writer, double uptime, bool last);

  // These are for any thread.
  HistorySources sources(const HubView& view) const {
    return {incidents_, ports_, actuator_, view};
  }
  const Actuator& actuator() const { return actuator_; }
  // Returns whether the hub had drained a host or cables of this name.
  bool release(const std::string& name, const Topology& fabric);

 private:
  struct Seen {
    double first = 0;
    double last = 0;
  };

  bool has_lasted(const Cable& cable, const std::vector<Sighting>& sightings, double uptime);

  Drains& drains_;
  PortHistory ports_;
  IncidentLog incidents_;
  Actuator actuator_;
  Proofs proofs_{incidents_, ports_};
  DrainPolicy policy_{actuator_, incidents_, ports_};

  Recurrences recurrences_;
  uint64_t counted_revision_ = 0;
  double next_count_ = 0;
  double next_port_save_ = 0;
  uint64_t sent_actions_ = 0;  // the revision that the writer has
  double next_action_save_ = 0;
  std::map<std::string, Seen> faulty_cables_;
};

}  // namespace graylink::service
