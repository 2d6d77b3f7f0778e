#include "core/monitor.hpp"

#include <deque>
#include <map>

#include "core/diagnose.hpp"

namespace graylink {

class Monitor::Impl {
 public:
  Topology declared;
  std::vector<Record> lasting;
  std::deque<std::pair<double, Observation>> recent;
  std::vector<Observation> flows;
  std::vector<AbsenceRecord> absent;
  std::vector<CableHistory> history;
  std::map<std::string, Finding> open;
  uint64_t next_id = 1;
};

Monitor::Monitor(Topology declared) : impl_(new Impl{.declared = std::move(declared)}) {}
Monitor::Monitor(Monitor&&) noexcept = default;
Monitor& Monitor::operator=(Monitor&&) noexcept = default;
Monitor::~Monitor() = default;

void Monitor::add(const Record& record, double now) {
  if (const auto* more = std::get_if<TopologyRecord>(&record)) {
    impl_->declared.merge(more->topology);
  } else if (const auto* o = std::get_if<Observation>(&record); o != nullptr && o->has_counts()) {
    impl_->recent.emplace_back(now, *o);
  } else if (!std::holds_alternative<PortRecord>(record)) {
    impl_->lasting.push_back(record);
  }
}

Monitor::FlowId Monitor::flow(const Observation& like, double /*now*/) {
  impl_->flows.push_back(like);
  return impl_->flows.size() - 1;
}

bool Monitor::add(FlowId flow, const Tally& tally, double now) {
  Observation o = impl_->flows.at(flow);
  o.sent = static_cast<uint64_t>(tally.sent);
  o.lost = static_cast<uint64_t>(tally.lost);
  o.lost_forward = static_cast<uint64_t>(tally.lost_forward);
  o.lost_return = static_cast<uint64_t>(tally.lost_return);
  o.rtt_us.assign(static_cast<size_t>(tally.timed), tally.low_us);
  if (tally.software_clock) o.clock = Observation::Clock::software;
  add(o, now);
  return true;
}

void Monitor::set_absent(std::vector<AbsenceRecord> hosts) {
  impl_->absent = std::move(hosts);
}

void Monitor::excuse(std::span<const std::string> nics, double since) {
  std::erase_if(impl_->recent, [&](const auto& item) {
    return item.first >= since && (std::ranges::count(nics, item.second.src) > 0 ||
                                   std::ranges::count(nics, item.second.dst) > 0);
  });
}

Monitor::Update Monitor::update(double now) {
  std::erase_if(impl_->recent, [&](const auto& item) { return item.first < now - 4; });
  Evidence evidence;
  for (const Record& record : impl_->lasting) evidence.add(record);
  for (const auto& [time, observation] : impl_->recent) evidence.add(observation);
  for (const AbsenceRecord& host : impl_->absent) evidence.add(host);
  Update update{.verdict = diagnose(evidence, impl_->declared)};
  auto before = std::exchange(impl_->open, {});
  for (Finding& finding : update.verdict.findings) {
    const std::string key = finding.suspect.label() + std::string(name_of(finding.symptom));
    const auto known = before.extract(key);
    finding.id = known ? known.mapped().id : impl_->next_id++;
    finding.began = known ? known.mapped().began : now;
    if (!known) update.opened.push_back(finding);
    impl_->open[key] = finding;
  }
  for (const auto& [key, finding] : before) update.closed.push_back(finding);
  return update;
}

std::vector<CableHistory> Monitor::history() const {
  return impl_->history;
}

void Monitor::restore(std::span<const CableHistory> history) {
  impl_->history.assign(history.begin(), history.end());
}

}  // namespace graylink
