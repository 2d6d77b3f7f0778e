#include "core/topology_json.hpp"

#include <map>

#include "core/json_reader.hpp"
#include "core/json_writer.hpp"
#include "core/text.hpp"

namespace graylink {
namespace {

constexpr size_t kMaxPorts = 4096;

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
std::string guid_at(const JsonValue& nic) {
  std::string guid = name_key(nic.name_at("guid"));
  if (guid.empty()) return guid;
  if (guid.starts_with("0x")) guid.erase(0, 2);
  std::erase(guid, ':');
  if (guid.size() > 16 || guid.find_first_not_of("0123456789abcdef") != std::string::npos) {
    nic.at("guid").refuse("give 16 hexadecimal digits");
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
  if (node.is_nic()) node.guid = guid_at(value);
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

Port read_port(const JsonValue& link, const std::string& side, const Topology& topology) {
  const JsonValue end = link.at(side);
  const auto node = topology.find(end.name());
  if (!node) end.refuse(R"(name a NIC under "hosts" or a switch under "switches")");
  if (topology.links_from(*node).size() > kMaxPorts) {
    end.refuse(fmt::format("give no node more than {} cables", kMaxPorts));
  }
  return {*node, link.name_at(side + "_port"), address_at(link, side + "_ip")};
}

// The file's text from its first brace, with the lines above it blank to keep their numbers.
std::string document_text(LineReader& lines) {
  std::string text;
  size_t data_end = 0;
  while (const auto line = lines.next()) {
    if (data_end > 0 || line->starts_with('{')) {
      text += *line;
      if (!line->empty() && !is_paste_trailer(*line)) data_end = text.size();
    }
    text += '\n';
    if (text.size() > kMaxTopologyBytes) {
      throw Error("{}: the topology is larger than {} MiB; check that this is the right file",
                  lines.name(), kMaxTopologyBytes >> 20);
    }
  }
  if (data_end == 0) {
    throw Error("{}: no line starts a JSON object; a topology is {}", lines.name(),
                R"({"hosts": [...], "switches": [...], "links": [...]})");
  }
  text.resize(data_end);
  return text;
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
  for_each_item(document, "links", [&](const JsonValue& link) {
    const Port a = read_port(link, "a", topology);
    const Port b = read_port(link, "b", topology);
    if (a.node == b.node) link.refuse("a cable joins two different nodes");
    topology.add_cable(a, b);
  });
}

void read_topology(LineReader& lines, Topology& topology) {
  const std::string text = document_text(lines);
  try {
    JsonParser parser;
    read_topology(parser.parse(text), topology);
  } catch (const JsonSyntaxError& error) {
    throw Error("{}:{}: {}; a topology is one JSON object, with no comments or trailing commas",
                lines.name(), error.line, error.what());
  } catch (const Error& error) {
    throw Error("{}: {}", lines.name(), error.what());
  }
}

bool looks_like_topology(std::string_view head) {
  std::string text = name_key(head.substr(0, 4096));
  std::erase(text, '\0');  // UTF-16
  const auto first = [&](std::string_view a, std::string_view b, std::string_view c) {
    return std::min({text.find(a), text.find(b), text.find(c)});
  };
  return first(R"("hosts")", R"("switches")", R"("links")") <
         first(R"("kind")", R"("src")", R"("dst")");
}

Json to_json(const Topology& topology) {
  Json hosts = Json::array();
  Json switches = Json::array();
  std::map<std::string, size_t> host_index;
  for (const Node& node : topology.nodes()) {
    if (node.is_nic()) {
      const auto [entry, is_new] = host_index.try_emplace(node.host, hosts.size());
      if (is_new) hosts.push_back({{"name", node.host}});
      hosts[entry->second]["nics"].push_back(nic_json(node));
    } else {
      switches.push_back({{"name", node.name}});
      set_known(switches.back(), "addresses", node.addresses);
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
    links.push_back(std::move(cable));
  }
  return {
      {"hosts", std::move(hosts)}, {"switches", std::move(switches)}, {"links", std::move(links)}};
}

}  // namespace graylink
