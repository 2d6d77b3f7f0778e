#include "verbs/traceroute_thread.hpp"

#include "base/log.hpp"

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

void TracerouteThread::take(std::vector<Observation>& out) {
  const std::scoped_lock lock(mutex_);
  std::ranges::move(outbox_, std::back_inserter(out));
  outbox_.clear();
}

std::vector<Observation> TracerouteThread::known() const {
  const std::scoped_lock lock(tracer_mutex_);
  return tracer_.known();
}

void TracerouteThread::run(const std::stop_token& stop) {
  const std::stop_callback wake(stop, [this] { wakeup_.ring(); });
  while (wakeup_.silence(), !stop.stop_requested()) {
    std::unique_lock lock(mutex_);
    const auto flows = std::exchange(inbox_, {});
    const Clock::duration gap = gap_;
    lock.unlock();
    std::unique_lock tracing(tracer_mutex_);
    tracer_.set_gap(gap);
    for (const auto& [flow, hops] : flows) tracer_.watch(flow, hops, Clock::now());
    const Time next = tracer_.step(Clock::now());
    lock.lock();
    tracer_.take(outbox_);
    lock.unlock();

    std::vector<pollfd> fds{wakeup_.watch()};
    for (const int fd : tracer_.descriptors()) fds.push_back({.fd = fd});
    tracing.unlock();
    poll_until(fds, next);
  }
}

}  // namespace graylink::verbs
