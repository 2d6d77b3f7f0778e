// containerlab's topology definitions (*.clab.yml).
#include <set>

#include "core/topology/formats/builder.hpp"
#include "core/topology/formats/formats.hpp"
#include "core/topology/formats/yaml.hpp"
#include "core/topology/names.hpp"

namespace graylink {
namespace {

class LabReader {
 public:
  explicit LabReader(const Document& document)
      : document_(document), yaml_(document), builder_(document, Cabling::Basis::declared) {}

  Cabling read() && {
    const YAML::Node topology = yaml_.child(yaml_.root(), "topology");
    const YAML::Node nodes = yaml_.child(topology, "nodes");
    if (!nodes.IsMap()) {
      document_.refuse(0, "there is no topology.nodes; give a containerlab topology definition");
    }
    for (const auto& entry : nodes) {
      const std::string name = entry.first.Scalar();
      declared_.insert(name_key(name));
      const auto device =
          builder_.device(line_of(entry.first), name, switchness(topology, entry.second));
      assigned_.resize(builder_.cabling.devices.size());
      read_addresses(yaml_.child(entry.second, "exec"), assigned_[device]);
    }
    const YAML::Node links = yaml_.child(topology, "links");
    if (!links.IsSequence() && !links.IsNull()) {
      document_.refuse(line_of(links), "links is not a list; start each link with a dash");
    }
    for (const YAML::Node& link : links) read_link(link);
    return std::move(builder_.cabling);
  }

 private:
  using Addresses = std::vector<std::pair<std::string, std::string>>;  // by interface

  // A node's setting, or else its group's, its kind's or the default.
  std::string setting(const YAML::Node& topology, const YAML::Node& node, std::string_view key,
                      std::string_view kind = {}) {
    for (const YAML::Node& map :
         {node, yaml_.child(yaml_.child(topology, "groups"), yaml_.text_at(node, "group")),
          yaml_.child(yaml_.child(topology, "kinds"), kind), yaml_.child(topology, "defaults")}) {
      if (const std::string value = yaml_.text_at(map, key); !value.empty()) return lower(value);
    }
    return "";
  }

  int switchness(const YAML::Node& topology, const YAML::Node& node) {
    const std::string kind = setting(topology, node, "kind");
    if (!is_one_of(kind, {"", "linux", "ext-container", "host", "generic_vm", "k8s-kind"})) {
      return contains(kind, "bsd") || contains(kind, "ixia") ? -Cabling::kLikely : Cabling::kStated;
    }
    // Routers are often plain containers too.
    const std::string image = setting(topology, node, "image", kind);
    for (const std::string_view router : {"frr", "cumulus", "sonic", "bird", "vyos", "quagga"}) {
      if (contains(image, router)) return Cabling::kHinted;
    }
    return switchness_of_name(yaml_.text_at(node, "group")) - (kind.empty() ? 0 : Cabling::kHinted);
  }

  // ip address add 10.0.0.1/24 dev eth1
  void read_addresses(const YAML::Node& commands, Addresses& addresses) {
    if (!commands.IsSequence()) return;
    for (const YAML::Node& command : commands) {
      const std::string text = yaml_.text(command);
      Scanner scanner(text);
      if (!scanner.skip("ip ") || contains(text, "route") || !scanner.skip_past(" add ")) {
        continue;
      }
      std::string_view prefix = scanner.word();
      const auto address = canonical_ip(take_until(prefix, "/"));
      if (address && scanner.skip_past("dev ") && addresses.size() < 256) {
        addresses.emplace_back(scanner.word(), *address);
      }
    }
  }

  // "leaf1:e1-1" or {node: leaf1, interface: e1-1}; nothing for an end outside the lab.
  std::optional<Cabling::End> read_end(const YAML::Node& endpoint, size_t line) {
    const std::string text = yaml_.text(endpoint);
    std::string_view brief = text;
    const std::string node(endpoint.IsMap() ? yaml_.text_at(endpoint, "node")
                                            : trim(take_until(brief, ":")));
    if (!declared_.contains(name_key(node))) {
      if (is_one_of(lower(node), {"host", "mgmt-net", "macvlan"})) return std::nullopt;
      document_.refuse(line, "a link ends at " + quote(node) + "; list that under nodes");
    }
    Cabling::End end{builder_.device(line, node), endpoint.IsMap()
                                                      ? yaml_.text_at(endpoint, "interface")
                                                      : std::string(trim(brief))};
    std::string prefix = yaml_.text_at(endpoint, "ipv4");
    end.address = canonical_ip(prefix.substr(0, prefix.find('/'))).value_or("");
    for (const auto& [interface, address] : assigned_[end.device]) {
      if (end.address.empty() && equal_ignoring_case(interface, end.port)) end.address = address;
    }
    return end;
  }

  void read_link(const YAML::Node& link) {
    const size_t line = line_of(link);
    if (!yaml_.child(link, "endpoint").IsNull())
      return;  // to the machine that runs the lab, or beyond
    const YAML::Node endpoints = yaml_.child(link, "endpoints");
    if (!endpoints.IsSequence() || endpoints.size() != 2) {
      document_.refuse(line, R"(a link needs two ends; write endpoints: ["a:eth1", "b:eth1"])");
    }
    const auto a = read_end(endpoints[0], line);
    const auto b = read_end(endpoints[1], line);
    if (a && b) builder_.cable(line, {*a, *b});
  }

  const Document& document_;
  Yaml yaml_;
  CablingBuilder builder_;
  std::set<std::string> declared_;
  std::vector<Addresses> assigned_;  // by device
};

}  // namespace

bool is_containerlab_line(std::string_view line) {
  Scanner scanner(line);
  if (!scanner.skip("topology:") && !scanner.skip("\"topology\":")) return false;
  return scanner.rest().empty() || scanner.skip("#") || scanner.skip("{");
}

Cabling read_containerlab(const Document& document) {
  return LabReader(document).read();
}

}  // namespace graylink
