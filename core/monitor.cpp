#include "core/monitor.hpp"

#include <algorithm>

#include "core/evidence/parameters.hpp"
#include "core/evidence/placement.hpp"
#include "core/evidence/waits.hpp"
#include "core/findings/lifecycle.hpp"
#include "core/findings/sightings.hpp"
#include "core/inference/path_check.hpp"
#include "core/localizer.hpp"
#include "core/report/settings.hpp"
#include "core/util/text.hpp"

namespace graylink {
namespace {

// A delay shows once a window holds nothing from before it, and a slight loss needs a long one.
constexpr Tick kShortWindow = 25;
constexpr Tick kMiddleWindow = 55;
constexpr Tick kLongWindow = 125;
static_assert(Monitor::kWindowSeconds * kTicksPerSecond == Evidence::kFlowWindow);

constexpr size_t kFlowsToTakeTurns = 20'000;
constexpr size_t kWorkToTakeTurns = 3'000'000;  // in likelihoods, about half a second
constexpr Tick kIdle = 300 * kTicksPerSecond;   // after this a flow is forgotten
constexpr Tick kBetweenRefits = 35;
constexpr size_t kFlowsPlacedPerTick = 2000;  // placing all anew takes at most a tenth of the time

std::string cable_key(const Topology& fabric, LinkId link) {
  const auto end = [&](const Port& port) {
    return name_key(fabric.node(port.node).name) + ' ' + name_key(port.name);
  };
  const std::string a = end(fabric.from(link));
  const std::string b = end(fabric.to(link));
  return std::min(a, b) + " - " + std::max(a, b);
}

}  // namespace

class Monitor::Impl {
 public:
  explicit Impl(Topology declared) : declared_(std::move(declared)) {}

  Evidence& at(double now) {
    origin_ = origin_.value_or(now);
    evidence_.set_time(tick_of(now));
    return evidence_;
  }

  void declare(const Topology& more) {
    declared_.merge(more);
    is_outgrown_ = true;
  }

  FlowId id_of(uint32_t flow) const { return FlowId{generation_} << 32 | flow; }
  bool knows(FlowId id) const {
    return id >> 32 == generation_ && static_cast<uint32_t>(id) < evidence_.flows().size();
  }

  void excuse(std::span<const std::string> nics, double since) {
    evidence_.forget(nics, tick_of(since));
  }

  Update update(double now) {
    const Tick tick = tick_of(now);
    at(now);
    forget_idle(tick);
    if (view_ && path_check_.update(evidence_, declared_, view_->placement.table(),
                                    view_->localizer.cables().by_flow(), tick))
      drop_view();
    View& view = refresh(tick);
    const FlowTable& table = view.placement.table();
    Timeline timeline = evidence_.timeline();
    timeline.origin = origin_.value_or(now);
    const Tick end = timeline.span.end;

    Localizer& localizer = view.localizer;
    localizer.prepare();
    if (table.flows.size() > view.flows_learned + view.flows_learned / 4) {
      Window whole(evidence_, timeline, table, end);
      if (!is_all_queued(whole.widen(timeline.span.begin))) {  // or waits would be kept as length
        localizer.learn_cables(whole);
        view.flows_learned = table.flows.size();
      }
    }
    Window latest(evidence_, timeline, table, end);
    latest.widen(std::max(end - kShortWindow, timeline.span.begin));
    if (!std::exchange(view.owes_longer, false)) {
      const size_t others = localizer.work() - view.short_work;
      localizer.examine(kShortWindow, latest, table.flows.size() < kFlowsToTakeTurns);
      view.short_work = localizer.work() - others;
      view.owes_longer = view.short_work >= kWorkToTakeTurns && view.updates > 0;
    }
    if (!view.owes_longer) examine_longer(view, latest, tick);
    const std::vector<Candidate> candidates =
        localizer.conclude(latest, absent, lifecycle_.unmeasured());

    const auto has_measured = [&](const Finding& finding, bool by_flows, double since) {
      return localizer.has_measured(finding, by_flows, tick_of(since));
    };
    const auto has_news = [&](const Candidate& c, double since) {
      return c.flows.empty() || std::ranges::any_of(c.flows, [&](uint32_t flow) {
               return localizer.has_news(flow, tick_of(since));
             });
    };
    const auto is_bypassed = [&](const Finding& finding) {
      const double hold = kParams.lifecycle.hold_s;
      return finding.suspect.is_fabric_link() &&
             localizer.is_bypassed(finding.suspect.id, tick_of(now - 2 * hold),
                                   tick_of(now - hold / 2));
    };
    Lifecycle::Changes changes = lifecycle_.update(
        candidates, now, {!localizer.is_cut_short(), has_measured, has_news, is_bypassed});
    Update update{
        localizer.verdict(std::move(changes.open), std::move(changes.doubts), changes.unmeasured),
        std::move(changes.opened), std::move(changes.closed), std::move(changes.unconfirmed)};
    update.unmeasured = std::move(changes.unmeasured);
    path_check_.has_suspects = std::ranges::any_of(
        candidates, [](const Candidate& c) { return c.finding.suspect.id != Suspect::kOffFabric; });
    path_check_.doubts_paths = localizer.doubts_paths();
    drift::add_changes(evidence_, timeline, update.verdict);
    for (const Finding& finding : update.verdict.findings) {
      update.sightings.push_back(
          sightings_of(finding, candidates, evidence_, localizer.ports(), timeline.origin));
    }
    const Readings readings = localizer.readings(candidates);
    update.verdict.flow_readings = readings.by_flow(latest);
    update.verdict.periods = {
        readings.by_link(Window(evidence_, timeline, table, tick + 1)
                             .widen(std::max(read_until_, timeline.span.begin)))};
    read_until_ = tick + 1;
    return update;
  }

