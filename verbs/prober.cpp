#include "verbs/prober.hpp"

#include <condition_variable>
#include <mutex>
#include <thread>

#include "base/log.hpp"
#include "base/poll.hpp"
#include "core/util/random.hpp"
#include "verbs/outstanding_probes.hpp"
#include "verbs/responder.hpp"

namespace graylink::verbs {
namespace {

using namespace std::chrono_literals;

constexpr auto kSweep = 100ms;  // between looks for probes that have timed out
// A host that stalls for less than this still answers before its peers time out.
constexpr auto kMaxStall = OutstandingProbes::kLongestWait * 3 / 4;
// Without NIC timestamps, a packet that is read this long after the thread should have woken has an
// unknown host delay in its round trip. It counts as delivered, and is not timed.
constexpr auto kMaxWakeDelay = 10ms;
constexpr size_t kLargestBurst = 32;  // of probes, to catch up after waking late
constexpr int kProbesOfSlack = 4;
constexpr auto kLongestCatchUp = 500ms;  // a longer backlog of probes is skipped
constexpr auto kResolveAgain = 3s;
constexpr auto kLongestSend = 500ms;
constexpr int kFirstTrain = 6;  // probes into a flow at the earliest, when its ends have warmed up
constexpr auto kMinTrainGap = 50ms;  // from one port, whatever its rate

// True if the next hop did not answer ARP or ND, which counts as loss. A local error does not.
bool is_next_hop_silent(const OsError& error) {
  return error.code() == ETIMEDOUT || error.code() == EHOSTUNREACH;
}

double unix_seconds_to_the_ms() {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  return static_cast<double>(now / 1ms) / 1000;
}

}  // namespace

class Prober::Impl {
 public:
  Impl(PortInfo info, PathTracer tracer)
      : port_(std::move(info)),
        traceroute_(port_, std::move(tracer)),
        responder_(port_, traceroute_),
        random_(port_.endpoint().address.key),
        resolver_([this](const std::stop_token& stop) { resolve_flows(stop); }),
        thread_([this](const std::stop_token& stop) { run(stop); }) {}

  const DatagramPort& port() const { return port_; }

  const TracerouteThread& tracing() const { return traceroute_; }

  void assign(std::vector<ProbeTask> tasks, double packets_per_second) {
    std::ranges::sort(tasks, {}, &ProbeTask::id);
    if (!tasks.empty()) {
      const std::chrono::duration<float> gap(tasks.front().trace_gap_s);
      traceroute_.set_gap(std::chrono::duration_cast<Clock::duration>(gap));
    }
    const std::scoped_lock lock(mutex_);
    const Time now = Clock::now();
    period_ = std::chrono::duration<double>(packets_per_probe() / packets_per_second);
    Flows flows;
    boosted_.clear();
    for (ProbeTask& task : tasks) {
      std::shared_ptr<Flow> flow = find(task.id);
      if (!flow) {
        task.port_slot %= static_cast<uint16_t>(port_.endpoint().port_slots.size());
        flow = std::make_shared<Flow>(
            Flow{task, OutstandingProbes(blank_observation(task), task.large_size, port_.clock())});
        flow->probes_to_train =
            kFirstTrain + static_cast<int>(random_.next() % (kProbesPerTrain / 3));
      }
      flow->task.extra_rate = task.extra_rate;
      flow->task.extra_trains = task.extra_trains;
      flow->next_extra = now;
      if (task.extra_rate > 0) boosted_.push_back(flow);
      flows.push_back(std::move(flow));
    }
    // An address handle must outlive the sends that use it.
    std::ranges::move(std::exchange(flows_, std::move(flows)), std::back_inserter(retired_));
    assigned_ = now;
    flows_changed_.notify_one();
  }

  void retrace() { traceroute_.retrace(); }

  void finish() {
    const std::scoped_lock lock(mutex_);
    finishing_ = true;
  }

  bool finished() const {
    const std::scoped_lock lock(mutex_);
    const auto idle = [](const auto& flow) { return flow->outstanding.idle(); };
    return finishing_ && (!failure_.empty() || std::ranges::all_of(flows_, idle));
  }

  std::string failure() const {
    const std::scoped_lock lock(mutex_);
    return failure_;
  }

