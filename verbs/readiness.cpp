#include "verbs/readiness.hpp"

#include "verbs/datagram_port.hpp"
#include "verbs/icmp_tap.hpp"

namespace graylink::verbs {
namespace {

void add(Readiness& sensor, const PortInfo& port, bool ready, std::string_view detail) {
  sensor.ready = sensor.ready || ready;
  const std::string ending = fmt::format(": {}", detail);
  if (!sensor.details.empty() && sensor.details.back().ends_with(ending)) {
    sensor.details.back().insert(sensor.details.back().size() - ending.size(), ", " + port.name);
  } else {
    sensor.details.push_back(port.name + ending);
  }
}

std::string describe_port(const PortInfo& port) {
  if (port.network == Network::infiniband) {
    return fmt::format("InfiniBand, LID {}, MTU {}", port.lid, port.mtu);
  }
  return fmt::format("RoCE v2, {} on {}, GID {}, MTU {}", port.ip,
                     port.interface.empty() ? "an unknown interface" : port.interface,
                     port.gid_index, port.mtu);
}

void check_tracing(const PortInfo& port, Readiness& tracing) {
  const FlowHeaders own{.interface = port.interface, .src = port.ip, .dst = port.ip};
  if (port.steering == Steering::none) {
    add(tracing, port, false, "InfiniBand has no TTL to trace with; give a topology");
  } else if (port.steering == Steering::opaque) {
    add(tracing, port, false,
        "this driver's UDP source ports are unknown, so a trace could take another path; give a "
        "topology");
  } else if (port.steering == Steering::bond) {
    add(tracing, port, false,
        "a bond pins each QP to a member that a trace may not leave by, so every member is probed "
        "and no path is traced; give a topology");
  } else if (has_strict_rp_filter(own) && !open_icmp_tap(own)) {
    add(tracing, port, false,
        "a strict rp_filter drops the answers of switches that this interface has no route to; "
        "grant CAP_NET_RAW, or set rp_filter to 2");
  } else {
    try {
      open_traceroute_socket(own);
      add(tracing, port, true,
          port.steering == Steering::source_qp ? "paths vary by a pool of QPs"
                                               : "paths vary by flow label");
    } catch (const OsError& error) {
      add(tracing, port, false, error.what());
    }
  }
}

}  // namespace

std::vector<Readiness> check_readiness(const PortChoice& choice) {
  Readiness probes{"RDMA probes"};
  Readiness stamps{"NIC timestamps"};
  Readiness tracing{"path tracing"};
  const std::vector<PortInfo> ports = find_ports(choice);
  if (ports.empty()) probes.details.push_back(explain_no_ports(choice));
  for (const PortInfo& port : ports) {
    try {
      if (!port.problem.empty()) throw std::runtime_error(port.problem);
      const std::optional<NicClock> clock = DatagramPort(port).clock();
      add(probes, port, true, describe_port(port));
      add(stamps, port, clock.has_value(),
          clock ? fmt::format("{:g} MHz", static_cast<double>(clock->khz) / 1000)
                : "the device has none, so software times the probes; a NIC that stamps "
                  "completions shows smaller faults");
      check_tracing(port, tracing);
    } catch (const std::runtime_error& error) {
      add(probes, port, false, error.what());
    }
  }
  if (probes.ready) {
    const std::optional<ClassHint> hint = class_in(choice.nccl);
    probes.details.push_back(
        hint ? describe(*hint)
             : "traffic class 0, unless sampled jobs use another or --tclass gives one");
  }
  if (!probes.ready) stamps.details = tracing.details = {"needs a port that can probe"};
  return {probes, stamps, tracing};
}

}  // namespace graylink::verbs
