// What lldpctl and `lldpcli show neighbors` print, as json, json0, keyvalue or plain text, and
// switches' tables of neighbours.
#include <algorithm>
#include <map>

#include "core/topology/formats/builder.hpp"
#include "core/topology/formats/formats.hpp"
#include "core/topology/formats/lldp_table.hpp"
#include "core/topology/names.hpp"
#include "core/util/json_fields.hpp"

namespace graylink {
namespace {

struct Chassis {
  std::string name;
  std::string id;
  std::vector<std::string> addresses;
  int switchness = 0;

  void add_address(std::string_view text) {
    const auto address = canonical_ip(trim(text));
    if (address && !address->starts_with("fe80:")) addresses.push_back(*address);
  }

  // A host that runs containers calls itself a bridge and a router, so this is only a hint.
  void add_capability(std::string_view type) {
    const std::string key = lower(type);
    if (key == "station") switchness = -Cabling::kLikely;
    if (switchness == 0 && (key == "bridge" || key == "router")) switchness = Cabling::kHinted;
  }
};

struct Neighbour {
  size_t line = 0;
  std::string interface;
  std::string rid;  // lldpd's own number for the chassis
  Chassis chassis;
  std::string port_id_type;
  std::string port_id;
  std::string port_description;

  // Linux gives a MAC address as the port's ID and Junos an index. Both describe it by its name.
  std::string port() const {
    const std::vector<std::string> words = words_of(port_description);
    const bool is_opaque = equal_ignoring_case(port_id_type, "mac") ||
                           port_id.find_first_not_of("0123456789") == std::string::npos;
    const bool describes_a_port =
        words.size() > 1 && port_description.find_first_of(" :") == std::string::npos &&
        (equal_ignoring_case(port_id_type, "mac") || switchness_of_port(port_description) != 0);
    return is_opaque && describes_a_port ? port_description : port_id;
  }
};

// What one host sees.
struct View {
  Chassis local;
  std::vector<Neighbour> neighbours;
};

// json0 wraps everything in a list, and json only what comes more than once.
template <class Visit>
void for_each(const JsonValue& object, std::string_view key, Visit visit) {
  const auto value = object.is_object() ? object.find(key) : std::nullopt;
  if (!value) return;
  for (const JsonValue& item : one_or_more(*value)) visit(item);
}

std::string text_of(const JsonValue& value) {
  const auto inner = value.is_object() ? value.find("value") : value;
  return inner ? std::string(trim(inner->text())) : "";
}

std::string text_at(const JsonValue& object, std::string_view key) {
  std::string text;
  for_each(object, key, [&](const JsonValue& item) { text = text_of(item); });
  return text;
}

// json0 gives a thing's name as a field, and json as the key that it is under.
template <class Visit>
void for_each_named(const JsonValue& object, std::string_view key, std::string_view own_field,
                    Visit visit) {
  for_each(object, key, [&](const JsonValue& item) {
    if (item.find(own_field)) {
      visit(text_at(item, "name"), item);
      return;
    }
    for (const auto& [name, body] : item.fields()) {
      if (body.is_object()) visit(std::string(name), body);
    }
  });
}

void read_chassis(const JsonValue& parent, Chassis& chassis) {
  for_each_named(parent, "chassis", "id", [&](const std::string& name, const JsonValue& body) {
    chassis.name = name;
    chassis.id = text_at(body, "id");
    for_each(body, "mgmt-ip", [&](const JsonValue& ip) { chassis.add_address(text_of(ip)); });
    for_each(body, "capability", [&](const JsonValue& capability) {
      if (flag_at(capability, "enabled")) chassis.add_capability(text_at(capability, "type"));
    });
  });
}

void read_json(const JsonValue& root, size_t line, View& view) {
  const auto read_local = [&](const JsonValue& parent) {
    for_each(parent, "local-chassis", [&](const JsonValue& c) { read_chassis(c, view.local); });
  };
  read_local(root);
  for_each(root, "lldp_loc_chassis", read_local);  // SONiC
  const auto read_interface = [&](const std::string& name, const JsonValue& body) {
    if (equal_ignoring_case(text_at(body, "via"), "unknown")) return;  // `show interfaces`
    Neighbour neighbour{line, name, body.name_at("rid")};
    read_chassis(body, neighbour.chassis);
    for_each(body, "port", [&](const JsonValue& port) {
      for_each(port, "id", [&](const JsonValue& id) {
        neighbour.port_id_type = text_at(id, "type");
        neighbour.port_id = text_of(id);
      });
      neighbour.port_description = text_at(port, "descr");
    });
    view.neighbours.push_back(std::move(neighbour));
  };
  for_each(root, "lldp", [&](const JsonValue& lldp) {
    for_each_named(lldp, "interface", "chassis", read_interface);
  });
}

void set_chassis_field(Chassis& chassis, std::string_view key, std::string_view value) {
  if (key == "name") chassis.name = value;
  if (is_one_of(key, {"mac", "local", "ip", "ifname"})) chassis.id = value;
  if (key == "mgmt-ip") chassis.add_address(value);
  if (key.ends_with(".enabled") && lower(value) == "on") {
    chassis.add_capability(take_until(key, "."));
  }
}

// lldp.eth0.chassis.name=leaf1. An interface's name may hold dots.
void read_key_value(std::string_view line, size_t number, View& view) {
  const std::string_view spelled = trim(take_until(line, "="));
  const std::string key = lower(spelled);
  const std::string_view value = trim(line);
  if (Scanner scanner(key); scanner.skip("local-chassis.chassis.")) {
    set_chassis_field(view.local, scanner.rest(), value);
    return;
  }
  constexpr size_t kPrefix = std::string_view("lldp.").size();
  size_t end = std::min(key.find(".chassis.", kPrefix), key.find(".port.", kPrefix));
  if (key.ends_with(".via") || key.ends_with(".rid")) end = key.size() - 4;
  if (end == std::string::npos || end <= kPrefix) return;
  const std::string_view interface = spelled.substr(kPrefix, end - kPrefix);
  Scanner field(std::string_view(key).substr(end + 1));

  const auto latest = std::ranges::find(view.neighbours.rbegin(), view.neighbours.rend(), interface,
                                        &Neighbour::interface);
  Neighbour& neighbour =
      latest == view.neighbours.rend() || field.skip("via")
          ? view.neighbours.emplace_back(Neighbour{number, std::string(interface)})
          : *latest;
  if (field.skip("rid")) {
    neighbour.rid = value;
  } else if (field.skip("chassis.")) {
    set_chassis_field(neighbour.chassis, field.rest(), value);
  } else if (field.skip("port.")) {
    if (field.rest() == "descr") neighbour.port_description = value;
    if (is_one_of(field.rest(), {"ifname", "ifalias", "local", "mac"})) {
      neighbour.port_id_type = field.rest();
      neighbour.port_id = value;
    }
  }
}

// SysName:      leaf1
void read_plain(std::string_view line, size_t number, View& view) {
  const std::string key = lower(take_until(line, ":"));
  line = trim(line);
  if (key == "interface" && contains(line, ",")) {
    view.neighbours.push_back({number, std::string(take_until(line, ","))});
  }
  Chassis& chassis = view.neighbours.empty() ? view.local : view.neighbours.back().chassis;
  Scanner value(line);
  if (key == "sysname") chassis.name = line;
  if (key == "mgmtip") chassis.add_address(line);
  if (key == "capability" && line.ends_with(" on")) chassis.add_capability(take_until(line, ","));
  if (key == "chassisid" && !value.word().empty()) chassis.id = value.rest();
  if (view.neighbours.empty()) return;
  Neighbour& neighbour = view.neighbours.back();
  if (key == "portdescr") neighbour.port_description = line;
  if (key == "portid") {
    neighbour.port_id_type = value.word();
    neighbour.port_id = value.rest();
  }
}

bool is_key_value(std::string_view line) {
  Scanner scanner(line);
  return (scanner.skip("lldp.") || scanner.skip("local-chassis.")) && contains(line, "=");
}

// The host in "root@gpu1:~# lldpctl" or "[root@gpu1 ~]# lldpctl". If the command is ssh, the prompt
// names a different host.
std::string host_in_prompt(std::string_view line) {
  const std::string_view prompt = line.substr(0, line.find_first_of("$#%>"));
  Scanner command(line.substr(prompt.size()));
  if (!Scanner(command).skip_past("lldp") || Scanner(command).skip_past("cat ")) return "";
  if (command.skip_past("ssh ")) {
    const std::string_view target = command.word();
    return target.starts_with('-') ? "" : std::string(target.substr(target.find('@') + 1));
  }
  Scanner scanner(prompt);
  if (!scanner.skip_past("@")) {  // "leaf1#show lldp neighbors"
    const bool is_of_switch =
        !prompt.empty() && !contains(prompt, " ") && Scanner(command.rest().substr(1)).skip("sh");
    return is_of_switch ? std::string(prompt.substr(0, prompt.find('('))) : "";
  }
  std::string_view rest = scanner.rest();
  return std::string(take_until(rest, ": ]"));
}

// gpu1 for gpu1.json, lldp-gpu1.txt or gpu1/lldp.json.
std::string host_in_path(std::string_view path) {
  const size_t slash = path.rfind('/');
  std::string name;
  for (std::string_view rest = path.substr(slash + 1); !rest.empty();) {
    const std::string_view before = rest;
    const std::string_view word = take_until(rest, "-_.");
    if (!is_one_of(lower(word), {"lldp", "lldpctl", "lldpcli", "neighbors", "neighbours", "json",
                                 "json0", "keyvalue", "kv", "txt", "out", "log", "gz"})) {
      name += before.substr(0, word.size() + 1);
    }
  }
  name.erase(name.find_last_not_of("-_.") + 1);
  if (!name.empty()) return name;
  const std::string_view folder = path.substr(0, slash == std::string_view::npos ? 0 : slash);
  name = folder.substr(folder.rfind('/') + 1);
  return words_of(name).size() > 1 ? name : std::string(path.substr(slash + 1));
}

class LldpReader {
 public:
  explicit LldpReader(const Document& document)
      : document_(document), builder_(document, Cabling::Basis::seen) {}