  Results take() {
    Results results;
    traceroute_.take(results.paths);
    Flows retired;  // destroyed after the lock is given up
    const std::scoped_lock lock(mutex_);
    results.probes.reserve(2 * flows_.size());
    for (const auto& flow : flows_) {
      flow->outstanding.take(results.probes);
      results.tasks.resize(results.probes.size(), flow->task.id);
    }
    const Time now = Clock::now();
    const double interval =
        static_cast<double>((now - std::exchange(last_taken_, now)) / 1ms) / 1000;
    const double t = unix_seconds_to_the_ms();
    for (Observation& path : results.paths) path.t = t;
    for (Observation& probes : results.probes) {
      probes.t = t;
      probes.interval_s = interval;
    }
    results.stalled = std::exchange(stalled_, false) || !failure_.empty() ||
                      now - last_awake_ > kSweep + kMaxStall;
    if (now - assigned_ > kLongestSend) retired.swap(retired_);
    return results;
  }

 private:
  struct Flow {
    ProbeTask task;
    OutstandingProbes outstanding;
    std::optional<DatagramPort::Destination> destination;
    bool next_hop_is_silent = false;
    bool both_nics_stamp = false;
    uint8_t hops = ProbeMessage::kUnknownHops;
    uint8_t return_hops = ProbeMessage::kUnknownHops;
    WatchThrottle watch_throttle;
    Time next_extra;
    int probes_to_train = 0;
    bool has_sent_train = false;
    TrainTimer trains;
  };
  using Flows = std::vector<std::shared_ptr<Flow>>;

  double packets_per_probe() const { return port_.clock() ? 3 : 2; }

  std::shared_ptr<Flow> find(uint32_t id) const {
    const auto flow =
        std::ranges::lower_bound(flows_, id, {}, [](const auto& f) { return f->task.id; });
    return flow != flows_.end() && (*flow)->task.id == id ? *flow : nullptr;
  }

  Observation blank_observation(const ProbeTask& task) const {
    Observation flow{.src = task.src, .dst = task.dst, .return_sport = task.return_sport};
    if (const uint16_t sport = port_.endpoint().port_slots[task.port_slot]; sport != 0) {
      flow.sport = sport;
    } else {
      flow.flow_label = port_.info().steering == Steering::none ? task.port_slot
                                                                : port_.flow_label(task.port_slot);
    }
    if (port_.info().network != Network::infiniband) flow.tclass = task.service.tclass;
    return flow;
  }

  // Address handles are made here because making one can block on the neighbour table.
  void resolve_flows(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    bool warned = false;
    while (!stop.stop_requested()) {
      std::map<Peer, bool> unresolved;  // and whether the next hop did not answer
      const Time assigned = assigned_;
      for (const auto& held : Flows(flows_)) {
        Flow& flow = *held;
        if (flow.destination || stop.stop_requested()) continue;
        if (!unresolved.contains(flow.task.peer)) {
          lock.unlock();
          try {
            auto destination =
                port_.resolve(flow.task.peer, flow.task.port_slot, flow.task.service);
            lock.lock();
            flow.destination = std::move(destination);
            continue;
          } catch (const OsError& error) {
            if (!std::exchange(warned, true)) log::warn("{}", error.what());
            unresolved[flow.task.peer] = is_next_hop_silent(error);
            lock.lock();
          }
        }
        flow.next_hop_is_silent = unresolved[flow.task.peer];
      }
      flows_changed_.wait_for(lock, stop, kResolveAgain, [&] { return assigned_ != assigned; });
    }
  }

  void run(const std::stop_token& stop) {
    const std::stop_callback wake(stop, [this] { wakeup_.ring(); });
    try {
      std::array<pollfd, 2> fds{wakeup_.watch(), {.fd = port_.fd(), .events = POLLIN}};
      port_.rearm();
      while (!stop.stop_requested()) {
        due_ = work(fds[1].revents != 0);
        poll_until(fds, due_);
      }
    } catch (const std::exception& error) {
      log::warn("{} no longer probes: {}", port_.info().name, error.what());
      const std::scoped_lock lock(mutex_);
      failure_ = error.what();
    }
  }

