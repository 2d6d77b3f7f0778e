#include "verbs/prober.hpp"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "base/log.hpp"
#include "base/poll.hpp"
#include "core/random.hpp"
#include "verbs/probe_ledger.hpp"
#include "verbs/responder.hpp"

namespace graylink::verbs {
namespace {

using namespace std::chrono_literals;

constexpr auto kSweep = 100ms;  // between looks for probes that have timed out
// A host that is late by less than this still answers before anyone gives up on it.
constexpr auto kStall = ProbeLedger::kLongestWait * 3 / 4;
constexpr size_t kLargestBurst = 32;  // of probes, to catch up after waking late
constexpr auto kResolveAgain = 3s;

// Whether the next hop did not answer, which is loss, or the host has no way to send, which is not.
bool is_silence(const OsError& error) {
  return error.code() == ETIMEDOUT || error.code() == EHOSTUNREACH;
}

double unix_seconds() {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  return static_cast<double>(now / 1ms) / 1000;
}

}  // namespace

class Prober::Impl {
 public:
  Impl(PortInfo info, PathTracer tracer)
      : port_(std::move(info)),
        tracing_(port_, std::move(tracer)),
        responder_(port_, tracing_),
        random_(port_.endpoint().address.key),
        resolver_([this](const std::stop_token& stop) { resolve_flows(stop); }),
        thread_([this](const std::stop_token& stop) { run(stop); }) {}

  const DatagramPort& port() const { return port_; }

  void add(std::vector<ProbeTask> tasks, double packets_per_second) {
    const std::scoped_lock lock(mutex_);
    const double packets_per_probe = port_.clock() ? 3 : 2;
    period_ = std::chrono::duration<double>(packets_per_probe / packets_per_second);
    for (ProbeTask& task : tasks) {
      task.lane %= static_cast<uint16_t>(port_.endpoint().lanes.size());
      ProbeLedger ledger(blank_observation(task), task.large_size, port_.clock());
      flows_.push_back({std::move(task), std::move(ledger)});
    }
    flows_added_.notify_one();
  }

  void finish() {
    const std::scoped_lock lock(mutex_);
    finishing_ = true;
  }

  bool finished() const {
    const std::scoped_lock lock(mutex_);
    const auto idle = [](const Flow& flow) { return flow.ledger.idle(); };
    return finishing_ && (failed_ || std::ranges::all_of(flows_, idle));
  }

  Results take() {
    Results results;
    tracing_.take(results.observations);
    const std::scoped_lock lock(mutex_);
    for (Flow& flow : flows_) flow.ledger.take(results.observations);
    const Time now = Clock::now();
    const double interval =
        static_cast<double>((now - std::exchange(last_taken_, now)) / 1ms) / 1000;
    for (Observation& observation : results.observations) {
      observation.t = unix_seconds();
      if (observation.has_counts()) observation.interval_s = interval;
    }
    results.disturbed =
        std::exchange(disturbed_, false) || failed_ || now - last_awake_ > kSweep + kStall;
    return results;
  }

 private:
  struct Flow {
    ProbeTask task;
    ProbeLedger ledger;
    std::optional<DatagramPort::Destination> destination;
    bool next_hop_is_silent = false;
    uint8_t hops = ProbeMessage::kUnknownHops;
    uint8_t return_hops = ProbeMessage::kUnknownHops;
    TraceReminder reminder;
  };

  Observation blank_observation(const ProbeTask& task) const {
    Observation flow{.src = task.src, .dst = task.dst, .return_sport = task.return_sport};
    if (const uint16_t sport = port_.endpoint().lanes[task.lane]; sport != 0) {
      flow.sport = sport;
    } else {
      flow.flow_label =
          port_.info().steering == Steering::none ? task.lane : port_.flow_label(task.lane);
    }
    if (port_.info().network != Network::infiniband) flow.tclass = task.service.tclass;
    return flow;
  }

  // Address handles are made here because making one can block on the neighbour table.
  void resolve_flows(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    bool warned = false;
    while (!stop.stop_requested()) {
      std::map<Peer, bool> unresolved;  // and whether by silence
      size_t next = 0;
      for (; next < flows_.size() && !stop.stop_requested(); ++next) {
        Flow& flow = flows_[next];  // a deque keeps its elements in place
        if (flow.destination) continue;
        if (!unresolved.contains(flow.task.peer)) {
          lock.unlock();
          try {
            auto destination = port_.resolve(flow.task.peer, flow.task.lane, flow.task.service);
            lock.lock();
            flow.destination = std::move(destination);
            continue;
          } catch (const OsError& error) {
            if (!std::exchange(warned, true)) log::warn("{}", error.what());
            unresolved[flow.task.peer] = is_silence(error);
            lock.lock();
          }
        }
        flow.next_hop_is_silent = unresolved[flow.task.peer];
      }
      flows_added_.wait_for(lock, stop, kResolveAgain, [&] { return flows_.size() > next; });
    }
  }

