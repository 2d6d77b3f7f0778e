#include "verbs/tracer/qp_facts.hpp"

namespace graylink::tracer {
namespace {

// Two dumps have shown the failure, so the counters are compared with the one before those.
void add_counter_facts(const Sweep& sweep, const DeviceView& device, const Object& qp,
                       QpFacts& facts) {
  const DeviceView* before = find_device(sweep.memory.earlier, &DeviceView::index, device.index);
  if (before == nullptr || !before->ports.contains(qp.port) || !device.ports.contains(qp.port))
    return;
  facts.port_timed_out = device.ports.at(qp.port).timeouts > before->ports.at(qp.port).timeouts;
  facts.port_was_refused = device.ports.at(qp.port).refusals > before->ports.at(qp.port).refusals;
}

void add_deregistered(const Sweep& sweep, const Believed& believed, uint32_t rkey, QpFacts& facts) {
  for (const Object& it : believed.objects | std::views::values) {
    if (it.type != kMr || it.ended_by == 0 || it.changed_ns + kMemory < sweep.now.at_ns) continue;
    const bool is_better = !facts.deregistered || it.changed_ns > facts.deregistered->changed_ns;
    if (rkey != 0 ? it.rkey == rkey : is_better) facts.deregistered = it;
  }
}

void add_peer_facts(const Sweep& sweep, uint32_t serial, const Object& qp, uint64_t at_ns,
                    QpFacts& facts) {
  const auto own = sweep.now.beliefs.find(serial);
  const uint32_t rkey = facts.notice && facts.notice->status == 0 ? facts.notice->rkey : 0;
  if (own != sweep.now.beliefs.end()) add_deregistered(sweep, own->second, rkey, facts);
  // Two QPs that name each other are taken for a pair.
  for (auto [it, end] = sweep.ends.equal_range({qp.peer_qpn, qp.number}); it != end; ++it) {
    const auto& [peer_serial, believed, peer] = it->second;
    if (peer_serial == serial && peer->handle == qp.handle) continue;
    const ContextMemory& context = sweep.memory.contexts.at(peer_serial);
    if (peer->ended_by != 0 && peer->changed_ns < at_ns) facts.peer_ended_by = peer->ended_by;
    if (peer->ended_by == 0 && context.ended_ns != 0 && context.ended_ns <= at_ns)
      facts.peer_ended_by = peer->pid;
    const DeviceView* device = sweep.device_of(context);
    facts.peer_failed = device != nullptr && device->qps.contains(peer->number) &&
                        has_failed(device->qps.at(peer->number).state);
    if (rkey == 0) add_deregistered(sweep, *believed, 0, facts);
  }
}

}  // namespace

void add_port_facts(const Sweep& sweep, const DeviceView& device, const Object& qp,
                    QpFacts& facts) {
  const auto port = device.ports.find(qp.port);
  if (port == device.ports.end()) return;
  facts.port_is_down = !port->second.is_active;
  const auto gid = port->second.gids.find(qp.gid_index);
  if (qp.has_gid != 0 && gid != port->second.gids.end() && gid->second.empty()) {
    facts.empty_gid = qp.gid_index;
    const auto was = sweep.memory.gids.find({device.node, qp.port, qp.gid_index});
    if (was != sweep.memory.gids.end()) facts.gid_was = was->second;
  }
}

QpFacts facts_of_failure(const Sweep& sweep, uint32_t serial, const Object& qp,
                         const std::string& name, const Notice* notice) {
  QpFacts facts;
  if (notice != nullptr) facts.notice = *notice;
  const uint64_t at_ns = notice != nullptr ? notice->at_ns : sweep.now.at_ns;
  if (const DeviceView* device = find_device(sweep.now.kernel, &DeviceView::name, name)) {
    add_port_facts(sweep, *device, qp, facts);
    if (notice == nullptr) add_counter_facts(sweep, *device, qp, facts);
  }
  const uint64_t since_ns = std::max(qp.changed_ns, at_ns - std::min(at_ns, kMemory));
  facts.port_is_down |= sweep.recall_event(name, since_ns, IBV_EVENT_PORT_ERR, qp.port) != nullptr;
  facts.device_failed = sweep.recall_event(name, since_ns, IBV_EVENT_DEVICE_FATAL) != nullptr;
  if (qp.has_gid != 0 && sweep.recall_gid(name, qp) != nullptr) facts.empty_gid = qp.gid_index;
  facts.cq_overran = serial != 0 && sweep.recall(name, since_ns, [&](const Notice& it) {
    return it.hook == kCqEventHook && it.key.context == serial &&
           (it.key.handle == qp.send_cq || it.key.handle == qp.recv_cq);
  }) != nullptr;
  add_peer_facts(sweep, serial, qp, at_ns, facts);
  return facts;
}

}  // namespace graylink::tracer
