#include "service/hub/engine.hpp"

#include <algorithm>
#include <utility>

#include "base/log.hpp"
#include "base/sleep.hpp"
#include "core/headline.hpp"
#include "core/util/text.hpp"
#include "counters/increments.hpp"
#include "service/export/link_states.hpp"
#include "service/hub/batch.hpp"
#include "service/hub/documents.hpp"

namespace graylink::service {
namespace {

using namespace std::chrono_literals;

constexpr auto kPeriod = 1s;
constexpr auto kMinPause = 100ms;
constexpr double kSwitchPollSeconds = 10;
constexpr double kCableSaveSeconds = 600;
constexpr size_t kMaxWaiters = 10'000;

FindingRow row_of(std::string event, const Finding& finding, const HubView& view, const Stamp& at) {
  return {at,
          finding.id,
          std::move(event),
          finding.suspect.label(),
          std::string(name_of(finding.symptom)),
          std::string(name_of(finding.cause)),
          finding_json(finding, view)};
}

}  // namespace

Engine::Engine(Parts parts, Saved saved)
    : parts_(std::move(parts)),
      coordinator_(parts_.settings, parts_.fleet,
                   [this](const Record& record) {
                     const auto* port = std::get_if<PortRecord>(&record);
                     if (port && has_replayed_) parts_.repairs.add(*port, HubClock::unix_seconds());
                     parts_.drivers.add(record, parts_.clock.uptime());
                   }),
      findings_(std::move(saved.hub.findings)),
      next_cable_save_(saved.uptime + kCableSaveSeconds),
      silences_(std::move(saved.silences)) {
  monitor_.restore(saved.cables);
  for (const Record& table : parts_.settings.routes)
    add(table, saved.current.empty() ? saved.uptime : saved.current.front().at.uptime);
  if (parts_.webhook != nullptr) {
    for (std::string& body : saved.hub.unsent) parts_.webhook->send(std::move(body));
  }
  replay(saved);
  has_replayed_ = true;
  findings_.restore(monitor_, saved.uptime);
  turn(false);
  overdue_thread_ = std::jthread([this](const std::stop_token& stop) { answer_overdue(stop); });
  thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
}

// A record that the core cannot take must not stop the hub, least of all on every restart.
void Engine::add(const Record& record, double now) {
  try {
    coordinator_.add(record, now);
  } catch (const Error& error) {
    log::warn("leaving out a posted record: {}", error.what());
  }
}

void Engine::replay(const Saved& saved) {
  double time = saved.current.empty() ? saved.uptime : saved.current.front().at.uptime;
  read_stored(saved.lasting, [&](const Record& record) {
    if (lasts(record)) add(record, time);
  });
  for (const Batch& batch : saved.current) {
    if (batch.at.uptime > time + 1) monitor_.update(std::exchange(time, batch.at.uptime) + 1);
    read_stored({&batch, 1}, [&](const Record& record) { add(record, batch.at.uptime); });
  }
  // The links' history has these readings already, so they are taken out of the first period.
  if (!saved.current.empty()) monitor_.update(saved.uptime - 0.5);
}

std::shared_ptr<const Snapshot> Engine::snapshot() const {
  const std::scoped_lock lock(mutex_);
  return snapshot_;
}

void Engine::when_current(Waiter waiter, double patience_s) {
  const uint64_t batches = parts_.writer.batches_accepted();
  std::unique_lock lock(mutex_);
  const bool is_behind = snapshot_->batches < batches || changes_shown_ < changes_ ||
                         parts_.clock.uptime() - snapshot_->uptime > kStaleSeconds;
  if (is_behind && waiters_.size() < kMaxWaiters) {
    const auto patience =
        std::chrono::round<Clock::duration>(std::chrono::duration<double>(patience_s));
    waiters_.emplace(Clock::now() + patience, std::pair(turns_, std::move(waiter)));
    awaited_.notify_all();
    return;
  }
  const auto snapshot = snapshot_;
  lock.unlock();
  waiter(snapshot);
}

void Engine::answer_overdue(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (awaited_.wait(lock, stop, [&] { return !waiters_.empty(); }) && !stop.stop_requested()) {
    const Time due = waiters_.begin()->first;
    if (awaited_.wait_until(lock, stop, due,
                            [&] { return waiters_.empty() || waiters_.begin()->first != due; }))
      continue;
    const Waiter waiter = std::move(waiters_.extract(waiters_.begin()).mapped().second);
    const auto snapshot = snapshot_;
    lock.unlock();
    waiter(snapshot);
    lock.lock();
  }
}

void Engine::mark_changed() {
  const std::scoped_lock lock(mutex_);
  ++changes_;
}

void Engine::change_silences(const std::function<void(std::vector<Silence>&)>& change,
                             std::function<void(bool)> done) {
  const std::scoped_lock lock(mutex_);
  change(silences_);
  ++changes_;
  Changes changes;
  save(silences_, changes);
  parts_.writer.write(std::move(changes), std::move(done));
}

void Engine::save_drains(std::function<void(bool)> done) {
  const std::scoped_lock lock(mutex_);  // so that an older state is never written after a newer
  const auto [state, revision] = parts_.drains.state();
  Changes changes;
  save(state, changes);
  parts_.writer.write(std::move(changes), [&drains = parts_.drains, stored = revision,
                                           done = std::move(done)](bool is_stored) {
    if (is_stored) drains.mark_stored(stored);
    if (done) done(is_stored);
  });
}

// A reader that waits brings the next turn forward, but never so far that turns take over the hub.
void Engine::run(const std::stop_token& stop) {
  Time began = Clock::now();
  for (bool last = false; !last;) {
    const Clock::duration work = Clock::now() - began;
    const Time due = began + kPeriod;
    sleep_for(std::min<Clock::duration>(kMinPause + 3 * work, due - Clock::now()), stop);
    std::unique_lock lock(mutex_);
    awaited_.wait_until(lock, stop, due, [&] { return !waiters_.empty(); });
    lock.unlock();
    began = Clock::now();
    last = stop.stop_requested();
    try {
      turn(last);
    } catch (const std::exception& error) {
      log::warn("the verdict was not updated: {}", error.what());
    }
  }
}

void Engine::poll_switches(double now) {
  if (parts_.switches == nullptr || now < next_switch_poll_) return;
  next_switch_poll_ = now + kSwitchPollSeconds;
  counters::Sweep sweep = parts_.switches->collect();
  parts_.switches->start();
  for (PortRecord& port : counters::port_records(switch_sweep_, sweep, "")) {
    add(std::move(port), now);
  }
  switch_sweep_ = std::move(sweep);
}

std::shared_ptr<HubView> Engine::view_of(Verdict verdict, const Stamp& now) {
  // Findings keep Unix times, so that a step of the clock does not move them.
  for (Period& period : verdict.periods) {
    period.begin += now.t - now.uptime;
    period.end += now.t - now.uptime;
  }
  std::ranges::copy(coordinator_.notes(), std::back_inserter(verdict.notes));
  if (parts_.switches != nullptr) {
    std::vector<std::string> mute;
    for (const counters::SwitchStatus& status : parts_.switches->statuses()) {
      if (!status.problem.empty()) mute.push_back(status.name);
    }
    if (!mute.empty()) verdict.notes.push_back("No counters from " + list_some(mute, 6) + ".");
  }
  auto view = std::make_shared<HubView>(
      HubView{.now = now.t,
              .started = started_,
              .last_earlier_id = last_earlier_id_,
              .verdict = std::make_shared<const Verdict>(std::move(verdict)),
              .closed = findings_.state().closed,
              .agents = parts_.fleet.health(now),
              .counts = parts_.counts.read()});

  std::unique_lock lock(mutex_);
  std::erase_if(silences_, [&](const Silence& silence) { return silence.until <= now.t; });
  const std::vector<Silence> silences = silences_;
  lock.unlock();
  for (const Silence& silence : silences) {
    SilenceView& shown = view->silences.emplace_back(silence.target, silence.reason, silence.until);
    for (const FindingLog::Entry& entry : findings_.open()) {
      if (silence.covers(entry.finding, *view->verdict->fabric)) {
        shown.findings.push_back(entry.finding.id);
      }
    }
  }
  return view;
}

void Engine::announce(const FindingLog::News& news, const HubView& view, double uptime) {
  for (const Finding& finding : news.opened) {
    log::info("finding {} opened: {}", finding.id, printable(headline_of(finding)));
  }
  for (const FindingLog::Entry& entry : news.closed) {
    log::info("finding {} closed: {}, {}", entry.finding.id,
              printable(entry.finding.suspect.label()), name_of(entry.finding.outcome));
  }
  if (Webhook* const to = parts_.alertmanager) {
    if (auto body = alerts_.update(view, !to->unsent().empty(), uptime)) to->send(std::move(*body));
  }
  if (parts_.webhook == nullptr) return;
  for (std::string& body : announcer_.calls(findings_.open(), news.closed, view, uptime))
    parts_.webhook->send(std::move(body));
}

void Engine::record(const FindingLog::News& news, const Snapshot& snapshot, const Stamp& now,
                    bool last) {
  const HubView& view = *snapshot.view;
  Changes changes;
  for (const Finding& it : news.opened) changes.findings.push_back(row_of("opened", it, view, now));
  for (const FindingLog::Entry& it : news.closed) {
    changes.findings.push_back(row_of("closed", it.finding, view, now));
  }
  if (auto rows = link_log_.add(*view.verdict, now.uptime, last); !rows.empty()) {
    changes.periods.push_back({now, std::move(rows)});
  }
  changes.jobs = job_history_.update(snapshot.jobs, news.closed, view, now, last);

  std::vector<std::string> unsent;
  if (parts_.webhook != nullptr) unsent = parts_.webhook->unsent();
  const std::string digest =
      fmt::format("{} {} {} {} {}", name_of(view.verdict->status), view.verdict->findings.size(),
                  view.silences.size(), view.agents.size(), unsent.size());
  const bool changed = std::exchange(saved_digest_, digest) != digest || !changes.findings.empty();
  const uint64_t drains = parts_.drains.state().second;
  if (std::exchange(saved_drains_, drains) != drains || last || now.uptime >= next_save_) {
    save_drains();
  }
  if (changed || last || now.uptime >= next_save_) {
    next_save_ = now.uptime + kVerdictHoldsSeconds / 2 - 1;
    changes.verdicts.push_back({now, verdict_to_store(view)});
    save(SavedHub{now, findings_.state(), parts_.fleet.known(), std::move(unsent)}, changes);
    parts_.repairs.save_history(changes, now.uptime, last);
  }
  parts_.repairs.save_actions(parts_.writer, now.uptime, last);
  if (last || now.uptime >= next_cable_save_) {
    next_cable_save_ = now.uptime + kCableSaveSeconds;
    save(monitor_.history(), changes);
  }
  if (!changes.empty()) parts_.writer.write(std::move(changes));
}

void Engine::turn(bool last) {
  std::unique_lock lock(mutex_);
  ++turns_;
  const uint64_t changes = changes_;
  lock.unlock();

  const Stamp now = parts_.clock.now();
  const Writer::Accepted accepted = parts_.writer.take();
  for (const auto& [t, port] : accepted.past_ports) parts_.repairs.add(port, t);
  for (const Record& record : accepted.records) add(record, now.uptime);
  poll_switches(now.uptime);
  Monitor::Update update = coordinator_.update(now.uptime);
  if (retracing_.is_due(update, parts_.repairs.actuator().drains().size(), now.uptime))
    parts_.fleet.retrace();
  parts_.repairs.test(update, coordinator_.has_follow_ups(), now);
  const FindingLog::News news = findings_.update(update, now);
  const std::shared_ptr<HubView> view = view_of(std::move(update.verdict), now);
  parts_.repairs.remember(news, *view, now);
  view->counts.update_seconds = parts_.clock.uptime() - now.uptime;

  std::vector<Drains::Candidate> candidates =
      parts_.drains.update(*view, update.sightings, now.uptime);
  parts_.repairs.act(*view, update, candidates, now);
  view->counts.drained_hosts = parts_.drains.places(now.uptime).size();
  const auto snapshot = std::make_shared<const Snapshot>(Snapshot{
      view, std::move(candidates), now.uptime, accepted.batches, monitor_.jobs(*view->verdict)});
  announce(news, *view, now.uptime);
  record(news, *snapshot, now, last);
  parts_.listener(view);

  lock.lock();
  const auto old = std::exchange(snapshot_, snapshot);
  changes_shown_ = changes;
  std::vector<Waiter> waiters;
  std::erase_if(waiters_, [&](auto& it) {
    const bool came_before = it.second.first < turns_;
    if (came_before) waiters.push_back(it.second.second);
    return came_before;
  });
  lock.unlock();
  for (const Waiter& waiter : waiters) waiter(snapshot);
  if (!last) coordinator_.plan(view->verdict, now.uptime);
}

}  // namespace graylink::service
