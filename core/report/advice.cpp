#include "core/report/advice.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "core/headline.hpp"

namespace graylink {
namespace {

using Steps = std::vector<std::string>;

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

Steps repairs_of_link(const Finding& finding) {
  const Suspect& link = finding.suspect;
  const std::string both = fmt::format("{} and {}", with_port(link.from, link.from_port),
                                       with_port(link.to, link.to_port));
  const std::string sender =
      finding.direction_is_known() ? with_port(link.from, link.from_port) : both;
  const std::string receiver =
      finding.direction_is_known() ? with_port(link.to, link.to_port) : both;
  switch (finding.cause) {
    case Cause::corruption:
      return {
          fmt::format("Clean and reseat the connectors at {}. If the errors go on, replace the "
                      "optic at {}, then the cable.",
                      both, sender)};
    case Cause::small_mtu:
      return {fmt::format("Raise the MTU of {} to that of the other ports.", both)};
    case Cause::silent_drop:
      if (finding.large_packets)
        return {fmt::format("Compare the MTU of {} with their neighbours.", both)};
      return {
          fmt::format("Look for an ACL, a policer or a bad forwarding entry at {}, and for parity "
                      "errors in their logs.",
                      both)};
    case Cause::reduced_rate:
      return {fmt::format(
                  "Compare the speed and width of {} with their neighbours, and look for a shaper.",
                  both),
              "If it negotiated down, reseat or replace the cable and bring the port down and up."};
    case Cause::added_delay:
      return {fmt::format("Look for a standing queue, a shaper or pause frames at {}.", sender)};
    case Cause::congestion:
      return {
          "The cable is fine: more is sent to it than it can carry. Spread or move the traffic of "
          "its heaviest senders, for example with more queue pairs for each connection.",
          fmt::format("Check the ECN thresholds at {}.", sender)};
    case Cause::flap:
      return {
          fmt::format("Read the optical power and the link-down reason at {}, and reseat or "
                      "replace the optics and the cable.",
                      both)};
    default:
      if (finding.symptom == Symptom::down)
        return {fmt::format("Read the link-down reason at {}, and check the cable.", both)};
      return {fmt::format("Read the CRC and FEC error counters at {}. If they rise, clean or "
                          "replace the optics and the cable.",
                          receiver),
              fmt::format("If they do not, read the discard counters at {}.", sender)};
  }
}

Steps link_steps(const Topology& fabric, const Finding& finding) {
  const Suspect& link = finding.suspect;
  Steps steps = repairs_of_link(finding);
  // Draining a full link only fills the others.
  if (can_be_drained(fabric, link.id) && finding.names_one_cable() &&
      finding.cause != Cause::congestion &&
      (finding.symptom != Symptom::down || finding.cause == Cause::flap)) {
    steps.insert(steps.begin(),
                 fmt::format("Drain the link at {}, so that traffic takes the other paths.",
                             with_port(link.from, link.from_port)));
  }
  return steps;
}

Steps switch_steps(const Finding& finding) {
  const std::string& name = finding.suspect.name;
  switch (finding.cause) {
    case Cause::pause_storm:
      return {
          fmt::format("Read the PFC watchdog and the buffers of {}, and drain it if a queue is "
                      "stuck. The links behind it are only its victims.",
                      name)};
    case Cause::congestion:
      return {
          fmt::format("No cable is at fault: read the queue depths of {} to see which ports are "
                      "full, and spread their traffic.",
                      name)};
    case Cause::corruption:
    case Cause::flap:
      return {
          fmt::format("Read the error counters of the ports of {}, and clean or replace the optics "
                      "and the cable of the one that counts them.",
                      name)};
    default:
      return {
          fmt::format("Read the logs and the drop and queue counters of {}, and drain it if the "
                      "fabric can spare it.",
                      name)};
  }
}

Steps host_steps(const Finding& finding) {
  const std::string& name = finding.suspect.name;
  if (finding.symptom == Symptom::absent) {
    return {fmt::format(
        "Check that {} is up and that its graylink process runs and can report, and read its log.",
        name)};
  }
  if (finding.symptom == Symptom::unreachable) {
    return {fmt::format("Check the cable, VLAN, address and routes of {}.", name),
            "If it belongs to another network, choose the right devices with --device."};
  }
  switch (finding.cause) {
    case Cause::pause_storm:
      return {
          fmt::format("Drain the host of {}, and look at its PCIe link, IOMMU and firmware: it "
                      "stops taking packets. The links behind it are only its victims.",
                      name)};
    case Cause::driver:
      return {
          fmt::format("Read the kernel log of the host of {}, and compare its driver and firmware "
                      "with its neighbours'.",
                      name)};
    case Cause::small_mtu:
      return {fmt::format("Raise the MTU of the interface of {} to its siblings'.", name)};
    case Cause::reduced_rate:
      return {
          fmt::format("Compare the PCIe link (`lspci -vv`) and the port rate of {} with its "
                      "siblings', and reseat the card or its riser.",
                      name)};
    case Cause::corruption:
    case Cause::flap:
      return {
          fmt::format("Clean and reseat the optics and the cable of {}, and replace them if that "
                      "does not help.",
                      name)};
    default:
      return {
          fmt::format("Look at the CPU load and limits, interrupts, PCIe link and kernel log of "
                      "{}{}; its cable is not the cause.",
                      finding.suspect.kind == Suspect::Kind::nic ? "the host of " : "", name)};
  }
}

}  // namespace

std::vector<std::string> next_steps(const Topology& fabric, const Finding& finding) {
  const Suspect::Kind kind = finding.suspect.kind;
  Steps steps = kind == Suspect::Kind::network_switch ? switch_steps(finding) : host_steps(finding);
  if (kind == Suspect::Kind::link) steps = link_steps(fabric, finding);
  if (names_a_bundle(finding)) {
    steps.insert(steps.begin(),
                 "Traces do not tell these parallel cables apart. Give graylink the switches' port "
                 "counters, or have the switches name ports in their ICMP replies (RFC 5837).");
  } else if (!finding.names_one_cable()) {
    steps.insert(steps.begin(),
                 "Narrow it down first: run `graylink check` for longer or on more hosts, with a "
                 "topology that lists the switches' addresses.");
  }
  return steps;
}

}  // namespace graylink