  Cabling read(const std::string& host) && {
    document_.for_each_line([&](std::string_view line, size_t number) { read_line(line, number); });
    for (auto& [name, source] : sources_) {
      if (!source.json.empty()) parse_json(source);
      std::string local = source.view.local.name.empty() ? name : source.view.local.name;
      add_view(source.view, host.empty() || sources_.size() > 1 ? local : host);
    }
    return std::move(builder_.cabling);
  }

 private:
  // The lines from one host. pdsh and clush mix those of many, each after "HOST: ".
  struct Source {
    View view;
    std::string json;
    size_t json_line = 0;
    int depth = 0;
  };

  void read_line(std::string_view line, size_t number) {
    std::string host = prompt_host_;
    Scanner scanner(line);
    if (const std::string_view label = scanner.word();
        label.ends_with(':') && !contains(label, "\"")) {
      const std::string name(label.substr(0, label.size() - 1));
      if (is_key_value(scanner.rest()) || scanner.rest().starts_with('{') ||
          (sources_.contains(name) && !name.empty())) {
        host = name;
        line = scanner.rest();
      }
    }
    const auto known = sources_.find(host);
    if (line.starts_with('{') || (known != sources_.end() && !known->second.json.empty())) {
      add_json_line(sources_[host], line, number);
    } else if (is_key_value(line)) {
      read_key_value(line, number, sources_[host].view);
    } else if (std::string prompted = host_in_prompt(line); !prompted.empty()) {
      prompt_host_ = std::move(prompted);
      table_.reset();
    } else if (const auto titled = LldpTable::under(line)) {
      table_ = titled;
    } else if (const auto row = table_ ? table_->row(line) : std::nullopt) {
      add_row(*row, number, sources_[host].view);
    } else if (known != sources_.end() || is_lldp_line(line) || Scanner(line).skip("ChassisID:")) {
      read_plain(line, number, sources_[host].view);
    }
    if (known != sources_.end() && known->second.view.neighbours.size() > 4096) {
      document_.refuse(number, "a host has more than 4,096 neighbours; give each host's own file");
    }
  }

