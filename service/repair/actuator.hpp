#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "service/repair/drain_targets.hpp"
#include "service/store/store.hpp"

namespace graylink::service {

// A host in a scheduler, or a cable, that is to be out of service for a finding.
struct Drain {
  enum class Target { slurm, kubernetes, port };

  Target target = Target::slurm;
  std::string host;
  Cable cable;  // for a port
  uint64_t finding = 0;
  std::string reason;
  double since = 0;  // Unix seconds

  bool is_cable() const { return target == Target::port; }
  std::string subject() const { return is_cable() ? cable.label() : host; }
  bool is_same_as(const Drain& other) const {
    return target == other.target &&
           (is_cable() ? cable.key() == other.cable.key() : host == other.host);
  }
};

struct Action {
  double t = 0;
  bool resumes = false;
  Drain drain;
  ActResult result;
};

std::string_view name_of(Drain::Target target);
std::string_view name_of(ActResult::Outcome outcome);

// Drains and resumes on a thread of its own, until each has worked, and keeps a log of it. It does
// nothing before its intent is stored, so it goes on after a restart. Any thread may call any
// method.
class Actuator {
 public:
  static constexpr size_t kMaxActions = 2000;

  Actuator(ActSettings settings, Store& store);

  const ActSettings& settings() const { return settings_; }
  bool can_drive(Drain::Target target) const;

  // For what is drained already, it only takes the finding as the latest.
  void drain(const Drain& drain);
  void resume(const Drain& drain);
  // Logs what it would do, or will not, once for each finding.
  void note(const Drain& drain, ActResult result);

  std::vector<Drain> drains() const;    // including those that are under way
  std::vector<Action> actions() const;  // the newest first

  // Adds its state if that has changed since it was stored, and returns the revision to mark.
  std::optional<uint64_t> save(Changes& changes) const;
  void mark_stored(uint64_t revision);

 private:
  enum class Phase { draining, drained, resuming };

  struct Hold {
    Drain drain;
    Phase phase = Phase::draining;
    uint64_t revision = 0;  // that has this phase
    std::chrono::steady_clock::time_point next_try;
  };

  Hold* hold_of(const Drain& drain);
  bool was_logged(const Drain& drain, bool resumes, ActResult::Outcome outcome) const;
  void record(const Drain& drain, bool resumes, ActResult result);
  ActResult act(const Drain& drain, bool resumes) const;
  void run(const std::stop_token& stop);

  const ActSettings settings_;
  mutable std::mutex mutex_;
  std::condition_variable_any stored_;
  std::vector<Hold> holds_;
  std::deque<Action> actions_;
  uint64_t revision_ = 0;
  uint64_t stored_revision_ = 0;
  std::jthread thread_;
};

}  // namespace graylink::service
