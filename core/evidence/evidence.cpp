#include "core/evidence/evidence.hpp"

#include <algorithm>

#include <absl/container/flat_hash_set.h>

#include "core/evidence/logs.hpp"
#include "core/util/error.hpp"
#include "core/util/text.hpp"

namespace graylink {
namespace {

constexpr size_t kMaxUnknownKinds = 32;

constexpr Retention kLiveFlows{.most_slices = 10, .favours_recent = true};
constexpr Retention kLivePorts{.most_slices = 8, .favours_recent = true};

// A recording keeps fewer slices of each series as it has more of them.
Retention recorded(size_t series, size_t all_slices) {
  return {.most_slices = std::clamp<size_t>(all_slices / series, 8, 64)};
}

template <class T>
int32_t or_absent(const std::optional<T>& value) {
  return value ? static_cast<int32_t>(*value) : Evidence::kAbsent;
}

template <class T>
void update(std::optional<T>& held, const std::optional<T>& told, bool is_newer) {
  if (told && (is_newer || !held)) held = told;
}

}  // namespace

Evidence::Evidence() : logs_(std::make_unique<Logs>()) {}
Evidence::Evidence(Evidence&&) noexcept = default;
Evidence& Evidence::operator=(Evidence&&) noexcept = default;
Evidence::~Evidence() = default;

void Evidence::add(const Record& record) {
  std::visit([this](const auto& held) { this->take(held); }, record);
}

void Evidence::take(const Boxed<JobRecord>& job) {
  for (const JobLog::QpFlow& flow : logs_->jobs.add(*job, now_)) {
    FlowKey key = key_of(flow.seen);
    key.qpn = static_cast<int32_t>(flow.qpn);
    key.remote_qpn = flow.remote_qpn == 0 ? kAbsent : static_cast<int32_t>(flow.remote_qpn);
    key.work_class = flow.work_class;
    observe(key, flow.seen);
  }
}

void Evidence::take(const Boxed<CircuitRecord>& circuit) {
  logs_->circuits.add(circuit, now_.value_or(0));
}

void Evidence::take(const Boxed<DriftRecord>& drift) {
  logs_->drift.add(*drift, now_);
}

void Evidence::take(const Boxed<DriverRecord>& event) {
  const auto implied = logs_->drivers.add(*event, nics_, now_.value_or(0));
  if (implied.nic) take(*implied.nic);
  if (implied.port) take(*implied.port);
}

// A NIC that has no counters gets a port, and so a place on the fabric.
void Evidence::take(const Boxed<EventRecord>& event) {
  if (event->what == EventRecord::What::logged || !logs_->events.add(*event, now())) return;
  const std::string nic = EventLog::nic_of(*event);
  if (nic.empty() || port_ids_.contains(name_key(nic) + '\0')) return;
  if (!event->host.empty() && !latest_nics_.contains(nic))
    take(NicRecord{nic, {.host = event->host, .device = event->device}});
  take(PortRecord{.node = nic});
}

void Evidence::take(const RecordingHeader& header) {
  is_of_check_ = is_of_check_ || (header.is_of_check && !now_);
}

void Evidence::take(const UnknownRecord& unknown) {
  const bool room =
      unknown_kinds_.size() < kMaxUnknownKinds || unknown_kinds_.contains(unknown.kind);
  ++unknown_kinds_[room ? unknown.kind : "other"];
}

void Evidence::set_reporter(const std::string& host) {
  const auto [entry, is_new] = reporter_ids_.try_emplace(host, reporters_.size());
  if (is_new) reporters_.push_back(host);
  reporter_ = entry->second;
}

const std::string* Evidence::reporter(const Source& source) const {
  const bool is_mixed = source.changed && now_ < *source.changed + kPortWindow;
  return is_mixed ? nullptr : &reporters_[source.reporter];
}

void Evidence::note_source(Source& source, bool is_new) const {
  if (std::exchange(source.reporter, reporter_) != reporter_ && !is_new) source.changed = now_;
}

void Evidence::take(const NicRecord& nic) {
  const auto [latest, is_new] = latest_nics_.try_emplace(nic.name, nics_.size());
  if (!is_new && nics_[latest->second].identity.ip == nic.identity.ip) return;
  latest->second = nics_.size();
  nics_.push_back(nic);
}

void Evidence::take(const Observation& observation) {
  observe(key_of(observation), observation);
}

void Evidence::observe(const FlowKey& key, const Observation& observation) {
  const uint32_t flow = flow_of(key);
  if (observation.has_counts()) {
    add(flow, Tally::of(observation), observation.t);
    return;
  }
  // A path that changes back to an earlier one is news too.
  const auto latest =
      latest_traces_.try_emplace({key.src, key.dst, key.sport, key.qpn}, flow).first;
  if (std::exchange(latest->second, flow) != flow) news_.push_back(flow);
}

uint32_t Evidence::flow_of(const Observation& like) {
  return flow_of(key_of(like));
}

Evidence::FlowKey Evidence::key_of(const Observation& like) {
  return {.src = intern(like.src),
          .dst = intern(like.dst),
          .path = intern(like.path),
          .return_path = intern(like.return_path),
          .sport = or_absent(like.sport),
          .return_sport = or_absent(like.return_sport),
          .flow_label = or_absent(like.flow_label),
          .tclass = or_absent(like.tclass),
          .size = like.size.value_or(0),
          .kind = like.kind};
}

uint32_t Evidence::flow_of(const FlowKey& key) {
  if (flows_.size() == kMaxFlows && !flow_ids_.contains(key)) {
    throw Error("there are more than {} flows; diagnose a shorter time or fewer hosts",
                format_count(kMaxFlows));
  }
  const auto [entry, is_new] = flow_ids_.try_emplace(key, flows_.size());
  if (is_new) {
    flows_.push_back({.key = key});
    news_.push_back(entry->second);
  }
  flows_[entry->second].last_arrival = now_.value_or(0);
  return entry->second;
}

void Evidence::add(uint32_t flow, const Tally& tally, std::optional<double> t) {
  if (tally.empty()) return;
  Flow& known = flows_[flow];
  note_source(known.source, !known.measured);
  if (tally.lost > 0) known.last_loss = now_;
  const bool timed = tally.timed > 0;
  const bool delivered = timed || tally.lost < static_cast<float>(tally.sent);
  if (!known.measured || (timed && !known.timed) || (delivered && !known.delivered)) {
    news_.push_back(flow);
    known.measured = true;
    known.timed = known.timed || timed;
    known.delivered = known.delivered || delivered;
  }
  if (!now_) {
    known.series.add(clocks_.stamp(known.key.src, t), tally, recorded(flows_.size(), 5'000'000),
                     contrast);
    return;
  }
  const Tick when = clocks_.stamp(known.key.src, t, *now_);
  known.series.forget_before(when - kFlowWindow, [](const Tally&) {});
  known.series.add(when, tally, kLiveFlows);
  known.last_arrival = *now_;
  last_arrival_ = std::max(last_arrival_, *now_);
}

uint32_t Evidence::port_of(const PortRecord& record) {
  const bool of_nic = record.kind == Node::Kind::nic;
  const std::string key = name_key(record.node) + (of_nic ? '\0' : '\1') + name_key(record.port);
  if (ports_.size() == kMaxPorts && !port_ids_.contains(key)) {
    throw Error("there are counters of more than {} ports; diagnose fewer at once",
                format_count(kMaxPorts));
  }
  const auto [entry, is_new] = port_ids_.try_emplace(key, ports_.size());
  if (is_new) {
    ports_.push_back({.state = {.kind = record.kind, .node = record.node, .port = record.port},
                      .nic = of_nic ? intern(record.node) : 0});
  }
  return entry->second;
}

void Evidence::take(const PortRecord& record) {
  const uint32_t id = port_of(record);
  Port& port = ports_[id];
  const Tick when =
      now_ ? port_clocks_.stamp(id, record.t, *now_) : port_clocks_.stamp(id, record.t);
  note_source(port.source, port.series.slices().empty());
  port.latest = Counts::of(record);
  const bool is_newer = port.series.slices().empty() || when >= port.series.slices().back().last;
  if (now_)
    port.series.forget_before(when - kPortWindow, [&](const Counts& old) { port.past.add(old); });
  port.series.add(when, port.latest, now_ ? kLivePorts : recorded(ports_.size(), 1'000'000));
  port.last_arrival = now_.value_or(0);

  PortRecord& state = port.state;
  if (!record.model.empty()) state.model = record.model;
  update(state.up, record.up, is_newer);
  update(state.rate_gbps, record.rate_gbps, is_newer);
  update(state.pcie, record.pcie, is_newer);
  update(state.max_pcie, record.max_pcie, is_newer);
  update(state.rx_light, record.rx_light, is_newer);
  update(state.tx_light, record.tx_light, is_newer);
  port.was_up = port.was_up || record.up.value_or(false);
  if (record.up.value_or(true))
    port.best_gbps = std::max(port.best_gbps, record.rate_gbps.value_or(0));
}

Evidence::NameId Evidence::intern(const std::string& name) {
  const auto [entry, is_new] = name_ids_.try_emplace(name, names_.size());
  if (is_new) names_.push_back(name);
  return entry->second;
}

Evidence::PathId Evidence::intern(const std::optional<Path>& path) {
  if (!path) return kNoPath;
  Hops ids;
  for (const Hop& hop : *path) {
    const auto [entry, is_new] =
        hop.port.empty() ? hop_ids_.try_emplace(hop.name, hops_.size())
                         : hop_ids_.try_emplace(hop.name + '\0' + hop.port, hops_.size());
    if (is_new) hops_.push_back(hop);
    ids.push_back(entry->second);
  }
  const auto [entry, is_new] = path_ids_.try_emplace(ids, paths_.size());
  if (is_new) paths_.push_back(std::move(ids));
  return entry->second;
}

Path Evidence::path(PathId id) const {
  Path path;
  path.reserve(paths_[id].size());
  for (const HopId hop : paths_[id]) path.push_back(hops_[hop]);
  return path;
}

Timeline Evidence::timeline() const {
  Timeline timeline;
  if (now_) {
    // It ends with the latest record, so that a pause in the input is not taken for a repair.
    timeline.span = {*now_ - kFlowWindow, std::max(last_arrival_, *now_ - kFlowWindow) + 1};
    for (NameId name = 0; name < names_.size(); ++name)
      timeline.shifts.push_back({.by = clocks_.shift(name)});
  } else {
    timeline = clocks_.align();
    timeline.shifts.resize(names_.size());
  }
  return timeline;
}

void Evidence::forget(std::span<const std::string> nics, Tick since) {
  std::vector<bool> is_named(names_.size());
  for (const std::string& nic : nics) {
    if (const auto known = name_ids_.find(nic); known != name_ids_.end())
      is_named[known->second] = true;
  }
  for (Flow& flow : flows_) {
    if (is_named[flow.key.src] || is_named[flow.key.dst]) {
      flow.series.forget_since(since - clocks_.shift(flow.key.src));
    }
  }
}

Evidence Evidence::without_idle(Tick since) && {
  Evidence kept;
  kept.now_ = now_;
  kept.last_arrival_ = last_arrival_;
  kept.reporters_ = std::move(reporters_);
  kept.reporter_ids_ = std::move(reporter_ids_);
  kept.unknown_kinds_ = std::move(unknown_kinds_);
  kept.logs_ = std::move(logs_);
  for (size_t i = 0; i < nics_.size(); ++i) {
    if (latest_nics_[nics_[i].name] == i) kept.take(nics_[i]);
  }

  // A path is told once, and holds for as long as something is measured on its port.
  absl::flat_hash_set<int32_t> ports_in_use;
  for (const Flow& flow : flows_) {
    if (flow.measured && flow.last_arrival >= since)
      ports_in_use.insert({flow.key.sport, flow.key.return_sport});
  }
  const auto moved = [&](PathId id) {
    return id == kNoPath ? id : kept.intern(std::optional(path(id)));
  };
  for (uint32_t id = 0; id < flows_.size(); ++id) {
    const Flow& flow = flows_[id];
    FlowKey key = flow.key;
    const auto trace = latest_traces_.find({key.src, key.dst, key.sport, key.qpn});
    const bool is_trace = trace != latest_traces_.end() && trace->second == id;
    if (flow.last_arrival < since && !(is_trace && ports_in_use.contains(key.sport))) continue;
    key.src = kept.intern(names_[key.src]);
    key.dst = kept.intern(names_[key.dst]);
    key.path = moved(key.path);
    key.return_path = moved(key.return_path);
    const uint32_t new_id = kept.flow_of(key);
    if (is_trace) kept.latest_traces_[{key.src, key.dst, key.sport, key.qpn}] = new_id;
    Flow& copy = kept.flows_[new_id];
    copy.measured = flow.measured;
    copy.timed = flow.timed;
    copy.delivered = flow.delivered;
    copy.last_arrival = flow.last_arrival;
    copy.last_loss = flow.last_loss;
    copy.source = flow.source;
    copy.series = std::move(flows_[id].series);
    copy.series.move_by(clocks_.shift(flow.key.src));
  }
  for (uint32_t id = 0; id < ports_.size(); ++id) {
    Port& port = ports_[id];
    if (port.last_arrival < since) continue;
    const uint32_t new_id = kept.port_of(port.state);
    port.nic = kept.ports_[new_id].nic;
    port.series.move_by(port_clocks_.shift(id));
    kept.ports_[new_id] = std::move(port);
  }
  return kept;
}

}  // namespace graylink