  // Does what is due, and returns when there will be more.
  Time work(bool notified) {
    const std::scoped_lock lock(mutex_);
    // Completions are read first, since without NIC timestamps any earlier work would count as
    // delay.
    read_completions();
    if (notified) {
      port_.rearm();
      read_completions();
    }
    const Time now = Clock::now();
    if (now - std::exchange(last_awake_, now) > kSweep + kMaxStall) stalled_ = true;
    if (now >= next_sweep_) {
      for (const auto& flow : flows_) flow->outstanding.settle(now, finishing_);
      responder_.forget_idle_flows(now);
      next_sweep_ = now + kSweep;
    }
    if (finishing_ || flows_.empty()) return next_probe_ = next_sweep_;
    if (now - next_probe_ > kLongestCatchUp) next_probe_ = now;
    // Waking is most of the cost. A NIC that stamps its packets lets probes wait for the next time
    // that the thread wakes to answer one.
    const auto slack =
        std::chrono::duration_cast<Clock::duration>(period_ * (port_.clock() ? kProbesOfSlack : 0));
    if (now >= due_) wake_delay_ = now - due_;
    for (size_t burst = 0; now >= next_probe_; ++burst) {
      if (burst == kLargestBurst) next_probe_ = now;
      next_probe_ +=
          jittered(period_ * probe_flow(*flows_[turn_++ % flows_.size()],
                                        port_.clock() ? wake_delay_ : now - next_probe_));
    }
    return std::min({next_probe_ + slack, now + kSweep, send_extra_probes(now)});
  }

  // Returns how many probes' packets it sent. Waking a thread is most of a probe's cost at both
  // ends. With NIC timestamps a large probe can follow the small one at once, without affecting the
  // measurement.
  double probe_flow(Flow& flow, Clock::duration lateness) {
    const bool is_pair = flow.both_nics_stamp && flow.outstanding.next_size() == kMessageBytes;
    send_probe(flow, lateness);
    if (is_pair) send_probe(flow, lateness);
    const int probes = is_pair ? 2 : 1;
    flow.probes_to_train = std::max(flow.probes_to_train - probes, 0);
    if (flow.probes_to_train > 0 || !send_train(flow)) return probes;
    // Flows begin together. Were they to stay in step, most seconds would have no train at all.
    flow.probes_to_train = std::exchange(flow.has_sent_train, true)
                               ? kProbesPerTrain
                               : 1 + static_cast<int>(random_.next() % kProbesPerTrain);
    return probes + 2 * kTrainPackets / packets_per_probe();
  }

  // Returns false if it is too soon for one, or if none would come back.
  bool send_train(Flow& flow) {
    const Time now = Clock::now();
    const ProbeTask& task = flow.task;
    if (now < next_train_ || !flow.destination || !flow.outstanding.is_answered() ||
        task.src == task.dst)
      return false;
    next_train_ = now + kMinTrainGap;
    port_.send_train(*flow.destination,
                     {.type = ProbeMessage::Type::train,
                      .key = task.peer.key,
                      .flow = task.id,
                      .sequence = flow.outstanding.next_sequence(),
                      .reply_key = port_.endpoint().address.key},
                     task.large_size);
    return true;
  }

  // Random gaps keep the probes from synchronising with periodic traffic.
  Clock::duration jittered(std::chrono::duration<double> gap) {
    return std::chrono::duration_cast<Clock::duration>(gap * (0.5 + random_.fraction()));
  }

  // Sends the extra probes that are due, and returns when the next one is.
  Time send_extra_probes(Time now) {
    if (now - assigned_ > kMaxBoostTime) boosted_.clear();
    Time next = Time::max();
    for (const auto& flow : boosted_) {
      if (now >= flow->next_extra) {
        // Where trains are wanted, they take half of the packets.
        const bool is_train = flow->task.extra_trains &&
                              random_.next() % (kTrainPackets + 1) == 0 && send_train(*flow);
        if (!is_train) send_probe(*flow, now - flow->next_extra);
        const double packets = flow->task.extra_trains ? 2 : 1;
        flow->next_extra =
            now + jittered(std::chrono::duration<double>(packets / flow->task.extra_rate));
      }
      next = std::min(next, flow->next_extra);
    }
    return next;
  }

