#include "service/repair/actuator.hpp"

#include "base/unix_time.hpp"
#include "core/util/text.hpp"
#include "service/repair/stored_cable.hpp"
#include "service/store/state.hpp"

namespace graylink::service {
namespace {

using namespace std::chrono_literals;

constexpr auto kRetryPause = 10s;
constexpr const char* kActionsState = "actions";

void put(const Drain& drain, pb::Actions::Drain& out) {
  out.set_target(static_cast<uint32_t>(drain.target));
  out.set_host(drain.host);
  put(drain.cable, *out.mutable_cable());
  out.set_finding(drain.finding);
  out.set_reason(drain.reason);
  out.set_since(drain.since);
}

Drain restore(const pb::Actions::Drain& in) {
  return {codec::narrow<Drain::Target>(in.target(), static_cast<int>(Drain::Target::port)),
          in.host(),
          service::restore(in.cable()),
          in.finding(),
          in.reason(),
          codec::finite(in.since())};
}

}  // namespace

std::string_view name_of(Drain::Target target) {
  return std::array{"slurm", "kubernetes", "port"}.at(static_cast<size_t>(target));
}

std::string_view name_of(ActResult::Outcome outcome) {
  return std::array{"done", "dry_run", "refused", "left_alone", "failed"}.at(
      static_cast<size_t>(outcome));
}

Actuator::Actuator(ActSettings settings, Store& store) : settings_(std::move(settings)) {
  load_state<pb::Actions>(store, kActionsState, [&](const pb::Actions& in) {
    for (const pb::Actions::Hold& it : in.holds()) {
      holds_.push_back({restore(it.drain()),
                        codec::narrow<Phase>(it.phase(), static_cast<int>(Phase::resuming))});
    }
    for (const pb::Actions::Action& it : in.actions()) {
      const auto outcome = codec::narrow<ActResult::Outcome>(
          it.outcome(), static_cast<int>(ActResult::Outcome::failed));
      actions_.push_back(
          {codec::finite(it.t()), it.resumes(), restore(it.drain()), {outcome, it.detail()}});
    }
  });
  thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
}

bool Actuator::can_drive(Drain::Target target) const {
  return std::array{settings_.slurm, settings_.kubernetes.has_value(),
                    !settings_.port_command.empty()}
      .at(static_cast<size_t>(target));
}

Actuator::Hold* Actuator::hold_of(const Drain& drain) {
  const auto hold =
      std::ranges::find_if(holds_, [&](const Hold& it) { return it.drain.is_same_as(drain); });
  return hold == holds_.end() ? nullptr : &*hold;
}

bool Actuator::was_logged(const Drain& drain, bool resumes, ActResult::Outcome outcome) const {
  return std::ranges::any_of(actions_, [&](const Action& it) {
    return it.drain.finding == drain.finding && it.resumes == resumes &&
           it.result.outcome == outcome && it.drain.is_same_as(drain);
  });
}

void Actuator::record(const Drain& drain, bool resumes, ActResult result) {
  if (result.outcome != ActResult::Outcome::done && was_logged(drain, resumes, result.outcome))
    return;
  log::write(result.outcome == ActResult::Outcome::failed ? log::Level::warn : log::Level::info,
             printable(fmt::format("{} {} for finding {}: {}: {}", resumes ? "resume" : "drain",
                                   drain.subject(), drain.finding, name_of(result.outcome),
                                   result.detail)));
  actions_.push_front({unix_seconds(), resumes, drain, std::move(result)});
  if (actions_.size() > kMaxActions) actions_.pop_back();
  ++revision_;
}

void Actuator::drain(const Drain& drain) {
  const std::scoped_lock lock(mutex_);
  if (Hold* const hold = hold_of(drain)) {
    if (std::exchange(hold->drain.finding, drain.finding) != drain.finding) ++revision_;
  } else if (!was_logged(drain, false, ActResult::Outcome::left_alone)) {
    holds_.push_back({drain, Phase::draining, ++revision_});
  }
}

void Actuator::resume(const Drain& drain) {
  const std::scoped_lock lock(mutex_);
  Hold* const hold = hold_of(drain);
  if (hold != nullptr && hold->phase != Phase::resuming)
    *hold = {hold->drain, Phase::resuming, ++revision_};
}

void Actuator::note(const Drain& drain, ActResult result) {
  const std::scoped_lock lock(mutex_);
  record(drain, false, std::move(result));
}

std::vector<Drain> Actuator::drains() const {
  const std::scoped_lock lock(mutex_);
  std::vector<Drain> all;
  std::ranges::transform(holds_, std::back_inserter(all), &Hold::drain);
  return all;
}

std::vector<Action> Actuator::actions() const {
  const std::scoped_lock lock(mutex_);
  return {actions_.begin(), actions_.end()};
}

std::optional<uint64_t> Actuator::save(Changes& changes) const {
  const std::scoped_lock lock(mutex_);
  if (revision_ == stored_revision_) return std::nullopt;
  const codec::Owned<pb::Actions> out;
  for (const Hold& hold : holds_) {
    pb::Actions::Hold& item = *out->add_holds();
    put(hold.drain, *item.mutable_drain());
    item.set_phase(static_cast<uint32_t>(hold.phase));
  }
  for (const Action& action : actions_) {
    pb::Actions::Action& item = *out->add_actions();
    item.set_t(action.t);
    item.set_resumes(action.resumes);
    put(action.drain, *item.mutable_drain());
    item.set_outcome(static_cast<uint32_t>(action.result.outcome));
    item.set_detail(action.result.detail);
  }
  changes.state[kActionsState] = codec::serialize(kStoredVersion, *out);
  return revision_;
}

void Actuator::mark_stored(uint64_t revision) {
  const std::scoped_lock lock(mutex_);
  stored_revision_ = std::max(stored_revision_, revision);
  stored_.notify_one();
}

ActResult Actuator::act(const Drain& drain, bool resumes) const {
  if (!can_drive(drain.target))
    return {ActResult::Outcome::left_alone, "the hub no longer has the --act flag for it"};
  if (drain.is_cable()) return set_switch_port(settings_.port_command, drain.cable, !resumes);
  const std::string reason =
      resumes ? "" : fmt::format("finding {}: {}", drain.finding, drain.reason);
  return drain.target == Drain::Target::slurm ? set_slurm_node(drain.host, reason)
                                              : set_kubernetes_node(settings_, drain.host, reason);
}

void Actuator::run(const std::stop_token& stop) {
  const auto is_due = [&](const Hold& it) {
    return it.phase != Phase::drained && it.revision <= stored_revision_ &&
           it.next_try <= std::chrono::steady_clock::now();
  };
  std::unique_lock lock(mutex_);
  while (!stop.stop_requested()) {
    if (!stored_.wait_for(lock, stop, 1s, [&] { return std::ranges::any_of(holds_, is_due); }))
      continue;
    const Hold due = *std::ranges::find_if(holds_, is_due);
    const bool resumes = due.phase == Phase::resuming;
    lock.unlock();
    const ActResult result = act(due.drain, resumes);
    lock.lock();
    record(due.drain, resumes, result);
    Hold* const hold = hold_of(due.drain);
    if (hold->phase != due.phase) continue;  // it is to be resumed already
    if (result.outcome == ActResult::Outcome::failed) {
      hold->next_try = std::chrono::steady_clock::now() + kRetryPause;
      continue;
    }
    hold->phase = Phase::drained;
    if (resumes || result.outcome == ActResult::Outcome::left_alone)
      holds_.erase(holds_.begin() + (hold - holds_.data()));
    ++revision_;
  }
}

}  // namespace graylink::service