  static void add_row(const LldpTable::Row& row, size_t line, View& view) {
    view.local.switchness = Cabling::kLikely;
    const bool is_mac = PortKey(row.neighbour_port).scheme == "mac";
    view.neighbours.push_back({.line = line,
                               .interface = std::string(row.port),
                               .chassis = {.name = std::string(row.neighbour)},
                               .port_id_type = is_mac ? "mac" : "",
                               .port_id = std::string(row.neighbour_port),
                               .port_description = std::string(is_mac ? row.description : "")});
  }

  void add_json_line(Source& source, std::string_view line, size_t number) {
    if (source.json.empty()) source.json_line = number;
    source.json.append(line) += '\n';
    bool in_string = false;
    for (size_t i = 0; i < line.size(); ++i) {
      if (line[i] == '\\') {
        ++i;
      } else if (line[i] == '"') {
        in_string = !in_string;
      } else if (!in_string) {
        source.depth += static_cast<int>(line[i] == '{') - static_cast<int>(line[i] == '}');
      }
    }
    if (source.depth <= 0) parse_json(source);
  }

  void parse_json(Source& source) {
    try {
      read_json(parser_.parse(source.json), source.json_line, source.view);
    } catch (const JsonSyntaxError& error) {
      document_.refuse(source.json_line + error.line - 1,
                       fmt::format("{}; save the output of `lldpctl -f json` again", error.what()));
    } catch (const Error& error) {
      document_.refuse(0, error.what());
    }
    source.json.clear();
    source.depth = 0;
  }