  void run(const std::stop_token& stop) {
    const std::stop_callback wake(stop, [this] { doorbell_.ring(); });
    try {
      std::array<pollfd, 2> fds{doorbell_.watch(), {.fd = port_.fd(), .events = POLLIN}};
      port_.rearm();
      while (!stop.stop_requested()) {
        poll_until(fds, work(fds[1].revents != 0));
      }
    } catch (const std::exception& error) {
      log::warn("{} no longer probes: {}", port_.info().name, error.what());
      const std::scoped_lock lock(mutex_);
      failed_ = true;
    }
  }

  // Does what is due, and returns when there will be more.
  Time work(bool notified) {
    const std::scoped_lock lock(mutex_);
    // What woke us is read first, since without NIC stamps every step before that counts as delay.
    read_completions();
    if (notified) {
      port_.rearm();
      read_completions();
    }
    const Time now = Clock::now();
    if (now - std::exchange(last_awake_, now) > kSweep + kStall) disturbed_ = true;
    if (now >= next_sweep_) {
      for (Flow& flow : flows_) flow.ledger.settle(now, finishing_);
      responder_.forget_idle_flows(now);
      next_sweep_ = now + kSweep;
    }
    if (finishing_ || flows_.empty()) return next_probe_ = next_sweep_;
    for (size_t burst = 0; now >= next_probe_; ++burst) {
      if (burst == kLargestBurst) next_probe_ = now;
      send_probe(turn_++ % flows_.size(), now - next_probe_);
      // Irregular gaps keep the probes from falling into step with anything periodic.
      next_probe_ +=
          std::chrono::duration_cast<Clock::duration>(period_ * (0.5 + random_.fraction()));
    }
    return std::min(next_probe_, next_sweep_);
  }

  void send_probe(size_t index, Clock::duration lateness) {
    Flow& flow = flows_[index];
    const ProbeTask& task = flow.task;
    if (!flow.destination) {
      if (flow.next_hop_is_silent) flow.ledger.posted(Clock::now(), lateness);
      return;
    }
    const Peer& self = port_.endpoint().address;
    const ProbeMessage probe{.key = task.peer.key,
                             .flow = static_cast<uint32_t>(index),
                             .sequence = flow.ledger.next_sequence(),
                             .hops = flow.return_hops,
                             .reply_key = self.key,
                             .reply_qpn = self.qpn,
                             .reply_lane = task.return_lane,
                             .tclass = task.service.tclass,
                             .sl = task.service.sl};
    const Time posted = Clock::now();
    if (port_.send(*flow.destination, probe, flow.ledger.next_size(),
                   index << 32 | probe.sequence)) {
      flow.ledger.posted(posted, lateness);
    }
    if (flow.reminder.is_due(flow.hops, posted))
      tracing_.watch(task.peer, task.lane, task.service, flow.hops);
  }

  void read_completions() {
    uint32_t arrivals = 0;
    while (const auto event = port_.poll()) {
      if (const auto* arrival = std::get_if<DatagramPort::Arrival>(&*event)) {
        on_arrival(*arrival);
        // So long a backlog may have overflowed the receive queue.
        if (++arrivals == DatagramPort::kReceiveDepth / 2) disturbed_ = true;
      } else if (const auto* departure = std::get_if<DatagramPort::Departure>(&*event)) {
        on_departure(*departure);
      }
    }
  }

  void on_arrival(const DatagramPort::Arrival& arrival) {
    const ProbeMessage& message = arrival.message;
    if (message.type == ProbeMessage::Type::probe) {
      if (!responder_.answer(arrival)) disturbed_ = true;
    } else if (message.flow < flows_.size()) {
      Flow& flow = flows_[message.flow];
      flow.ledger.answered(message, arrival.time, arrival.ticks);
      flow.hops = message.hops;
      flow.return_hops = arrival.hops;
    }
  }

  void on_departure(const DatagramPort::Departure& departure) {
    if ((departure.tag & Responder::kTagBit) != 0) {
      responder_.departed(departure);
    } else {
      flows_.at(departure.tag >> 32)
          .ledger.departed(static_cast<uint32_t>(departure.tag), departure.ticks);
    }
  }

  DatagramPort port_;
  TracingThread tracing_;
  Responder responder_;
  Random random_;

  mutable std::mutex mutex_;  // guards the rest
  std::condition_variable_any flows_added_;
  std::deque<Flow> flows_;
  std::chrono::duration<double> period_{1};
  size_t turn_ = 0;
  Time next_probe_ = Clock::now();
  Time next_sweep_ = Clock::now();
  Time last_awake_ = Clock::now();
  Time last_taken_ = Clock::now();
  bool finishing_ = false;
  bool disturbed_ = false;
  bool failed_ = false;

  Doorbell doorbell_;
  std::jthread resolver_;
  std::jthread thread_;
};

Prober::Prober(PortInfo port, PathTracer tracer)
    : impl_(std::make_unique<Impl>(std::move(port), std::move(tracer))) {}

Prober::~Prober() = default;

const Endpoint& Prober::endpoint() const {
  return impl_->port().endpoint();
}

void Prober::add(std::vector<ProbeTask> tasks, double packets_per_second) {
  impl_->add(std::move(tasks), packets_per_second);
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