  std::vector<JobSummary> jobs(const Verdict& verdict) const {
    return summarise_jobs(evidence_, view_->placement.table(), verdict);
  }

  std::vector<CableHistory> history() const {
    absl::flat_hash_map<std::string, CableHistory> known = remembered_;
    const auto cables =
        view_ ? view_->localizer.cables().all() : std::span<const inference::Cables::Cable>();
    for (size_t id = 0; id < cables.size(); ++id) {
      const auto& cable = cables[id];
      if (!cable.is_settled()) continue;
      const std::string key =
          cable_key(*view_->placement.table().fabric, static_cast<LinkId>(2 * id));
      known[key] = {key, cable.offset_us[kSmall], cable.offset_us[kLarge], cable.ceiling_us,
                    cable.sending_us};
    }
    std::vector<CableHistory> all;
    all.reserve(known.size());
    for (auto& [key, cable] : known) all.push_back(std::move(cable));
    std::ranges::sort(all, {}, &CableHistory::cable);
    return all;
  }

  void restore(std::span<const CableHistory> history) {
    for (const CableHistory& cable : history) remembered_[cable.cable] = cable;
    if (view_) recall(*view_);
  }

  void restore(uint64_t last_id, std::span<const Finding> findings, double now) {
    lifecycle_.restore(last_id, findings, now);
    if (view_) lifecycle_.move_to(*view_->placement.table().fabric);
  }

  std::vector<AbsenceRecord> absent;

 private:
  // All that depends on the fabric's ids.
  struct View {
    View(const Evidence& evidence, const Topology& declared, Traces traces, Tick now)
        : placement(evidence, declared, traces),
          localizer(evidence, placement.table(), kParams.cables.max_with_history_us),
          made(now),
          last_refit(now) {}

    Placement placement;
    Localizer localizer;
    size_t updates = 0;
    size_t short_work = 0;
    bool owes_longer = false;  // the short window took a whole update, so the next is the others'
    size_t flows_learned = 0;
    Tick made;
    Tick last_refit;
  };

  // In a large fabric, or one with many faults, the longer windows take turns, and each one's
  // candidates stand until its next.
  static void examine_longer(View& view, Window window, Tick now) {
    const TimeSpan all = window.timeline().span;
    const auto last = [&](Tick length) -> const Window& {
      return window.widen(std::max(all.end - length, all.begin));
    };
    const size_t turn = view.updates++;
    const bool takes_turns = window.table().flows.size() >= kFlowsToTakeTurns ||
                             view.localizer.work() >= kWorkToTakeTurns;
    const auto is_due = [&](size_t own) { return turn == 0 || !takes_turns || turn % 4 == own; };
    if (is_due(1)) view.localizer.examine(kMiddleWindow, last(kMiddleWindow));
    if (is_due(3)) view.localizer.examine_load(kMiddleWindow, last(kMiddleWindow));
    if (is_due(2)) view.localizer.examine(kLongWindow, last(kLongWindow));
    if (!is_due(0)) return;
    const bool refits = now - view.last_refit >= kBetweenRefits;
    view.localizer.examine_whole(last(Evidence::kFlowWindow), refits);
    if (refits)
      view.localizer.cables().age(static_cast<double>(now - std::exchange(view.last_refit, now)) /
                                  kTicksPerSecond);
  }

