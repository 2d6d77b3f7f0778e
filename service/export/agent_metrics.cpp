#include <algorithm>
#include <array>

#include "service/export/families.hpp"
#include "service/export/tracer_metrics.hpp"

namespace graylink::service {
namespace {

using counters::PortTotals;

struct CountMetric {
  Count count;
  std::string_view name;  // between port_ and _total
  std::string_view help;
  double scale = 1;  // to base units
};

constexpr std::array<CountMetric, kCountKinds> kCountMetrics{{
    {Count::tx_packets, "tx_packets", "Packets sent."},
    {Count::rx_packets, "rx_packets", "Packets received."},
    {Count::tx_bytes, "tx_bytes", "Bytes sent."},
    {Count::rx_bytes, "rx_bytes", "Bytes received."},
    {Count::gaps_seen, "gaps_seen", "Sequence gaps seen as a responder."},
    {Count::naks_received, "naks_received", "Sequence NAKs received as a requester."},
    {Count::timeouts, "timeouts", "Acknowledgements that did not come in time."},
    {Count::duplicates, "duplicates", "Requests received twice."},
    {Count::retries_exceeded, "retries_exceeded", "Requests given up after every retry."},
    {Count::rnr, "rnr", "Receiver-not-ready NAKs."},
    {Count::failed_completions, "failed_completions", "Completions with an error."},
    {Count::icrc_errors, "icrc_errors", "Packets with a bad invariant CRC."},
    {Count::ecn_marks, "ecn_marks", "Packets received with a congestion mark."},
    {Count::cnp_sent, "cnp_sent", "Congestion notifications sent."},
    {Count::cnp_received, "cnp_received", "Congestion notifications received."},
    {Count::crc_errors, "crc_errors", "Frames received with a bad CRC."},
    {Count::symbol_errors, "symbol_errors", "Symbol errors."},
    {Count::rx_errors, "rx_errors", "Damaged frames of no stated kind."},
    {Count::remote_errors, "remote_errors", "Frames that an earlier hop marked as bad."},
    {Count::fec_corrected_bits, "fec_corrections", "Bits that FEC corrected."},
    {Count::fec_corrected_blocks, "fec_corrected_blocks", "Blocks that FEC corrected."},
    {Count::fec_uncorrected, "fec_uncorrected_blocks", "Blocks that FEC could not correct."},
    {Count::rx_bits, "rx_physical_bytes", "Bytes received by the physical layer.", 1.0 / 8},
    {Count::link_downs, "link_downs", "Times that the link went down."},
    {Count::link_recoveries, "link_recoveries", "Times that the link retrained."},
    {Count::pauses_sent, "pauses_sent", "Pause frames sent."},
    {Count::pauses_received, "pauses_received", "Pause frames received."},
    {Count::pause_sent_us, "pause_sent_seconds", "Time for which it paused its peer.", 1e-6},
    {Count::pause_received_us, "pause_received_seconds", "Time for which it was paused.", 1e-6},
    {Count::pause_storms, "pause_storms", "Times that the pause watchdog fired."},
    {Count::rx_discards, "rx_discards", "Packets discarded on receipt."},
    {Count::tx_discards, "tx_discards", "Packets discarded before sending."},
    {Count::tx_wait, "tx_wait", "Ticks with data to send and no credit."},
    {Count::pcie_stalls, "pcie_stalls", "Stalls of the PCIe link."},
    {Count::driver_errors, "driver_errors", "Failed calls and mismatched states in the driver."},
    {Count::rx_frames, "rx_frames", "Frames received, of every protocol."},
}};
static_assert(!kCountMetrics.back().name.empty(), "every Count needs a metric");

// The labels of node_exporter's InfiniBand series, so that the two join.
Labels port_labels(const std::string& device, uint32_t port) {
  return labels({{"device", device}, {"port", std::to_string(port)}});
}

Labels port_labels(const PortTotals& port, Labels more = {}) {
  Labels all = port_labels(port.id.device, port.id.number);
  std::ranges::move(more, std::back_inserter(all));
  return all;
}

void add_probes(Families& out, const std::vector<ProbeTotals>& probes) {
  Family sent(out, "probes_total", "Probes whose outcome is known.");
  Family lost(out, "probes_lost_total", "Probes that got no reply.");
  Family flows(out, "probe_flows", "Flows that the port probes.");
  Family rtt(out, "probe_rtt_seconds", "The median of recent round trips.");
  for (const ProbeTotals& each : probes) {
    const Labels own = port_labels(each.device, each.port);
    sent.add(own, each.sent);
    lost.add(own, each.lost);
    flows.add(own, each.flows);
    rtt.add(own, seconds_of(each.median_rtt_us));
  }
}

void add_drops(Families& out, const std::vector<KernelDrops>& drops) {
  // Two modules may each have a function of one name.
  std::map<Labels, uint64_t> sums;
  for (const KernelDrops& each : drops) {
    sums[labels({{"function", each.function}, {"reason", each.reason}})] += each.packets;
  }
  Family family(out, "kernel_dropped_packets_total", "RoCE packets that the kernel dropped.");
  for (const auto& [own, packets] : sums) family.add(own, packets);
}

void add_port_states(Families& out, const std::vector<PortTotals>& ports) {
  Family up(out, "port_up", "1 if the port is active.");
  Family rate(out, "port_rate_bytes_per_second", "The port's signalling rate.");
  Family lanes(out, "port_pcie_lanes", "The width of the PCIe link.");
  Family transfers(out, "port_pcie_transfers_per_second", "The speed of a PCIe lane.");
  Family rx_light(out, "port_rx_light_dbm", "Optical power received, on the worst lane.");
  Family tx_light(out, "port_tx_light_dbm", "Optical power sent, on the worst lane.");
  for (const PortTotals& port : ports) {
    const Labels own = port_labels(port);
    const counters::PortState state = port.state();
    up.add(own, state.up);
    if (state.rate_gbps) rate.add(own, *state.rate_gbps * 1e9 / 8);
    if (state.pcie) {
      lanes.add(own, state.pcie->width);
      transfers.add(own, state.pcie->gts * 1e9);
    }
    if (const auto lane = counters::worst_lane(state.rx_lanes)) rx_light.add(own, lane->dbm);
    if (const auto lane = counters::worst_lane(state.tx_lanes)) tx_light.add(own, lane->dbm);
  }
}

void add_meanings(Families& out, const std::vector<PortTotals>& ports) {
  std::vector<std::map<Count, uint64_t>> meanings(ports.size());
  std::ranges::transform(ports, meanings.begin(), &PortTotals::meanings);
  for (const CountMetric& metric : kCountMetrics) {
    Family family(out, "port_" + std::string(metric.name) + "_total", metric.help);
    for (size_t i = 0; i < ports.size(); ++i) {
      const auto found = meanings[i].find(metric.count);
      if (found == meanings[i].end()) continue;
      family.add(port_labels(ports[i]), static_cast<double>(found->second) * metric.scale);
    }
  }
}

// A driver's name is a label, so that no driver can decide what metrics there are.
void add_driver_counters(Families& out, const std::vector<PortTotals>& ports) {
  Family events(out, "port_driver_events_total", "A counter under its driver's name and unit.");
  Family levels(out, "port_driver_level", "A value of the driver's that may also fall.");
  Family saturated(out, "port_driver_saturated", "1 for a counter that is stuck at its ceiling.");
  for (const PortTotals& port : ports) {
    for (const counters::Total& total : port.totals()) {
      if (total.counter->per_queue) continue;
      Labels own = port_labels(port, labels({{"source", name_of(total.reading->source)},
                                             {"interface", total.reading->interface},
                                             {"name", total.counter->metric}}));
      if (total.saturated()) saturated.add(own, 1);
      (total.counter->gauge ? levels : events).add(std::move(own), total.value);
    }
  }
}

void add_collectors(Families& out, const AgentView& agent) {
  Family success(out, "collector_success", "1 if the collector's latest run succeeded.");
  Family duration(out, "collector_duration_seconds", "How long its latest run took.");
  for (const CollectorRun& run : agent.collectors) {
    success.add(labels({{"collector", run.name}}), run.success);
    duration.add(labels({{"collector", run.name}}), run.seconds);
  }
  for (const PortTotals& port : agent.sweep.ports) {
    for (const counters::Reading& reading : port.readings) {
      const Labels own = port_labels(
          port, labels({{"collector", name_of(reading.source)}, {"interface", reading.interface}}));
      success.add(own, reading.ok());
      duration.add(own, reading.duration_s);
    }
  }
}

}  // namespace

Families agent_metrics(const AgentView& agent) {
  Families out;
  add_process(out, agent.started);
  add_collectors(out, agent);
  if (agent.hub_up) {
    Family(out, "agent_hub_up", "1 if the hub took the latest report.").add(*agent.hub_up);
    const WanOutboxCounts wan = agent.wan.value_or(WanOutboxCounts{});
    Family(out, "agent_spooled_bytes", "Reports waiting for the hub.")
        .add(agent.spooled_bytes + wan.spooled_bytes);
    Family(out, "agent_dropped_reports_total",
           "Reports that found no room, or that the hub refused.")
        .add(agent.dropped_reports + wan.dropped_batches);
  }
  if (agent.wan) {
    Family(out, "agent_wan_folded_batches_total", "WAN batches folded into coarser totals.")
        .add(agent.wan->folded_batches);
    Family(out, "agent_wan_dropped_bytes_total", "WAN traffic in the batches that were dropped.")
        .add(agent.wan->dropped_bytes);
  }
  add_probes(out, agent.probes);
  add_drops(out, agent.drops);
  if (agent.trace) add_trace_metrics(out, *agent.trace);
  add_port_states(out, agent.sweep.ports);
  add_meanings(out, agent.sweep.ports);
  add_driver_counters(out, agent.sweep.ports);
  return out;
}

}  // namespace graylink::service
