#include "wan/sites.hpp"

#include <algorithm>
#include <filesystem>
#include <sstream>

#include <absl/strings/numbers.h>
#include <absl/time/time.h>
#include <fmt/format.h>

#include "base/input_file.hpp"
#include "core/util/document.hpp"
#include "core/util/error.hpp"
#include "core/util/text.hpp"
#include "core/util/yaml_file.hpp"
#include "wan/log_lines.hpp"

namespace graylink::wan {
namespace {

constexpr size_t kMaxSites = 256;
constexpr size_t kMaxProgramBytes = 15;  // that the kernel keeps

using Node = YAML::Node;
using Fields = std::map<std::string, Node>;
using Keys = std::vector<std::string_view>;

constexpr auto kSections =
    std::to_array<std::string_view>({"sites", "circuits", "routes", "switches", "services",
                                     "workflows", "budget", "slot", "rows", "table_rows"});

class SitesReader {
 public:
  explicit SitesReader(std::string path) : path_(std::move(path)) {}

  Sites read(const Node& root) && {
    Fields top = fields(root, {kSections.begin(), kSections.end()});
    if (entries(top["sites"]).empty() || top["sites"].size() > kMaxSites) {
      refuse(root, "it needs from 1 to 256 sites; write `sites: {chicago: [10.1.0.0/16]}`");
    }
    for (const auto& [name, node] : entries(top["sites"])) add_site(name, node);
    sites_.switches = file_at(top["switches"]);
    for (const auto& [name, node] : entries(top["circuits"])) add_circuit(name, node);
    for (const Node& node : items(top["routes"])) add_route(node);
    route_neighbours(top["circuits"]);
    for (const auto& [name, node] : entries(top["services"])) add_service(name, node);
    Fields workflows = fields(top["workflows"], {"variables", "cgroups"});
    sites_.jobs = {texts(workflows["variables"]), texts(workflows["cgroups"])};
    take_seconds(top["slot"], sites_.layout.slot_s, 3600);
    take(top["rows"], sites_.most_rows, 2, 10'000);
    take(top["table_rows"], sites_.table_rows, 1, 1'000'000);
    if (!top["budget"].IsNull()) sites_.budget = budget(top["budget"]);
    return std::move(sites_);
  }

 private:
  [[noreturn]] void refuse(const Node& node, std::string_view problem) const {
    throw Error("{}:{}: {}", path_, line_of(node), problem);
  }

  std::string text(const Node& node) const {
    if (!node.IsNull() && !node.IsScalar()) refuse(node, "expected one value; put it in quotes");
    return std::string(trim(node.Scalar()));
  }

  // One value stands for a list of one.
  static std::vector<Node> items(const Node& node) {
    if (node.IsSequence()) return {node.begin(), node.end()};
    return std::vector<Node>(node.IsNull() ? 0 : 1, node);
  }

  std::vector<std::string> texts(const Node& node) const {
    std::vector<std::string> all;
    for (const Node& item : items(node)) all.push_back(text(item));
    return all;
  }

  std::vector<std::pair<std::string, Node>> entries(const Node& node) const {
    if (!node.IsNull() && !node.IsMap()) refuse(node, "expected names; write `NAME: VALUE`");
    std::vector<std::pair<std::string, Node>> all;
    std::set<std::string> seen;
    for (const auto& entry : node) {
      const std::string name = text(entry.first);
      if (name.empty() || name.size() > kMaxNameBytes || !seen.insert(lower(name)).second) {
        refuse(entry.first, quote(name) + " is empty, too long or repeated; give another name");
      }
      all.emplace_back(name, entry.second);
    }
    return all;
  }

  Fields fields(const Node& node, const Keys& known) const {
    Fields all;
    for (const auto& [name, value] : entries(node)) {
      std::string key = lower(name);
      std::ranges::replace(key, '-', '_');
      if (std::ranges::count(known, key) == 0) {
        refuse(value, fmt::format("{} is unknown; give {}", quote(name), fmt::join(known, ", ")));
      }
      all.emplace(key, value);
    }
    return all;
  }

  template <class T>
  void take(const Node& node, T& value, double least, double most) const {
    if (node.IsNull()) return;
    std::string digits = text(node);
    const bool is_percent = digits.ends_with('%');
    if (is_percent) digits.pop_back();
    double number = 0;
    const bool is_number = absl::SimpleAtod(digits, &number);
    if (is_percent) number /= 100;
    if (!is_number || std::isnan(number) || number < least || number > most) {
      refuse(node, fmt::format("{} does not fit; give a number from {} to {}", quote(text(node)),
                               least, most));
    }
    value = static_cast<T>(number);
  }

  void take_seconds(const Node& node, int64_t& seconds, int64_t most = 86'400) const {
    if (node.IsNull()) return;
    absl::Duration time;
    const bool parsed = absl::ParseDuration(lower(text(node)), &time);
    seconds = absl::ToInt64Seconds(time);
    if (!parsed || time != absl::Seconds(seconds) || seconds < 1 || seconds > most) {
      refuse(node, fmt::format("{} does not fit; give a time such as 5m, from 1s to {}h",
                               quote(text(node)), most / 3600));
    }
  }

  double rate(const Node& node) const {
    const std::string spelled = lower(text(node));
    const size_t unit = std::min(spelled.find_first_not_of("0123456789. "), spelled.size());
    const size_t power = std::string_view("kmgt").find(spelled[unit]);
    double number = 0;
    if (!absl::SimpleAtod(spelled.substr(0, unit), &number) || number <= 0 ||
        power == std::string_view::npos ||
        !is_one_of(spelled.substr(unit + 1), {"", "bit", "bit/s", "bps"})) {
      refuse(node, quote(text(node)) + " is no rate; write it as 100gbit or 500mbit");
    }
    return number * std::pow(1000, power + 1);
  }

  std::string file_at(const Node& node) const {
    if (node.IsNull()) return "";
    return std::filesystem::path(path_).parent_path() / text(node);
  }

  SitePair ends(const Node& node, const Node& parent) const {
    const std::vector<std::string> names = texts(node);
    if (names.size() != 2) refuse(parent, "it needs two sites; write `between: [A, B]`");
    SitePair pair{sites_.site_called(names[0]), sites_.site_called(names[1])};
    if (pair.first.empty() || pair.second.empty() || pair.first == pair.second) {
      refuse(node, fmt::format("{} and {} are not two sites; name two of those under `sites`",
                               quote(names[0]), quote(names[1])));
    }
    return pair;
  }

  void add_site(const std::string& name, const Node& node) {
    sites_.layout.sites.push_back(name);
    for (const Node& item : items(node)) {
      const std::optional<Prefix> prefix = Prefix::parse(text(item));
      if (!prefix) refuse(item, quote(text(item)) + " is no network; write it as 10.1.0.0/16");
      if (const auto [held, is_new] = sites_.prefixes.emplace(*prefix, name);
          held->second != name) {
        refuse(item, fmt::format("{} is also in {}; keep it in one site", quote(text(item)),
                                 quote(held->second)));
      }
      sites_.prefix_lengths.insert(prefix->bits);
    }
  }

  void add_circuit(const std::string& name, const Node& node) {
    Fields given = fields(node, {"between", "capacity", "ports", "mtu", "header_bytes"});
    Circuit circuit{name};
    std::tie(circuit.a, circuit.b) = ends(given["between"], node);
    if (!given["capacity"].IsNull()) circuit.bits_per_second = rate(given["capacity"]);
    take(given["mtu"], circuit.mtu, 576, 65'535);
    take(given["header_bytes"], circuit.header_bytes, 0, 500);
    for (const std::string& port : texts(given["ports"])) {
      const size_t colon = port.find(':');
      if (colon == std::string::npos || sites_.switches.empty()) {
        refuse(given["ports"], "write each port as SWITCH:PORT, and name a file under `switches`");
      }
      circuit.ports.emplace_back(port.substr(0, colon), port.substr(colon + 1));
    }
    sites_.layout.circuits.push_back(std::move(circuit));
  }

  void set_route(const SitePair& pair, const std::vector<Link>& links) {
    sites_.layout.routes[pair] = links;
    std::vector<Link>& back = sites_.layout.routes[{pair.second, pair.first}];
    back.clear();
    for (const Link& link : links) back.insert(back.begin(), link.reversed());
  }

  void add_route(const Node& node) {
    Fields given = fields(node, {"between", "over"});
    const SitePair pair = ends(given["between"], node);
    const std::vector<Circuit>& circuits = sites_.layout.circuits;
    std::vector<Link> links;
    std::string at = pair.first;
    for (const std::string& name : texts(given["over"])) {
      const auto circuit = std::ranges::find_if(
          circuits, [&](const Circuit& it) { return equal_ignoring_case(it.name, name); });
      if (circuit == circuits.end() || (circuit->a != at && circuit->b != at)) {
        refuse(node, fmt::format("{} is no circuit at {}; list them in order from {}", quote(name),
                                 quote(at), quote(pair.first)));
      }
      links.push_back({circuit->name, at, circuit->a == at ? circuit->b : circuit->a});
      at = links.back().to_site;
    }
    if (at != pair.second) refuse(node, "the route ends at " + quote(at) + "; add to `over`");
    set_route(pair, links);
  }

  // Two sites with a circuit between them use it, unless a route says otherwise.
  void route_neighbours(const Node& node) {
    const auto stated = sites_.layout.routes;
    for (const Circuit& circuit : sites_.layout.circuits) {
      const SitePair pair{circuit.a, circuit.b};
      if (stated.contains(pair)) continue;
      if (sites_.layout.routes.contains(pair)) {
        refuse(node, fmt::format("two circuits join {} and {}; choose one under `routes`, or if "
                                 "they share the load, make them one circuit with both ports",
                                 quote(circuit.a), quote(circuit.b)));
      }
      set_route(pair, {{circuit.name, circuit.a, circuit.b}});
    }
  }

  void add_service(const std::string& name, const Node& node) {
    if (is_one_of(lower(name), {"tcp", "udp", "nfs"})) {
      refuse(node, quote(name) + " is a recorder's name; call the service something else");
    }
    Fields given = fields(node, {"programs", "ports", "log", "columns", "fixed"});
    Service service{.name = name, .log = file_at(given["log"])};
    for (const std::string& program : texts(given["programs"])) {
      service.programs.insert(program.substr(program.rfind('/') + 1, kMaxProgramBytes));
    }
    for (const Node& item : items(given["ports"])) {
      int64_t port = 0;
      take(item, port, 1, 65'535);
      service.ports.insert(port);
    }
    const Keys columns(LogLines::kColumns.begin(), LogLines::kColumns.end());
    for (const auto& [key, it] : fields(given["columns"], columns)) service.columns[key] = text(it);
    for (const auto& [key, it] : fields(given["fixed"], columns)) service.fixed[key] = text(it);
    sites_.services.push_back(std::move(service));
  }

  BudgetRules budget(const Node& node) const {
    Fields given = fields(
        node, {"act", "command", "webhook", "saturated", "after", "hold", "longest_hold",
               "cool_down", "least_coverage", "least_share", "exempt_users", "exempt_workflows"});
    BudgetRules rules{.command = texts(given["command"]), .webhook = text(given["webhook"])};
    if (!given["act"].IsNull() && !YAML::convert<bool>::decode(given["act"], rules.acts)) {
      refuse(given["act"], "`act` is neither true nor false; give one of those");
    }
    if (rules.acts && rules.command.empty() && rules.webhook.empty()) {
      refuse(node, "the budget has no way to act; give it a `command` or a `webhook`");
    }
    take(given["saturated"], rules.saturated, 0.1, 1);
    take(given["least_coverage"], rules.least_coverage, 0.5, 1);
    take(given["least_share"], rules.least_share, 0, 1);
    take_seconds(given["after"], rules.after_s);
    take_seconds(given["hold"], rules.hold_s);
    take_seconds(given["longest_hold"], rules.longest_hold_s);
    take_seconds(given["cool_down"], rules.cool_down_s);
    for (const std::string& it : texts(given["exempt_users"])) rules.exempt_users.insert(it);
    for (const std::string& it : texts(given["exempt_workflows"]))
      rules.exempt_workflows.insert(it);
    return rules;
  }

  std::string path_;
  Sites sites_;
};

Sites sites_in(LineReader& lines) {
  const YamlFormat format{.keys = kSections,
                          .remedy = "indent with spaces, and put IPv6 networks in quotes"};
  return SitesReader(lines.name()).read(read_yaml(lines, format));
}

}  // namespace

std::string Sites::site_of(const Address& address) const {
  for (const unsigned bits : prefix_lengths) {
    const auto found = prefixes.find(Prefix::around(address, bits));
    if (found != prefixes.end()) return found->second;
  }
  return "";
}

std::string Sites::site_called(std::string_view name_or_address) const {
  for (const std::string& site : layout.sites) {
    if (equal_ignoring_case(site, name_or_address)) return site;
  }
  const std::optional<Address> address = Address::parse(name_or_address);
  return address ? site_of(*address) : "";
}

Sites parse_sites(const std::string& text, const std::string& path) {
  std::stringbuf bytes(text);
  LineReader lines(bytes, path);
  return sites_in(lines);
}

Sites read_sites(const std::string& path) {
  InputFile file(path);
  LineReader lines(file, path);
  return sites_in(lines);
}

}  // namespace graylink::wan
