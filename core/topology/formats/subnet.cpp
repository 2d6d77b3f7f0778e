#include "core/topology/formats/subnet.hpp"

#include <map>
#include <set>

#include <fmt/core.h>

#include "core/topology/formats/builder.hpp"
#include "core/topology/names.hpp"

namespace graylink {
namespace {

using Kind = Subnet::Kind;

// Whether a node description is the vendor's default, which every node of that model shares.
bool is_factory_set(std::string_view description) {
  const std::string text = lower(description);
  for (const std::string_view mark :
       {"mellanox technologies", "connectx", "infiniscale", "infinihost", "nvidia technologies",
        "qlogic", "voltaire", "ib switch", "infiniband switch"}) {
    if (contains(text, mark)) return true;
  }
  return text.empty() || text.starts_with("localhost");
}

bool is_aggregation_node(const Subnet::Port& port) {
  return contains(lower(port.description), "aggregation node");
}

// For a node that the file mentions only as the far end of a cable.
Kind guess_kind(const Subnet::Port& port) {
  const std::string text = lower(port.description);
  const std::string_view last_word = std::string_view(text).substr(text.rfind(' ') + 1);
  if (switchness_of_port(last_word) < 0 || contains(text, "connectx") ||
      contains(text, "infinihost")) {
    return Kind::adapter;
  }
  const bool is_switch = text.starts_with("mf0;") || contains(text, "quantum") ||
                         contains(text, "infiniscale") || switchness_of_name(text) > 0;
  return is_switch || port.number > 2 ? Kind::network_switch : Kind::adapter;
}

// "leaf1" for "MF0;leaf1:MQM8700/U1", and "core/L01/U1" for a chip of "MF0;core:CS7500/L01/U1".
std::string switch_name(std::string_view description) {
  Scanner scanner(description);
  if (!scanner.skip("MF0;")) return std::string(description);
  std::string_view rest = scanner.rest();
  const std::string name(take_until(rest, ":"));
  take_until(rest, "/");
  return rest.empty() || equal_ignoring_case(rest, "U1") ? name : fmt::format("{}/{}", name, rest);
}

std::string identity(const Subnet::Port& port) {
  if (!port.guid.empty()) return port.guid;
  return fmt::format("lid{}", port.lid);
}

class Namer {
 public:
  Namer(const Document& document, Subnet subnet)
      : subnet_(std::move(subnet)), document_(document), builder_(document, Cabling::Basis::seen) {}

  Cabling name() && {
    std::erase_if(subnet_.links, [](const Subnet::Link& link) {
      return is_aggregation_node(link.local) || is_aggregation_node(link.remote);
    });
    for (const Subnet::Link& link : subnet_.links) {
      for (const auto* port : {&link.local, &link.remote}) {
        if (port->lid > 0 && port->lid <= UINT16_MAX && !port->guid.empty())
          builder_.cabling.lids[static_cast<uint16_t>(port->lid)] = port->guid;
      }
    }
    complete_far_ends();
    for (const Subnet::Link& link : subnet_.links) {
      for (const auto* port : {&link.local, &link.remote}) {
        bearers_[label(*port)].insert(identity(*port));
      }
    }
    for (const Subnet::Link& link : subnet_.links) {
      const Cabling::End local = end_at(link.line, link.local);
      builder_.cable(link.line,
                     {local, end_at(link.line, link.remote), link.rate_gbps, link.possible_gbps});
      if (subnet_.lists_every_link && !local.nic) {
        builder_.cabling.devices[local.device].survey = Cabling::Survey::complete;
      }
    }
    for (const Subnet::Port& port : subnet_.down_ports) {
      if (port.kind == Kind::network_switch) builder_.cabling.down_ports.push_back(end_at(0, port));
    }
    return std::move(builder_.cabling);
  }

 private:
  // A node's own entry is more complete than its neighbours' entries for it. Until a subnet manager
  // has run, every LID is 0, so the description is part of the key.
  void complete_far_ends() {
    std::map<std::string, const Subnet::Port*> by_guid;
    std::map<std::pair<unsigned, std::string>, const Subnet::Port*> by_lid;
    std::map<std::string, std::set<unsigned>> numbers_seen;
    for (const Subnet::Link& link : subnet_.links) {
      by_guid.try_emplace(link.local.guid, &link.local);
      by_lid.try_emplace({link.local.lid, link.local.description}, &link.local);
      for (const auto* port : {&link.local, &link.remote}) {
        numbers_seen[identity(*port) + port->description].insert(port->number);
      }
    }
    const auto settle_kind = [&](Subnet::Port& port) {
      if (port.kind != Kind::unknown) return;
      // Each port of an adapter has a GUID and a LID of its own.
      const bool shares_one = numbers_seen[identity(port) + port.description].size() > 1;
      port.kind = shares_one ? Kind::network_switch : guess_kind(port);
    };
    for (Subnet::Link& link : subnet_.links) settle_kind(link.local);
    for (Subnet::Port& port : subnet_.down_ports) settle_kind(port);
    for (Subnet::Link& link : subnet_.links) {
      Subnet::Port& far = link.remote;
      const Subnet::Port* own =
          far.guid.empty() ? by_lid[{far.lid, far.description}] : by_guid[far.guid];
      if (own != nullptr) far = {own->kind, own->guid, own->lid, far.number, own->description};
      settle_kind(far);
    }
  }

  static std::string label(const Subnet::Port& port) {
    if (port.kind == Kind::network_switch) return lower(switch_name(port.description));
    return fmt::format("{}:{}", lower(port.description), port.number);
  }

  Cabling::End end_at(size_t line, const Subnet::Port& port) {
    const std::string id = identity(port);
    const bool is_switch = port.kind == Kind::network_switch;
    std::string_view description = trim(port.description);
    std::string name;
    if (is_factory_set(description)) {
      name = (is_switch ? "S-" : "H-") + id;
      description = {};
    } else {
      name = is_switch ? switch_name(description) : std::string(take_until(description, " \t"));
      if (bearers_[label(port)].size() > 1) name += "-" + id;
    }
    Cabling::End end{builder_.device(line, name, is_switch ? Cabling::kStated : -Cabling::kStated),
                     std::to_string(port.number)};
    Cabling& cabling = builder_.cabling;
    cabling.devices[end.device].name_is_a_guess = name.ends_with(id);
    if (is_switch) {
      cabling.devices[end.device].guid = port.guid;
      return end;
    }
    std::string nic =
        fmt::format("{}/{}", name, description.empty() ? "adapter" : trim(description));
    if (port.number > 1) nic += ":" + end.port;
    const auto [entry, is_new] = nics_.try_emplace(lower(nic), cabling.nics.size());
    if (is_new) cabling.nics.push_back({end.device, document_.checked_name(line, nic), port.guid});
    end.nic = entry->second;
    return end;
  }

  Subnet subnet_;
  const Document& document_;
  CablingBuilder builder_;
  std::map<std::string, std::set<std::string>> bearers_;  // the nodes that have each label
  std::map<std::string, Cabling::Index> nics_;
};

}  // namespace

Cabling to_cabling(const Document& document, Subnet subnet) {
  return Namer(document, std::move(subnet)).name();
}

}  // namespace graylink