  Tick tick_of(double now) const { return ticks_in(now - origin_.value_or(now)); }

  void recall(View& view) {
    const Topology& fabric = *view.placement.table().fabric;
    for (LinkId link = 0; link < fabric.link_count() && !remembered_.empty(); link += 2) {
      const auto known = remembered_.extract(cable_key(fabric, link));
      if (!known) continue;
      const CableHistory& cable = known.mapped();
      view.localizer.cables().restore(link / 2, {cable.small_us, cable.large_us}, cable.ceiling_us,
                                      cable.sending_us);
    }
  }

  void drop_view() {
    const std::vector<CableHistory> learned = history();
    view_.reset();
    restore(learned);
  }

  View& refresh(Tick now) {
    if (view_) {
      is_outgrown_ = !view_->placement.catch_up() || is_outgrown_;
      const size_t flows = view_->placement.table().flows.size();
      if (is_outgrown_ && now - view_->made >= static_cast<Tick>(flows / kFlowsPlacedPerTick))
        drop_view();
    }
    if (!view_) {
      view_ = std::make_unique<View>(evidence_, declared_, path_check_.traces(), now);
      is_outgrown_ = false;
      recall(*view_);
      lifecycle_.move_to(*view_->placement.table().fabric);
    }
    return *view_;
  }

  void forget_idle(Tick now) {
    if (now - last_tidied_ < kIdle / 5) return;
    last_tidied_ = now;
    const auto is_idle = [&](const Evidence::Flow& flow) {
      return flow.last_arrival < now - kIdle;
    };
    const size_t idle = std::ranges::count_if(evidence_.flows(), is_idle);
    const size_t size = evidence_.flows().size() + evidence_.ports().size();
    // Only growth needs stopping, and paths that are told once look idle for ever.
    if ((idle < size / 4 && evidence_.ports().size() < Evidence::kMaxPorts / 2) ||
        size <= size_when_tidied_ + size_when_tidied_ / 4)
      return;
    drop_view();
    evidence_ = std::move(evidence_).without_idle(now - kIdle);
    size_when_tidied_ = evidence_.flows().size() + evidence_.ports().size();
    ++generation_;
  }

  Topology declared_;
  Evidence evidence_;
  std::optional<double> origin_;
  uint32_t generation_ = 0;  // of the evidence's ids
  std::unique_ptr<View> view_;
  bool is_outgrown_ = false;
  absl::flat_hash_map<std::string, CableHistory> remembered_;  // of cables that the view lacks
  Lifecycle lifecycle_;
  PathCheck path_check_;
  Tick read_until_ = 0;
  Tick last_tidied_ = 0;
  size_t size_when_tidied_ = 0;
};

Monitor::Monitor(Topology declared) : impl_(std::make_unique<Impl>(std::move(declared))) {}
Monitor::Monitor(Monitor&&) noexcept = default;
Monitor& Monitor::operator=(Monitor&&) noexcept = default;
Monitor::~Monitor() = default;

void Monitor::set_reporter(const std::string& host, double now) {
  impl_->at(now).set_reporter(host);
}

void Monitor::add(const Record& record, double now) {
  if (const auto* more = std::get_if<TopologyRecord>(&record)) {
    impl_->declare(more->topology);
  } else if (!std::holds_alternative<AbsenceRecord>(record)) {
    impl_->at(now).add(record);
  }
}

Monitor::FlowId Monitor::flow(const Observation& like, double now) {
  return impl_->id_of(impl_->at(now).flow_of(like));
}

bool Monitor::add(FlowId flow, const Tally& tally, double now) {
  if (!impl_->knows(flow)) return false;
  impl_->at(now).add(static_cast<uint32_t>(flow), tally);
  return true;
}

void Monitor::set_absent(std::vector<AbsenceRecord> hosts) {
  impl_->absent = std::move(hosts);
}

void Monitor::excuse(std::span<const std::string> nics, double since) {
  impl_->excuse(nics, since);
}

Monitor::Update Monitor::update(double now) {
  return impl_->update(now);
}

std::vector<JobSummary> Monitor::jobs(const Verdict& verdict) const {
  return impl_->jobs(verdict);
}

std::vector<CableHistory> Monitor::history() const {
  return impl_->history();
}

void Monitor::restore(uint64_t last_id, std::span<const Finding> findings, double now) {
  impl_->restore(last_id, findings, now);
}

void Monitor::restore(std::span<const CableHistory> history) {
  impl_->restore(history);
}

}  // namespace graylink
