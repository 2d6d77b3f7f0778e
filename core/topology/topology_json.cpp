#include "core/topology/topology_json.hpp"

#include <cmath>
#include <unordered_map>

#include "core/util/document.hpp"
#include "core/util/json_reader.hpp"
#include "core/util/json_writer.hpp"
#include "core/util/text.hpp"

namespace graylink {
namespace {

std::string read_address(const JsonValue& value) {
  const std::string text = value.name();
  const auto address = canonical_ip(text.substr(0, text.find('/')));
  if (!address) value.refuse("give an IPv4 or IPv6 address");
  return *address;
}

std::string address_at(const JsonValue& object, std::string_view key) {
  return object.name_at(key).empty() ? "" : read_address(object.at(key));
}

// Accepts 0x0002c90300a1b2c3 and 0002:c903:00a1:b2c3.
std::string guid_at(const JsonValue& node) {
  std::string guid = name_key(node.name_at("guid"));
  if (guid.empty()) return guid;
  if (guid.starts_with("0x")) guid.erase(0, 2);
  std::erase(guid, ':');
  if (guid.size() > 16 || guid.find_first_not_of("0123456789abcdef") != std::string::npos) {
    node.at("guid").refuse("give 16 hexadecimal digits");
  }
  return std::string(16 - guid.size(), '0') + guid;
}

template <class Visit>
void for_each_item(const JsonValue& object, std::string_view key, Visit visit) {
  const auto list = object.find(key);
  if (!list) return;
  for (const JsonValue& item : list->items()) visit(item);
}

void read_node(const JsonValue& value, Node node, Topology& topology) {
  node.name = value.at("name").name();
  node.guid = guid_at(value);
  node.addresses = {address_at(value, "ip"), address_at(value, "ipv6")};
  for_each_item(value, "addresses",
                [&](const JsonValue& item) { node.addresses.push_back(read_address(item)); });
  if (const auto known = topology.find(node.name)) {
    const Node& other = topology.node(*known);
    if (other.kind != node.kind || name_key(other.host) != name_key(node.host)) {
      value.at("name").refuse("something else has that name, so give this its own");
    }
  }
  topology.add_node(node);
}

void read_nodes(const JsonValue& document, Topology& topology) {
  if (!document.find("hosts") && !document.find("switches") && !document.find("links")) {
    throw Error(R"(there are no "hosts", "switches" or "links"; name a topology file)");
  }
  for_each_item(document, "hosts", [&](const JsonValue& host) {
    const Node nic{.kind = Node::Kind::nic, .host = host.at("name").name()};
    for_each_item(host, "nics", [&](const JsonValue& item) { read_node(item, nic, topology); });
  });
  for_each_item(document, "switches", [&](const JsonValue& item) {
    read_node(item, {.kind = Node::Kind::network_switch}, topology);
  });
}

Port read_port(const JsonValue& link, const std::string& side, Topology& topology,
               const Topology& everyone) {
  const JsonValue end = link.at(side);
  auto node = topology.find(end.name());
  if (!node) {
    const auto elsewhere = everyone.find(end.name());
    if (!elsewhere) end.refuse(R"(name a NIC under "hosts" or a switch under "switches")");
    node = topology.add_node(everyone.node(*elsewhere));
  }
  const auto gbps = [&](std::string_view key) {
    return static_cast<float>(link.number_at(key, 0, 1e5).value_or(0));
  };
  return {*node, link.name_at(side + "_port"), address_at(link, side + "_ip"), gbps("rate_gbps"),
          gbps("possible_gbps")};
}

void read_links(const JsonValue& document, Topology& topology, const Topology& everyone) {
  for_each_item(document, "links", [&](const JsonValue& link) {
    const Port a = read_port(link, "a", topology, everyone);
    const Port b = read_port(link, "b", topology, everyone);
    if (a.node == b.node && (topology.node(a.node).is_nic() || a.name == b.name)) {
      link.refuse("a cable joins two different nodes, or two named ports of a switch");
    }
    if (std::min(topology.links_from(a.node).size(), topology.links_from(b.node).size()) >
        kMaxPorts) {
      link.refuse(fmt::format("give one of its ends no more than {} cables", kMaxPorts));
    }
    topology.add_cable(a, b);
  });
}

// The file's text from its first brace, with the lines above it blank to keep their numbers.
std::string json_text(const Document& file) {
  std::string text;
  size_t data_end = 0;
  file.for_each_line([&](std::string_view line, size_t) {
    if (data_end > 0 || line.starts_with('{')) {
      text += line;
      if (!line.empty() && !is_paste_trailer(line)) data_end = text.size();
    }
    text += '\n';
  });
  if (data_end == 0) {
    file.refuse(0, R"(no line starts a JSON object; a topology is {"hosts": [...], )"
                   R"("switches": [...], "links": [...]})");
  }
  text.resize(data_end);
  return text;
}

template <class Read>
void parse(const Document& file, Read read) {
  const std::string text = json_text(file);
  try {
    JsonParser parser;
    read(parser.parse(text));
  } catch (const JsonSyntaxError& error) {
    file.refuse(
        error.line,
        fmt::format("{}; a topology is one JSON object, with no comments or trailing commas",
                    error.what()));
  } catch (const Error& error) {
    file.refuse(0, error.what());
  }
}

// 100 and not 100.0, and 2.5 without the digits that widening a float adds.
void set_rate(Json& cable, const char* key, float gbps) {
  const int64_t mbps = std::llround(static_cast<double>(gbps) * 1000);
  if (mbps == 0) return;
  cable[key] = mbps % 1000 == 0 ? Json(mbps / 1000) : Json(static_cast<double>(mbps) / 1000);
}

Json nic_json(const Node& nic) {
  Json json = {{"name", nic.name}};
  for (const std::string& address : nic.addresses) {
    const char* key = address.find(':') == std::string::npos ? "ip" : "ipv6";
    if (json.contains(key)) {
      json["addresses"].push_back(address);
    } else {
      json[key] = address;
    }
  }
  set_known(json, "guid", nic.guid);
  return json;
}

}  // namespace

void read_topology(const JsonValue& document, Topology& topology) {
  read_nodes(document, topology);
  read_links(document, topology, {});
}

void read_topology_nodes(const Document& file, Topology& everyone) {
  parse(file, [&](const JsonValue& document) { read_nodes(document, everyone); });
}

Topology read_topology(const Document& file, const Topology& everyone) {
  Topology topology;
  parse(file, [&](const JsonValue& document) {
    read_nodes(document, topology);
    read_links(document, topology, everyone);
  });
  return topology;
}

Json to_json(const Topology& topology) {
  Json hosts = Json::array();
  Json switches = Json::array();
  std::unordered_map<std::string, size_t> host_index;
  for (const Node& node : topology.nodes()) {
    if (node.is_nic()) {
      const auto [entry, is_new] = host_index.try_emplace(node.host, hosts.size());
      if (is_new) hosts.push_back({{"name", node.host}});
      hosts[entry->second]["nics"].push_back(nic_json(node));
    } else {
      switches.push_back({{"name", node.name}});
      set_known(switches.back(), "addresses", node.addresses);
      set_known(switches.back(), "guid", node.guid);
    }
  }
  Json links = Json::array();
  for (LinkId link = 0; link < topology.link_count(); link += 2) {
    const Port& a = topology.from(link);
    const Port& b = topology.to(link);
    Json cable = {{"a", topology.node(a.node).name}, {"b", topology.node(b.node).name}};
    set_known(cable, "a_port", a.name);
    set_known(cable, "b_port", b.name);
    set_known(cable, "a_ip", a.address);
    set_known(cable, "b_ip", b.address);
    set_rate(cable, "rate_gbps", a.rate_gbps);
    set_rate(cable, "possible_gbps", a.possible_gbps);
    links.push_back(std::move(cable));
  }
  return {
      {"hosts", std::move(hosts)}, {"switches", std::move(switches)}, {"links", std::move(links)}};
}

}  // namespace graylink
