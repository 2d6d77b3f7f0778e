#include "core/advice.hpp"

#include <algorithm>

#include <fmt/core.h>

namespace graylink {
namespace {

using Steps = std::vector<std::string>;

std::string end_name(const std::string& node, const std::string& port) {
  return port.empty() || port == node ? node : fmt::format("{} port {}", node, port);
}

// Whether the sending switch has another switch to send through.
bool can_be_drained(const Topology& fabric, LinkId link) {
  const auto between_switches = [&](LinkId other) {
    return !fabric.node(fabric.from(other).node).is_nic() &&
           !fabric.node(fabric.to(other).node).is_nic();
  };
  const auto has_spare = [&](NodeId node) {
    return std::ranges::count_if(fabric.links_from(node), between_switches) > 1;
  };
  return between_switches(link) && has_spare(fabric.from(link).node) &&
         has_spare(fabric.to(link).node);
}

Steps link_steps(const Topology& fabric, const Finding& finding) {
  const Suspect& link = finding.suspect;
  const std::string sender = end_name(link.from, link.from_port);
  const std::string receiver = end_name(link.to, link.to_port);
  Steps steps;
  if (can_be_drained(fabric, link.id) && finding.names_one_cable()) {
    steps.push_back(
        fmt::format("Drain the link at {}, so that traffic takes the other paths.", sender));
  }
  const bool either_way = !finding.direction_is_known();
  const std::string both = fmt::format("{} and {}", sender, receiver);
  switch (finding.cause) {
    case Cause::added_delay:
      steps.push_back(fmt::format("Look for a standing queue, a shaper or pause frames at {}.",
                                  either_way ? both : sender));
      break;
    case Cause::reduced_rate:
      steps.push_back(fmt::format(
          "Compare the speed and width of {} with their neighbours, and look for a shaper.", both));
      break;
    case Cause::silent_drop:
      steps.push_back(fmt::format("Compare the MTU of {} with their neighbours.", both));
      break;
    default:
      steps.push_back(fmt::format(
          "Read the CRC and FEC error counters at {}. If they rise, clean or replace the optics "
          "and the cable.",
          either_way ? both : receiver));
      steps.push_back(fmt::format("If they do not, read the discard counters at {}.",
                                  either_way ? "both ends" : sender));
  }
  return steps;
}

Steps node_steps(const Finding& finding) {
  const std::string& name = finding.suspect.name;
  if (finding.symptom == Symptom::absent) {
    return {fmt::format("Check that {} is up and can reach rank 0, and read its log.", name)};
  }
  if (finding.symptom == Symptom::unreachable) {
    return {fmt::format("Check the cable, VLAN, address and routes of {}.", name),
            "If it belongs to another network, choose the right devices with --device."};
  }
  if (finding.suspect.kind == Suspect::Kind::network_switch) {
    return {
        fmt::format("Read the logs and the drop and queue counters of {}, and drain it if the "
                    "fabric can spare it.",
                    name)};
  }
  return {
      fmt::format("Look at the CPU load, interrupts, PCIe link and kernel log of the host of "
                  "{}; its cable is not the cause.",
                  name)};
}

}  // namespace

std::vector<std::string> next_steps(const Topology& fabric, const Finding& finding) {
  Steps steps = finding.suspect.kind == Suspect::Kind::link ? link_steps(fabric, finding)
                                                            : node_steps(finding);
  if (!finding.names_one_cable()) {
    steps.insert(steps.begin(),
                 "Narrow it down first: run `graylink check` for longer or on more hosts, with a "
                 "topology that lists the switches' addresses.");
  }
  return steps;
}

}  // namespace graylink
