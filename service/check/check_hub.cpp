#include "service/check/check_hub.hpp"

#include <algorithm>

#include "base/log.hpp"
#include "core/util/text.hpp"

namespace graylink::service {
namespace {

// By then the newest flows have been traced, and the gaps that they leave can be filled.
constexpr double kReplanSeconds = 2.5;
// A flow that began this close to the end would not be traced in time.
constexpr double kNoPlanningSeconds = 2;
// Before this, too few probes have been reported to choose follow-ups by.
constexpr double kFirstUpdateSeconds = 2;
// Of a core, which rank 0's own probes need too.
constexpr double kMostUpdateShare = 0.1;
// For the ranks' last reports.
constexpr double kFinishTimeoutSeconds = 5;

}  // namespace

CheckHub::CheckHub(const CheckHubSettings& settings, uint32_t ranks, const Coordinator::Sink& sink)
    : sink_(sink),
      ranks_(ranks),
      link_(settings.link),
      wait_s_(std::chrono::duration<double>(settings.wait).count()),
      duration_s_(std::chrono::duration<double>(settings.duration).count()),
      fleet_(settings.probing, {}, 0),
      coordinator_(settings.probing, fleet_, sink),
      rendezvous_(ranks, fleet_) {
  coordinator_.replan_within(kReplanSeconds);
  sink_(RecordingHeader{.is_of_check = true});
  const Topology& topology = settings.probing.topology;
  if (!topology.nodes().empty()) sink_(TopologyRecord{topology});
  for (const Record& record : settings.probing.routes) coordinator_.add(record, 0);
  for (const Record& record : settings.baseline) sink_(record);
}

void CheckHub::gather(double now, bool interrupted) {
  const bool waits = !interrupted && now < wait_s_ && !rendezvous_.missing().empty();
  if (!waits) rendezvous_.stop_admitting();
  coordinator_.feed(now);
  if (waits) return;
  if (const std::vector<std::string> missing = rendezvous_.missing(); !missing.empty()) {
    log::warn("{} never arrived; going on with the other {}", list_some(missing, 8),
              ranks_ - missing.size());
  }
  has_plan_ = true;
  const size_t nics = coordinator_.probe_plan().nics().size();
  if (nics >= 2) {
    coordinator_.plan_at_once(now);
    return;
  }
  duration_s_ = 0;
  log::warn(
      "probes need two NICs and there {}; run one process on each host, with --rendezvous or under "
      "srun, mpirun or torchrun",
      nics == 1 ? "is one" : "are none");
}

bool CheckHub::tick(double now, bool interrupted) {
  if (!has_plan_) {
    gather(now, interrupted);
    return false;
  }
  if (!start_) {
    start_ = now;
    end_ = now + duration_s_;
    next_update_ = now + kFirstUpdateSeconds;
  }
  if (interrupted) end_ = std::min(end_, now);
  rendezvous_.probe_until(end_);

  coordinator_.feed(now);
  if (now < end_ - kNoPlanningSeconds) {
    if (now >= next_update_) {
      const Time began = Clock::now();
      Verdict verdict = coordinator_.update(now).verdict;
      if (link_) verdict.to_test = link_->cables_in(*verdict.fabric);
      verdict_ = std::make_shared<const Verdict>(std::move(verdict));
      const std::chrono::duration<double> work = Clock::now() - began;
      next_update_ = now + std::max(1.0, work.count() / kMostUpdateShare);
    }
    coordinator_.plan(verdict_, now);
  }
  if (now < end_ || (now < end_ + kFinishTimeoutSeconds && !rendezvous_.all_finished()))
    return false;
  finish(now);
  return true;
}

void CheckHub::finish(double now) {
  rendezvous_.stop_forwarding();
  coordinator_.flush(now);
  const std::vector<std::string> unseen = coordinator_.probe_plan().hosts_not_seen();
  const std::string hint =
      unseen.empty()
          ? ""
          : fmt::format("; of the topology's hosts, {} did not join", list_some(unseen, 6));
  for (const AbsenceRecord& absence : rendezvous_.absences(start_.value_or(now), hint))
    sink_(absence);
}

std::string CheckHub::progress(double now) const {
  if (!start_) {
    const std::vector<std::string> missing = rendezvous_.missing();
    return fmt::format("{} of {} ranks have joined{}{}", ranks_ - missing.size(), ranks_,
                       missing.empty() ? "" : "; waiting for ", list_some(missing, 4));
  }
  if (now >= end_) return "waiting for the last replies";
  return fmt::format("probing between {}: {} s of {:.3g} s, {}",
                     count_of(coordinator_.probe_plan().nics().size(), "NIC"),
                     static_cast<int>(now - *start_), duration_s_,
                     count_of(rendezvous_.probes_sent(), "probe"));
}

}  // namespace graylink::service