  void send_probe(Flow& flow, Clock::duration lateness) {
    const ProbeTask& task = flow.task;
    if (!flow.destination) {
      if (flow.next_hop_is_silent) flow.outstanding.posted(Clock::now(), lateness);
      return;
    }
    const Peer& self = port_.endpoint().address;
    const ProbeMessage probe{.key = task.peer.key,
                             .flow = task.id,
                             .sequence = flow.outstanding.next_sequence(),
                             .hops = flow.return_hops,
                             .reply_key = self.key,
                             .reply_qpn = self.qpn,
                             .reply_slot = task.return_slot,
                             .tclass = task.service.tclass,
                             .sl = task.service.sl};
    const Time posted = Clock::now();
    if (port_.send(*flow.destination, probe, flow.outstanding.next_size(),
                   uint64_t{task.id} << 32 | probe.sequence)) {
      flow.outstanding.posted(posted, lateness);
    }
    if (flow.watch_throttle.is_due(flow.hops, posted))
      traceroute_.watch(task.peer, task.port_slot, task.service, flow.hops);
  }

  void read_completions() {
    uint32_t arrivals = 0;
    while (const auto event = port_.poll()) {
      if (const auto* arrival = std::get_if<DatagramPort::Arrival>(&*event)) {
        on_arrival(*arrival);
        // So long a backlog may have overflowed the receive queue.
        if (++arrivals == DatagramPort::kReceiveDepth / 2) stalled_ = true;
      } else if (const auto* departure = std::get_if<DatagramPort::Departure>(&*event)) {
        on_departure(*departure);
      }
    }
  }

  void on_arrival(const DatagramPort::Arrival& arrival) {
    ProbeMessage message = arrival.message;
    const bool is_timed = port_.clock() || arrival.time < due_ + kMaxWakeDelay;
    if (message.type == ProbeMessage::Type::probe) {
      if (!responder_.answer(arrival, is_timed)) stalled_ = true;
    } else if (message.type == ProbeMessage::Type::train) {
      responder_.answer_train(arrival);
    } else if (message.type == ProbeMessage::Type::return_train) {
      const auto flow = find(message.flow);
      if (const auto back = flow ? flow->trains.add(arrival, port_.clock()) : std::nullopt)
        flow->outstanding.train_returned(std::chrono::nanoseconds(message.responder_ns), *back);
    } else if (const auto flow = find(message.flow)) {
      if (!is_timed) message.responder_ns = ProbeMessage::kUntimed;
      flow->outstanding.answered(message, arrival.time, arrival.ticks);
      flow->hops = message.hops;
      flow->both_nics_stamp = port_.clock() && message.type != ProbeMessage::Type::reply;
      flow->return_hops = arrival.hops;
    }
  }

  void on_departure(const DatagramPort::Departure& departure) {
    if ((departure.tag & Responder::kTagBit) != 0) {
      responder_.departed(departure);
    } else if (const auto flow = find(static_cast<uint32_t>(departure.tag >> 32))) {
      flow->outstanding.departed(static_cast<uint32_t>(departure.tag), departure.ticks);
    }
  }

  DatagramPort port_;
  TracerouteThread traceroute_;
  Responder responder_;
  Random random_;
  Time due_ = Clock::now();       // when the probing thread means to wake
  Clock::duration wake_delay_{};  // and how late it last did

  mutable std::mutex mutex_;  // guards the rest
  std::condition_variable_any flows_changed_;
  Flows flows_;  // in the order of their ids
  Flows boosted_;
  Flows retired_;
  Time assigned_;
  std::chrono::duration<double> period_{1};
  size_t turn_ = 0;
  Time next_probe_ = Clock::now();
  Time next_sweep_ = Clock::now();
  Time next_train_;
  Time last_awake_ = Clock::now();
  Time last_taken_ = Clock::now();
  bool finishing_ = false;
  bool stalled_ = false;
  std::string failure_;

  EventFd wakeup_;
  std::jthread resolver_;
  std::jthread thread_;
};

Prober::Prober(PortInfo port, PathTracer tracer)
    : impl_(std::make_unique<Impl>(std::move(port), std::move(tracer))) {}

Prober::~Prober() = default;

const Endpoint& Prober::endpoint() const {
  return impl_->port().endpoint();
}

const PortInfo& Prober::port() const {
  return impl_->port().info();
}

void Prober::assign(std::vector<ProbeTask> tasks, double packets_per_second) {
  impl_->assign(std::move(tasks), packets_per_second);
}

void Prober::retrace() {
  impl_->retrace();
}

std::vector<Observation> Prober::paths() const {
  return impl_->tracing().known();
}

std::string Prober::failure() const {
  return impl_->failure();
}

void Prober::finish() {
  impl_->finish();
}

bool Prober::finished() const {
  return impl_->finished();
}

Prober::Results Prober::take() {
  return impl_->take();
}

}  // namespace graylink::verbs