  Cabling::Index add_chassis(size_t line, const std::string& name, const Chassis& chassis) {
    const Cabling::Index index = builder_.device(line, name, chassis.switchness);
    Cabling::Device& device = builder_.cabling.devices[index];
    if (!chassis.id.empty()) device.chassis = lower(chassis.id);
    if (device.addresses.empty()) device.addresses = chassis.addresses;
    return index;
  }

  void add_view(const View& view, const std::string& host) {
    if (view.neighbours.empty()) return;
    const auto local =
        add_chassis(0, host.empty() ? host_in_path(document_.name) : host, view.local);
    builder_.cabling.devices[local].name_is_a_guess = host.empty();
    builder_.cabling.devices[local].survey = Cabling::Survey::switches;

    // A neighbour may omit its name on one port, and a new switch still has its vendor's default
    // name.
    const auto has_name = [](const Chassis& chassis) {
      return !is_one_of(short_name(chassis.name), {"", "localhost", "cumulus", "sonic"}) ||
             (!chassis.name.empty() && chassis.id.empty());
    };
    std::map<std::pair<std::string, std::string>, std::string> names;
    for (const Neighbour& n : view.neighbours) {
      if (has_name(n.chassis)) names[{n.rid, n.chassis.id}] = n.chassis.name;
    }
    for (const Neighbour& n : view.neighbours) {
      std::string name = has_name(n.chassis) ? n.chassis.name : names[{n.rid, n.chassis.id}];
      const bool is_nameless = name.empty();
      if (is_nameless) name = n.chassis.name + (n.chassis.name.empty() ? "" : "-") + n.chassis.id;
      if (name.empty()) continue;
      const Cabling::Index far = add_chassis(n.line, name, n.chassis);
      if (is_nameless) builder_.cabling.devices[far].name_is_a_guess = true;
      builder_.cable(n.line, {{local, n.interface}, {far, n.port()}});
    }
  }

  const Document& document_;
  CablingBuilder builder_;
  JsonParser parser_;
  std::map<std::string, Source> sources_;  // by host, which is empty until a prompt names one
  std::string prompt_host_;
  std::optional<LldpTable> table_;
};

}  // namespace

bool is_lldp_line(std::string_view line) {
  Scanner scanner(line);
  if (scanner.word().ends_with(':') && is_key_value(scanner.rest())) return true;
  const std::string start = lower(line.substr(0, 200));
  return is_key_value(line) || LldpTable::under(line) || contains(start, "\"lldp\"") ||
         contains(start, "\"local-chassis\"") ||
         (start.starts_with("interface:") && contains(start, "via:"));
}

Cabling read_lldp(const Document& document, const std::string& host) {
  return LldpReader(document).read(host);
}

}  // namespace graylink
