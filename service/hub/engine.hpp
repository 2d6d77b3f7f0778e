#pragma once

#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <thread>

#include "counters/switch_poller.hpp"
#include "service/hub/alerts.hpp"
#include "service/hub/announcer.hpp"
#include "service/hub/coordinator.hpp"
#include "service/hub/drains.hpp"
#include "service/hub/driver_census.hpp"
#include "service/hub/job_history.hpp"
#include "service/hub/link_log.hpp"
#include "service/hub/repair_loop.hpp"
#include "service/hub/retracing.hpp"
#include "service/hub/saved.hpp"
#include "service/hub/settings.hpp"
#include "service/hub/webhook.hpp"
#include "service/hub/writer.hpp"

namespace graylink::service {

// All that requests are answered from. It never changes once it is published.
struct Snapshot {
  std::shared_ptr<const HubView> view;
  std::vector<Drains::Candidate> drain_candidates;
  double uptime = 0;
  uint64_t batches = 0;  // the posted batches that it takes into account
  std::vector<JobSummary> jobs;
};

// The thread that runs the core: each second it takes in what has arrived, publishes a snapshot,
// and passes on what has changed to the store and the webhook.
class Engine {
 public:
  using Listener = std::function<void(const std::shared_ptr<const HubView>&)>;
  using Waiter = std::function<void(const std::shared_ptr<const Snapshot>&)>;

  // A stored verdict holds for this long at most, as one is stored twice as often.
  static constexpr double kVerdictHoldsSeconds = 20;

  struct Parts {
    const HubSettings& settings;
    const HubClock& clock;
    Counts& counts;
    Fleet& fleet;
    Drains& drains;
    RepairLoop& repairs;
    DriverCensus& drivers;
    Writer& writer;
    Webhook* webhook;                  // or null
    Webhook* alertmanager;             // likewise
    counters::SwitchPoller* switches;  // likewise
    Listener listener;
  };

  // There is a snapshot by the time that this returns.
  Engine(Parts parts, Saved saved);

  std::shared_ptr<const Snapshot> snapshot() const;

  // Calls `waiter`, on this thread or one of its own, with a snapshot that has every batch
  // acknowledged and every change made so far. If that takes too long, it gets the latest there is.
  void when_current(Waiter waiter, double patience_s);

  // Says that a request has changed something that the next snapshot should show.
  void mark_changed();

  // Changes the silences, and tells `done` whether they were stored. `change` may throw.
  void change_silences(const std::function<void(std::vector<Silence>&)>& change,
                       std::function<void(bool)> done);
  // Stores the drains as they are now, and tells `done` whether that worked.
  void save_drains(std::function<void(bool)> done = {});

 private:
  void replay(const Saved& saved);
  void add(const Record& record, double now);
  void run(const std::stop_token& stop);
  void answer_overdue(const std::stop_token& stop);
  void turn(bool last);
  void poll_switches(double now);
  std::shared_ptr<HubView> view_of(Verdict verdict, const Stamp& now);
  void announce(const FindingLog::News& news, const HubView& view, double uptime);
  void record(const FindingLog::News& news, const Snapshot& snapshot, const Stamp& now, bool last);

  Parts parts_;
  bool has_replayed_ = false;  // the ports' history has the stored batches already
  Coordinator coordinator_;
  Monitor& monitor_ = coordinator_.monitor();
  FindingLog findings_;
  Retracing retracing_;
  Announcer announcer_;
  Alerts alerts_;
  LinkLog link_log_;
  JobHistory job_history_;
  counters::Sweep switch_sweep_;
  double started_ = HubClock::unix_seconds();
  uint64_t last_earlier_id_ = findings_.state().last_id;
  double next_switch_poll_ = 0;
  double next_save_ = 0;
  double next_cable_save_ = 0;
  std::string saved_digest_;
  uint64_t saved_drains_ = 0;  // their revision

  mutable std::mutex mutex_;  // guards the rest
  std::condition_variable_any awaited_;
  std::vector<Silence> silences_;
  uint64_t changes_ = 0;
  uint64_t changes_shown_ = 0;
  uint64_t turns_ = 0;  // that have begun
  std::multimap<Time, std::pair<uint64_t, Waiter>>
      waiters_;  // by deadline, with `turns_` as they came
  std::shared_ptr<const Snapshot> snapshot_;
  std::jthread overdue_thread_;
  std::jthread thread_;
};

}  // namespace graylink::service
