#include "counters/port_faults.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "core/util/text.hpp"

namespace graylink::counters {
namespace {

constexpr size_t kActiveForEachDown = 2;

std::pair<std::string, std::string> host_and_device(const std::string& nic) {
  const size_t slash = nic.find('/');
  return {slash == std::string::npos ? "" : nic.substr(0, slash), nic.substr(slash + 1)};
}

}  // namespace

std::vector<EventRecord> module_faults(const DumpedPort& port) {
  if (port.last.id.kind != Node::Kind::nic) return {};
  PortState state = port.last.state();
  const auto is_dark = [](const Light& lane) { return lane.dbm <= Light::kDarkDbm; };
  if (state.up != true && !state.rx_lanes.empty() && std::ranges::all_of(state.rx_lanes, is_dark) &&
      (state.tx_lanes.empty() || !std::ranges::all_of(state.tx_lanes, is_dark))) {
    state.complaints.emplace_back(
        EventRecord::What::no_light,
        fmt::format("{} receives no light on any lane",
                    NicIdentity{port.host, port.last.id.name}.default_name().substr(
                        port.host.empty() ? 1 : 0)));
  }
  std::map<EventRecord::What, std::string> texts;
  for (const auto& [what, text] : state.complaints)
    texts[what] += (texts[what].empty() ? "" : "; ") + text;
  std::vector<EventRecord> faults;
  faults.reserve(texts.size());
  for (auto& [what, text] : texts)
    faults.push_back({std::nullopt, what, port.host, port.last.id.name, std::move(text)});
  return faults;
}

std::vector<EventRecord> lone_down_ports(std::span<const PortRecord> ports) {
  struct Census {
    size_t up = 0;
    size_t down = 0;
  };
  std::map<std::string, const PortRecord*> latest;
  for (const PortRecord& port : ports) {
    if (port.kind == Node::Kind::nic && port.up) latest[port.node] = &port;
  }
  std::map<std::pair<std::string, std::string>, Census> by_model;  // and host
  std::map<std::string, Census> by_device;
  for (const auto& [nic, port] : latest) {
    const auto [host, device] = host_and_device(nic);
    for (Census* census : {&by_model[{host, port->model}], &by_device[device]})
      ++(port->up == true ? census->up : census->down);
  }
  std::vector<EventRecord> faults;
  for (const auto& [nic, port] : latest) {
    const auto [host, device] = host_and_device(nic);
    const Census& namesakes = by_device[device];
    const bool is_alone = namesakes.up + namesakes.down == 1;
    const Census& like = is_alone ? by_model[{host, port->model}] : namesakes;
    const bool is_one_of_two = namesakes.up == 1 && namesakes.down == 1;
    if (port->up == true || (like.up < kActiveForEachDown * like.down && !is_one_of_two)) continue;
    faults.push_back(
        {std::nullopt, EventRecord::What::port_lost, host, device,
         fmt::format(
             "{} is down beside {}{}", nic, count_of(like.up, "active sibling"),
             is_alone ? "; if it is meant to be unused, this is no fault" : " on other hosts")});
  }
  return faults;
}

}  // namespace graylink::counters
