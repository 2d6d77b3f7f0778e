#include "verbs/responder.hpp"

#include <algorithm>

#include "base/log.hpp"

namespace graylink::verbs {
namespace {

constexpr std::chrono::seconds kIdle{60};
constexpr size_t kMaxUnstamped = 1024;
// A flow's first probes arrive while a host is still starting up, which software timestamps would
// count as delay.
constexpr uint8_t kWarmUpProbes = 2;

uint32_t saturated(std::chrono::nanoseconds time) {
  return static_cast<uint32_t>(std::clamp<int64_t>(time.count(), 0, UINT32_MAX));
}

}  // namespace

bool Responder::answer(const DatagramPort::Arrival& probe, bool is_timed) {
  const ProbeMessage& asked = probe.message;
  const FlowId id{asked.reply_key, asked.flow};
  const ServiceClass service{asked.tclass, asked.sl};
  auto known = flows_.find(id);
  if (known == flows_.end()) {
    if (flows_.size() == kMaxFlows) return false;
    // The address is the packet's own, so a probe cannot direct replies at a third host.
    const Peer prober{probe.from.ip, probe.from.lid, asked.reply_qpn, asked.reply_key};
    try {
      known = flows_.emplace(id, Flow{port_.resolve(prober, asked.reply_slot, service)}).first;
    } catch (const OsError& error) {
      log::debug("{}", error.what());
      return false;
    }
  }
  Flow& flow = known->second;
  flow.last_probe = probe.time;
  if (!flow.sack.add(asked.sequence)) return true;  // the fabric copied it

  const bool stamped = port_.clock().has_value();
  if (!stamped && flow.warm_up_probes < kWarmUpProbes) {
    ++flow.warm_up_probes;
    is_timed = false;
  }
  const ProbeMessage reply{
      .type = stamped ? ProbeMessage::Type::stamped_reply : ProbeMessage::Type::reply,
      .key = asked.reply_key,
      .flow = asked.flow,
      .sequence = asked.sequence,
      .hops = probe.hops,
      .sack = flow.sack,
      .responder_ns = is_timed ? saturated(Clock::now() - probe.time) : ProbeMessage::kUntimed};
  // As large as the probe, so that the way back is tested with both sizes too.
  if (port_.send(flow.destination, reply, probe.size, next_tag_) && stamped) {
    if (unstamped_.size() == kMaxUnstamped) unstamped_.pop_front();
    unstamped_.push_back({next_tag_++, id, reply, probe.ticks});
  }
  if (flow.watch_throttle.is_due(asked.hops, probe.time)) {
    traceroute_.watch(flow.destination.peer, flow.destination.port_slot, service, asked.hops);
  }
  return true;
}

void Responder::answer_train(const DatagramPort::Arrival& packet) {
  const ProbeMessage& asked = packet.message;
  const auto known = flows_.find({asked.reply_key, asked.flow});
  if (known == flows_.end()) return;
  Flow& flow = known->second;
  const auto spacing = flow.trains.add(packet, port_.clock());
  if (!spacing) return;
  port_.send_train(flow.destination,
                   {.type = ProbeMessage::Type::return_train,
                    .key = asked.reply_key,
                    .flow = asked.flow,
                    .sequence = asked.sequence,
                    .responder_ns = saturated(*spacing)},
                   packet.size);
}

void Responder::departed(const DatagramPort::Departure& departure) {
  const auto sent = std::ranges::find(unstamped_, departure.tag, &Unstamped::tag);
  const std::optional<NicClock>& clock = port_.clock();
  if (sent == unstamped_.end() || !clock) return;
  ProbeMessage follow_up = sent->reply;
  follow_up.type = ProbeMessage::Type::follow_up;
  follow_up.responder_ns = saturated(clock->between(sent->arrived, departure.ticks));
  if (const auto flow = flows_.find(sent->flow); flow != flows_.end()) {
    port_.send(flow->second.destination, follow_up, kMessageBytes, kTagBit);
  }
  unstamped_.erase(sent);
}

void Responder::forget_idle_flows(Time now) {
  std::erase_if(flows_, [&](const auto& entry) { return now - entry.second.last_probe > kIdle; });
}

}  // namespace graylink::verbs
