// Writes the agents' and the hub's messages as agent.proto has them.
#include "service/protocol/agent.pb.h"
#include "service/protocol/codec.hpp"
#include "service/protocol/load.hpp"
#include "service/protocol/protocol.hpp"

namespace graylink::service {
namespace {

void put(const verbs::Peer& peer, pb::Peer& out) {
  out.set_ip(peer.ip);
  out.set_lid(peer.lid);
  out.set_qpn(peer.qpn);
  out.set_key(peer.key);
}

void put(const verbs::Endpoint& nic, pb::Endpoint& out) {
  out.set_device(nic.device);
  out.set_guid(nic.guid);
  out.set_network(static_cast<pb::Endpoint::Network>(nic.network));
  put(nic.address, *out.mutable_address());
  out.set_mtu(nic.mtu);
  out.mutable_sports()->Add(nic.port_slots.begin(), nic.port_slots.end());
}

void put(const NicIdentity& nic, pb::NicIdentity& out) {
  out.set_host(nic.host);
  out.set_device(nic.device);
  out.set_ip(nic.ip);
  out.set_guid(nic.guid);
}

void put(const Introduction& it, pb::Introduction& out) {
  out.set_release(it.release);
  for (const verbs::Endpoint& nic : it.nics) put(nic, *out.add_nics());
  for (const NicIdentity& nic : it.counted) put(nic, *out.add_counted());
  out.set_neighbours(it.neighbours);
  for (const std::string& problem : it.problems) out.add_problems(problem);
  if (!it.job_class) return;
  pb::ClassHint& hint = *out.mutable_job_class();
  hint.set_tclass(it.job_class->service.tclass);
  hint.set_sl(it.job_class->service.sl);
  hint.set_source(it.job_class->source);
  hint.set_is_of_qps(it.job_class->is_of_qps);
}

void put(const TaskTally& it, pb::TaskTally& out) {
  const Tally& tally = it.tally;
  out.set_task(it.task);
  out.set_large(it.large);
  out.set_sent(static_cast<uint32_t>(tally.sent));
  out.set_lost(tally.lost);
  out.set_lost_forward(tally.lost_forward);
  out.set_lost_return(tally.lost_return);
  out.set_lost_in_outages(tally.lost_in_outages);
  out.set_timed(tally.timed);
  out.set_low_us(tally.low_us);
  out.set_spread_us(tally.spread_us);
  out.set_late(tally.late);
  out.set_late_us(tally.late_us);
  out.set_responder_us(tally.responder_us);
  out.set_prober_us(tally.prober_us);
  out.set_train_us(tally.train_us[0]);
  out.set_return_train_us(tally.train_us[1]);
  out.set_trains(tally.trains);
  out.set_direction_unknown(!tally.knows_direction);
  out.set_software_clock(tally.software_clock);
}

void put(const Path& path, pb::Path& out) {
  for (const Hop& hop : path) {
    pb::Hop& item = *out.add_hops();
    item.set_name(hop.name);
    item.set_port(hop.port);
  }
}

void put(const Observation& o, pb::Observation& out) {
  out.set_kind(static_cast<pb::Observation::Kind>(o.kind));
  if (o.t) out.set_t(*o.t);
  if (o.interval_s) out.set_interval_s(*o.interval_s);
  out.set_src(o.src);
  out.set_dst(o.dst);
  if (o.sport) out.set_sport(*o.sport);
  if (o.return_sport) out.set_return_sport(*o.return_sport);
  if (o.flow_label) out.set_flow_label(*o.flow_label);
  if (o.size) out.set_size(*o.size);
  if (o.tclass) out.set_tclass(*o.tclass);
  out.set_sent(o.sent);
  out.set_lost(o.lost);
  if (o.lost_forward) out.set_lost_forward(*o.lost_forward);
  if (o.lost_return) out.set_lost_return(*o.lost_return);
  out.set_lost_in_runs(o.lost_in_runs);
  out.mutable_rtt_us()->Add(o.rtt_us.begin(), o.rtt_us.end());
  out.mutable_responder_us()->Add(o.responder_us.begin(), o.responder_us.end());
  out.mutable_prober_us()->Add(o.prober_us.begin(), o.prober_us.end());
  out.mutable_train_us()->Add(o.train_us.begin(), o.train_us.end());
  out.mutable_return_train_us()->Add(o.return_train_us.begin(), o.return_train_us.end());
  out.set_clock(static_cast<pb::Observation::Clock>(o.clock));
  if (o.path) put(*o.path, *out.mutable_path());
  if (o.return_path) put(*o.return_path, *out.mutable_return_path());
}

void put(const PcieLink& link, pb::PcieLink& out) {
  out.set_gts(link.gts);
  out.set_width(link.width);
}

void put(const Light& light, pb::Light& out) {
  out.set_dbm(light.dbm);
  if (light.low_dbm) out.set_low_dbm(*light.low_dbm);
  if (light.high_dbm) out.set_high_dbm(*light.high_dbm);
}

void put(const Transceiver& module, pb::Transceiver& out) {
  out.set_name(module.name);
  out.set_serial(module.serial);
  if (module.celsius) out.set_celsius(*module.celsius);
  if (module.max_celsius) out.set_max_celsius(*module.max_celsius);
  out.mutable_rx_dbm()->Add(module.rx_dbm.begin(), module.rx_dbm.end());
  out.mutable_tx_dbm()->Add(module.tx_dbm.begin(), module.tx_dbm.end());
  out.mutable_bias_ma()->Add(module.bias_ma.begin(), module.bias_ma.end());
}

void put(const PortRecord& port, pb::PortRecord& out) {
  if (port.t) out.set_t(*port.t);
  if (port.interval_s) out.set_interval_s(*port.interval_s);
  out.set_node(port.node);
  out.set_model(port.model);
  for (const auto& [kind, value] : port.counts) {
    pb::PortRecord::Count& count = *out.add_counts();
    count.set_kind(static_cast<uint32_t>(kind));
    count.set_value(value);
  }
  for (const auto& [name, value] : port.others) {
    pb::PortRecord::Other& other = *out.add_others();
    other.set_name(name);
    other.set_value(value);
  }
  if (port.up) out.set_up(*port.up);
  if (port.rate_gbps) out.set_rate_gbps(*port.rate_gbps);
  if (port.pcie) put(*port.pcie, *out.mutable_pcie());
  if (port.max_pcie) put(*port.max_pcie, *out.mutable_max_pcie());
  if (port.rx_light) put(*port.rx_light, *out.mutable_rx_light());
  if (port.tx_light) put(*port.tx_light, *out.mutable_tx_light());
  if (port.module) put(*port.module, *out.mutable_module());
}

void put(const AgentReport& report, pb::AgentReport& out) {
  out.set_rank(report.rank);
  out.set_ranks(report.ranks);
  out.set_host(report.host);
  out.set_scope(report.scope);
  out.set_instance(report.instance);
  out.set_sequence(report.sequence);
  out.set_tasks_version(report.tasks_version);
  if (report.introduction) put(*report.introduction, *out.mutable_introduction());
  out.set_interval_s(report.interval_s);
  for (const TaskTally& tally : report.tallies) put(tally, *out.add_tallies());
  for (const Observation& o : report.samples) put(o, *out.add_samples());
  for (const Observation& o : report.observations) put(o, *out.add_observations());
  for (const PortRecord& port : report.ports) put(port, *out.add_ports());
  out.set_stalled(report.stalled);
  out.set_finished(report.finished);
  out.set_cpu_ratio(report.footprint.cpu_ratio);
  out.set_resident_bytes(report.footprint.resident_bytes);
  out.set_spooled_bytes(report.footprint.spooled_bytes);
  out.set_records(report.records);
  out.set_load(report.load);
}

void put(const Assignment& it, pb::Assignment& out) {
  const verbs::ProbeTask& task = it.task;
  out.set_prober(it.prober);
  out.set_id(task.id);
  out.set_src(task.src);
  out.set_dst(task.dst);
  put(task.peer, *out.mutable_peer());
  out.set_tclass(task.service.tclass);
  out.set_sl(task.service.sl);
  out.set_slot(task.port_slot);
  out.set_return_slot(task.return_slot);
  if (task.return_sport) out.set_return_sport(*task.return_sport);
  out.set_large_size(task.large_size);
  out.set_extra_rate(task.extra_rate);
  out.set_extra_trains(task.extra_trains);
  out.set_trace_gap_s(task.trace_gap_s);
}

void put(const HubOrders& orders, pb::HubOrders& out) {
  out.set_phase(static_cast<pb::HubOrders::Phase>(orders.phase));
  out.set_report_after_ms(orders.report_after_ms);
  out.set_introduce(orders.introduce);
  out.set_tasks_version(orders.tasks_version);
  if (orders.assignments) {
    out.set_reassigns(true);
    for (const Assignment& it : *orders.assignments) put(it, *out.add_assignments());
  }
  out.set_packets_per_second(orders.packets_per_second);
  out.set_trace_round(orders.trace_round);
  out.set_exit_status(orders.exit_status);
  out.set_load(orders.load);
}

void put(const verbs::LoadConnection::Offer& offer, pb::LoadOffer& out) {
  out.set_qpn(offer.qpn);
  out.set_rkey(offer.rkey);
  out.set_address(offer.address);
}

void put(const LoadOrder& order, pb::LoadOrder& out) {
  out.set_number(order.number);
  out.set_step(static_cast<pb::LoadOrder::Step>(order.step));
  for (const LoadOrder::End& end : order.ends) {
    pb::LoadOrder::End& item = *out.add_ends();
    item.set_prober(end.prober);
    item.set_writes(end.writes);
    item.set_peer_ip(end.way.peer.ip);
    item.set_peer_lid(end.way.peer.lid);
    item.set_tclass(end.way.service.tclass);
    item.set_sl(end.way.service.sl);
    item.set_mtu(end.way.mtu);
    item.set_sport(end.way.sport);
    put(end.remote, *item.mutable_remote());
  }
}

void put(const LoadAnswer& answer, pb::LoadAnswer& out) {
  out.set_number(answer.number);
  for (const LoadAnswer::End& end : answer.ends) {
    pb::LoadAnswer::End& item = *out.add_ends();
    item.set_prober(end.prober);
    put(end.offer, *item.mutable_offer());
    item.set_gbps(end.gbps);
    item.set_problem(end.problem);
  }
}

template <class Message>
std::string encode_as(const auto& value) {
  const codec::Owned<Message> message;
  put(value, *message);
  return codec::serialize(kProtocolVersion, *message);
}

}  // namespace

std::string encode(const Introduction& introduction) {
  return encode_as<pb::Introduction>(introduction);
}

std::string encode(const AgentReport& report) {
  return encode_as<pb::AgentReport>(report);
}

std::string encode(const HubOrders& orders) {
  return encode_as<pb::HubOrders>(orders);
}

std::string encode(const LoadOrder& order) {
  return encode_as<pb::LoadOrder>(order);
}

std::string encode(const LoadAnswer& answer) {
  return encode_as<pb::LoadAnswer>(answer);
}

}  // namespace graylink::service
