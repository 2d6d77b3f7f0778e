#include "verbs/traceroute_thread.hpp"

#include "base/log.hpp"
#include "core/util/error.hpp"
#include "verbs/trials.hpp"

namespace graylink::verbs {

TracerouteThread::TracerouteThread(const DatagramPort& port, PathTracer tracer)
    : port_(port), tracer_(std::move(tracer)), thread_([this](const std::stop_token& stop) {
        try {
          run(stop);
        } catch (const std::exception& error) {
          log::warn("paths from {} are no longer traced: {}", port_.info().name, error.what());
        }
      }) {}

void TracerouteThread::watch(const Peer& peer, uint16_t port_slot, ServiceClass service,
                             uint8_t hops) {
  const std::vector<uint16_t>& port_slots = port_.endpoint().port_slots;
  const uint16_t sport = port_slots[port_slot % port_slots.size()];
  if (sport == 0) return;  // a trace from another port would take another path
  const std::scoped_lock lock(mutex_);
  if (inbox_.size() == PathTracer::kMaxFlows) return;
  inbox_.emplace_back(FlowHeaders{.interface = port_.info().interface,
                                  .src = port_.info().ip,
                                  .dst = peer.ip,
                                  .sport = sport,
                                  .tclass = service.tclass,
                                  .flow_label = port_.flow_label(port_slot),
                                  .src_qpn = port_.qpn(port_slot),
                                  .dest_qpn = peer.qpn},
                      hops == ProbeMessage::kUnknownHops ? std::nullopt : std::optional(hops));
  wakeup_.ring();
}

void TracerouteThread::set_gap(Clock::duration gap) {
  const std::scoped_lock lock(mutex_);
  if (std::exchange(gap_, gap) != gap) wakeup_.ring();
}

void TracerouteThread::retrace() {
  const std::scoped_lock lock(mutex_);
  must_retrace_ = true;
  wakeup_.ring();
}

void TracerouteThread::take(std::vector<Observation>& out) {
  const std::scoped_lock lock(mutex_);
  std::ranges::move(outbox_, std::back_inserter(out));
  outbox_.clear();
}

std::vector<Observation> TracerouteThread::known() const {
  const std::scoped_lock lock(tracer_mutex_);
  return tracer_.known();
}

// A trace from another port than its flow's would name another path, and so a healthy link.
void TracerouteThread::try_source_port(std::span<const Observation> paths) {
  const auto traced = std::ranges::find_if(paths, [](const Observation& it) {
    return it.path && !it.path->empty() && !it.path->front().name.empty();
  });
  if (traced == paths.end()) return;
  has_tried_port_ = true;
  try {
    const std::string router = traced->path.value_or(Path()).front().name;
    if (source_port_is_known(port_.info(), router, tracer_.open_socket()).value_or(true)) return;
  } catch (const OsError& error) {
    log::debug("{}", error.what());
    return;
  }
  tracer_ = PathTracer(nullptr);
  throw Error(
      "its datagrams do not leave from the ports that their flow labels give; give a topology");
}

void TracerouteThread::run(const std::stop_token& stop) {
  const std::stop_callback wake(stop, [this] { wakeup_.ring(); });
  while (wakeup_.silence(), !stop.stop_requested()) {
    std::unique_lock lock(mutex_);
    const auto flows = std::exchange(inbox_, {});
    const Clock::duration gap = gap_;
    const bool retraces = std::exchange(must_retrace_, false);
    lock.unlock();
    std::unique_lock tracing(tracer_mutex_);
    tracer_.set_gap(gap);
    if (retraces) tracer_.retrace(Clock::now());
    for (const auto& [flow, hops] : flows) tracer_.watch(flow, hops, Clock::now());
    const Time next = tracer_.step(Clock::now());
    std::vector<Observation> paths;
    tracer_.take(paths);
    if (!has_tried_port_ && port_.info().steering == Steering::flow_label) try_source_port(paths);
    lock.lock();
    std::ranges::move(paths, std::back_inserter(outbox_));
    lock.unlock();

    std::vector<pollfd> fds{wakeup_.watch()};
    for (const int fd : tracer_.descriptors()) fds.push_back({.fd = fd, .events = POLLIN});
    tracing.unlock();
    poll_until(fds, next);
  }
}

}  // namespace graylink::verbs
