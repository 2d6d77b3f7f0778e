#include "verbs/tracer/qp_facts.hpp"

namespace graylink::tracer {
namespace {

void add_counter_facts(const AuditPass& pass, const DeviceView& device, const Object& qp,
                       QpFacts& facts) {
  const auto counts = pass.memory.counts.find({device.index, qp.number});
  if (counts == pass.memory.counts.end()) return;
  facts.port_timed_out = counts->second.after.timeouts > counts->second.before.timeouts;
  facts.port_was_refused = counts->second.after.refusals > counts->second.before.refusals;
}

// False if `to`, a QP of `device`, is known to have another address than `from` sends to.
bool may_reach(const AuditPass& pass, const Object& from, const Object& to,
               const DeviceView* device) {
  if (device == nullptr || !device->ports.contains(to.port)) return true;
  if (from.has_gid != 0 && to.has_gid != 0) {
    const auto gid = pass.memory.gids.find({device->node, to.port, to.gid_index});
    return gid == pass.memory.gids.end() || gid->second == peer_name(from);
  }
  const PortView& port = device->ports.at(to.port);
  return port.lid == 0 || from.peer_lid >> port.lmc == port.lid >> port.lmc;
}

void add_peer_facts(const AuditPass& pass, uint32_t serial, const DeviceView* own_device,
                    const Object& qp, uint64_t at_ns, QpFacts& facts) {
  const auto own = pass.now.app_views.find(serial);
  if (own != pass.now.app_views.end()) facts.own = &own->second;
  // Every NIC gives out the same numbers, so a pair must also have each other's addresses.
  for (auto [it, end] = pass.ends.equal_range({qp.peer_qpn, qp.number}); it != end; ++it) {
    const auto& [peer_serial, app, peer] = it->second;
    if (peer_serial == serial && peer->handle == qp.handle) continue;
    const ContextMemory& context = pass.memory.contexts.at(peer_serial);
    const DeviceView* device = pass.device_of(context);
    if (!may_reach(pass, qp, *peer, device) || !may_reach(pass, *peer, qp, own_device)) continue;
    if (peer->ended_by != 0 && peer->changed_ns < at_ns) facts.peer_ended_by = peer->ended_by;
    if (peer->ended_by == 0 && context.ended_ns != 0 && context.ended_ns <= at_ns)
      facts.peer_ended_by = peer->pid;
    facts.peer_failed = device != nullptr && device->qps.contains(peer->number) &&
                        has_failed(device->qps.at(peer->number).state);
    facts.peers = app;
    facts.peer = *peer;
    for (const Notice& notice : pass.memory.failed_qps) {
      if (notice.key.context == peer_serial && notice.key.handle == peer->handle &&
          notice.app_object.number == peer->number)
        facts.peers_notice = notice;
    }
  }
}

}  // namespace

void add_port_facts(const AuditPass& pass, const DeviceView& device, const Object& qp,
                    QpFacts& facts) {
  const auto port = device.ports.find(qp.port);
  if (port == device.ports.end()) return;
  facts.port_is_down = !port->second.is_active;
  const auto gid = port->second.gids.find(qp.gid_index);
  if (qp.has_gid != 0 && gid != port->second.gids.end() && gid->second.empty()) {
    facts.empty_gid = qp.gid_index;
    const auto was = pass.memory.gids.find({device.node, qp.port, qp.gid_index});
    if (was != pass.memory.gids.end()) facts.gid_was = was->second;
  }
}

QpFacts facts_of_failure(const AuditPass& pass, uint32_t serial, const Object& qp,
                         const std::string& name, const Notice* notice) {
  QpFacts facts;
  if (notice != nullptr) facts.notice = *notice;
  const uint64_t at_ns = notice != nullptr ? notice->at_ns : pass.now.at_ns;
  facts.qp = qp;
  facts.failed_by_ns = at_ns;
  facts.failed_after_ns = notice != nullptr ? at_ns : 0;
  const DeviceView* device = find_device(pass.now.kernel, &DeviceView::name, name);
  if (device != nullptr) {
    add_port_facts(pass, *device, qp, facts);
    if (notice == nullptr) add_counter_facts(pass, *device, qp, facts);
  }
  const uint64_t since_ns = std::max(qp.changed_ns, at_ns - std::min(at_ns, kMemory));
  facts.port_is_down |= pass.recall_event(name, since_ns, IBV_EVENT_PORT_ERR, qp.port) != nullptr;
  facts.device_failed = pass.recall_event(name, since_ns, IBV_EVENT_DEVICE_FATAL) != nullptr;
  if (qp.has_gid != 0 && pass.recall_gid(name, qp) != nullptr) facts.empty_gid = qp.gid_index;
  facts.cq_overran = serial != 0 && pass.recall(name, since_ns, [&](const Notice& it) {
    return it.hook == kCqEventHook && it.key.context == serial &&
           (it.key.handle == qp.send_cq || it.key.handle == qp.recv_cq);
  }) != nullptr;
  add_peer_facts(pass, serial, device, qp, at_ns, facts);
  return facts;
}

}  // namespace graylink::tracer
