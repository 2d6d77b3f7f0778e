#include "sim/simulation.hpp"

#include <algorithm>

#include "sim/placement.hpp"

namespace graylink::sim {
namespace {

constexpr double kEpoch = 1'800'000'000;
constexpr double kMaxOffsetSeconds = 86'400;
constexpr int kSwitchPollSeconds = 5;

}  // namespace

Simulation::Simulation(Scenario scenario, int overtime)
    : scenario_(std::move(scenario)),
      fabric_(build_fabric(scenario_.fabric, scenario_.seed)),
      forwarding_(fabric_),
      faults_(
          place_faults(fabric_, scenario_.faults, scenario_.seconds + overtime, scenario_.seed)),
      traffic_(fabric_, forwarding_, scenario_),
      job_(scenario_.workload == Workload::none
               ? nullptr
               : std::make_unique<Job>(fabric_, forwarding_, faults_, scenario_)),
      packets_(fabric_, forwarding_, faults_, scenario_, job_.get()) {
  if (scenario_.counters) counters_.emplace(fabric_, forwarding_, faults_, scenario_, job_.get());
}

void Simulation::run(const Sink& sink) {
  const double end = scenario_.seconds;
  if (scenario_.timed) {
    tell_paths(sink);
    for (int second = 0; second < scenario_.seconds; ++second) {
      step({static_cast<double>(second), second + 1.0}, sink);
    }
  } else {
    step({0, end}, sink);
  }
  for (const Host* host : silent_hosts({end - 1, end})) {
    sink(AbsenceRecord{host->name, "stopped reporting"}, kNoFlow);
  }
}

void Simulation::tell_paths(const Sink& sink) {
  Record record;
  auto& line = std::get<Observation>(record);
  const auto tell = [&](const Leg& leg) {
    if (leg.told.empty()) return;
    line.src = fabric_.name(leg.src);
    line.dst = fabric_.name(leg.dst);
    line.sport = leg.sport;
    traffic_.describe(leg.told, line.path.emplace());
    sink(record, kNoFlow);
  };
  for (; told_ < flows().size(); ++told_) {
    const Flow& flow = flows()[told_];
    tell(flow.out);
    if (flow.back) tell(*flow.back);
  }
}

void Simulation::add_paths(size_t flow, Observation& observation) const {
  const auto set = [&](const Leg* leg, std::optional<Path>& path) {
    if (leg == nullptr || leg->told.empty()) {
      path.reset();
    } else {
      traffic_.describe(leg->told, path ? *path : path.emplace());
    }
  };
  const Flow& known = flows()[flow];
  set(&known.out, observation.path);
  set(known.back ? &*known.back : nullptr, observation.return_path);
}

std::optional<double> Simulation::clock_of(NodeId node, double seconds) const {
  if (!scenario_.timed) return std::nullopt;
  // Switches are all polled from one more host.
  const uint64_t host = fabric_.is_nic(node) ? fabric_.host_of[node] : fabric_.hosts.size();
  const double luck = 2 * fraction_of(hash_of({scenario_.seed, host})) - 1;
  const double offset = luck * (scenario_.clock_offsets ? kMaxOffsetSeconds : 0.05);
  const double step = host == 0 && 3 * seconds > scenario_.seconds ? scenario_.clock_step_s : 0;
  return std::round((kEpoch + seconds + offset + step) * 1000) / 1000;
}

void Simulation::step(Span time, const Sink& sink) {
  if (job_) job_->advance(time);
  for (size_t index = packets_.flow_count(); index < flows().size(); ++index) {
    packets_.add(flows()[index]);
    const double phase = fraction_of(hash_of({flows()[index].out.hash, 1}));
    owed_.insert(owed_.end(), {phase, std::fmod(phase + 0.5, 1)});  // the sizes take turns
  }
  Record probes = Observation{.kind = Observation::Kind::probe};
  Record passive;
  for (size_t index = 0; index < flows().size(); ++index) {
    observe(index, time, flows()[index].back ? probes : passive, sink);
  }
  read_counters(time, sink);
}

void Simulation::observe(size_t index, Span time, Record& record, const Sink& sink) {
  const Flow& flow = flows()[index];
  if (!flow.back && (flow.at_s < time.begin || flow.at_s >= time.end)) return;
  auto& line = std::get<Observation>(record);
  line.t = clock_of(flow.out.src, time.end);
  line.src = fabric_.name(flow.out.src);
  line.dst = fabric_.name(flow.out.dst);
  line.sport = flow.out.sport;
  if (!scenario_.timed) add_paths(index, line);
  if (!flow.back) {
    packets_.send(index, 1, flow.packets, {flow.at_s, flow.at_s + 1e-3}, line);
    sink(record, index);
    return;
  }

  if (scenario_.timed) line.interval_s = time.seconds();
  line.return_sport = flow.back->sport;
  const double probes = (flow.planned_rate + flow.follow_up_rate) * time.seconds() *
                        packets_.uptime(flow.out.src, time);
  for (const size_t size : {0, 1}) {
    double& owed = owed_[2 * index + size];
    owed += probes / 2;
    const auto sent = static_cast<uint64_t>(owed);
    if (sent == 0) continue;
    owed -= static_cast<double>(sent);
    line.size = kSizes.at(size);
    packets_.send(index, size, sent, time, line);
    sink(record, index);
  }
}

void Simulation::read_counters(Span time, const Sink& sink) {
  if (!counters_) return;
  const bool poll = !scenario_.timed || std::lround(time.end) % kSwitchPollSeconds == 0;
  const Span since_poll{scenario_.timed ? time.end - kSwitchPollSeconds : time.begin, time.end};
  for (LinkId link = 0; link < fabric_.lines.size(); ++link) {
    const NodeId node = fabric_.from(link);
    const bool nic = fabric_.is_nic(node);
    if (nic ? packets_.uptime(node, time) == 0 : !poll || !fabric_.lines[link].plugged) continue;
    PortRecord port = counters_->read(link, nic ? time : since_poll);
    port.t = clock_of(node, time.end);
    sink(std::move(port), kNoFlow);
  }
}

std::vector<const Host*> Simulation::silent_hosts(Span time) const {
  std::vector<const Host*> hosts;
  for (const Fault& fault : faults_) {
    if (fault.where != Suspect::Kind::host) continue;
    const Host& host = fabric_.hosts[fault.id];
    if (packets_.uptime(host.nics.front(), time) < 1e-9) hosts.push_back(&host);
  }
  return hosts;
}

void Simulation::follow_up(const Verdict& verdict, double packets_per_second) {
  traffic_.follow_up(verdict, packets_per_second);
}

std::vector<Suspect> Simulation::places_of(const Fault& fault) const {
  const Topology& topology = fabric_.topology;
  if (fault.where == Suspect::Kind::host) {
    const Host& host = fabric_.hosts[fault.id];
    std::vector<Suspect> places{{.kind = Suspect::Kind::host, .name = host.name}};
    for (const NodeId nic : host.nics) places.push_back(Suspect::of_node(topology, nic));
    return places;
  }
  if (fault.where != Suspect::Kind::link) {
    std::vector places{Suspect::of_node(topology, fault.id)};
    if (fault.kind == FaultKind::pause_storm) {  // its root is a port, which a link names as well
      const LinkId uplink = fabric_.uplink(fault.id);
      places.push_back(Suspect::of_link(topology, reverse(uplink)));
      places.push_back(Suspect::of_link(topology, uplink));
    }
    return places;
  }
  std::vector places{Suspect::of_link(topology, fault.id)};
  const bool only_round_trips = fabric_.touches_nic(fault.id) && scenario_.passive_flows == 0;
  if (fault.both_ways || only_round_trips) {
    places.push_back(Suspect::of_link(topology, reverse(fault.id)));
  }
  if (fault.kind == FaultKind::incast) {
    places.push_back(Suspect::of_node(topology, fabric_.to(fault.id)));
  }
  return places;
}

Truth Simulation::truth() const {
  const bool probed =
      std::ranges::any_of(flows(), [](const Flow& f) { return f.back.has_value(); });
  Truth truth;
  truth.reserve(faults_.size());
  for (const Fault& fault : faults_) {
    const double losses = packets_.expected_losses()[truth.size()];
    const bool slow = probed && std::ranges::any_of(fault.effects, [](const Effect& effect) {
                        return effect.delay_us[1] >= kFloorUs;
                      });
    const bool counted = scenario_.counters && scenario_.switch_speeds &&
                         cause_of(fault.kind) == Cause::reduced_rate &&
                         fault.kind != FaultKind::shaper;
    const bool plain = !is_hardware(fault.kind) && fault.kind != FaultKind::restarted_agent;
    truth.push_back({.kind = fault.kind,
                     .places = places_of(fault),
                     .size = fault.size,
                     .begin_s = fault.episodes.front().begin,
                     .end_s = fault.end_s,
                     .expected_losses = losses,
                     .above_floor = losses >= kFloorLosses || slow || counted || plain});
  }
  return truth;
}

}  // namespace graylink::sim
