#include <algorithm>
#include <set>

#include <absl/strings/ascii.h>

#include "core/util/text.hpp"
#include "service/page/snapshot.hpp"

// The lists that are too long to send whole: unobserved links, agents and names.
namespace graylink::service {
namespace {

constexpr size_t kPageRows = 10;
constexpr size_t kMaxResults = 12;

// Where a name holds what is being looked for, in any case.
class Filter {
 public:
  explicit Filter(const Query& query) : wanted_(query.text("q")) {
    absl::StripAsciiWhitespace(&wanted_);
    absl::AsciiStrToLower(&wanted_);
  }

  // 0 for all of the text, 1 for its start, 2 for elsewhere.
  std::optional<int> rank(std::string_view text) const {
    if (wanted_.empty()) return 2;
    const auto found = std::ranges::search(text, wanted_, {}, absl::ascii_tolower);
    if (found.empty()) return is_fuller_name_of(text) ? std::optional(1) : std::nullopt;
    if (found.begin() != text.begin()) return 2;
    return text.size() == wanted_.size() ? 0 : 1;
  }

  bool passes(std::string_view text) const { return rank(text).has_value(); }

 private:
  // As gpu19.example.com is of gpu19, and leaf6:swp7 of leaf6.
  bool is_fuller_name_of(std::string_view text) const {
    return !text.empty() && !canonical_ip(wanted_) &&
           same_host(text, std::string_view(wanted_).substr(0, wanted_.find(':')));
  }

  std::string wanted_;
};

// One page of the items in `order`, which is worked out only as far as that page.
template <class Item, class Order, class Convert>
Json page_of(std::vector<Item> items, const Query& query, Order order, Convert convert) {
  const size_t last_page = items.empty() ? 0 : (items.size() - 1) / kPageRows * kPageRows;
  const size_t offset = std::min(query.number("offset", 0), last_page);
  const size_t end = std::min(offset + kPageRows, items.size());
  std::ranges::partial_sort(items, items.begin() + static_cast<ptrdiff_t>(end), order);
  Json rows = Json::array();
  for (size_t i = offset; i < end; ++i) rows.push_back(convert(items[i]));
  return {{"total", items.size()}, {"offset", offset}, {"size", kPageRows}, {"rows", rows}};
}

struct Match {
  int rank = 0;
  std::string_view name;
  std::optional<NodeId> node;  // a host has none
  std::string_view by;         // the address or GUID that matched
};

std::optional<Match> match_node(const Filter& filter, const Node& node, NodeId id) {
  if (const auto rank = filter.rank(node.name)) return Match{*rank, node.name, id};
  for (const std::string& address : node.addresses) {
    if (const auto rank = filter.rank(address)) return Match{*rank, node.name, id, address};
  }
  if (const auto rank = filter.rank(node.guid)) return Match{*rank, node.name, id, node.guid};
  return std::nullopt;
}

}  // namespace

Json unobserved_links(const PageSnapshot& snapshot, const Query& query) {
  const Topology& fabric = snapshot.fabric();
  const FabricLayout& layout = *snapshot.layout;
  const Filter filter(query);
  std::vector<LinkId> links = snapshot.verdict().unobserved;
  std::erase_if(links, [&](LinkId link) {
    return !filter.passes(fabric.node(fabric.from(link).node).name) &&
           !filter.passes(fabric.node(fabric.to(link).node).name);
  });
  // Switches first, since a link of theirs carries many hosts' traffic.
  const auto place = [&](LinkId link) {
    const NodeId from = fabric.from(link).node;
    const NodeId to = fabric.to(link).node;
    return std::tuple(layout.tier(from) == 0 || layout.tier(to) == 0, layout.tier(from),
                      layout.position(from), layout.position(to), link);
  };
  return page_of(
      std::move(links), query, [&](LinkId a, LinkId b) { return place(a) < place(b); },
      [&](LinkId link) { return snapshot.cable(link); });
}

Json agent_list(const PageSnapshot& snapshot, const Query& query) {
  const Filter filter(query);
  std::vector<const AgentHealth*> agents;
  for (const AgentHealth& agent : snapshot.view->agents) {
    if (filter.passes(agent.host)) agents.push_back(&agent);
  }
  const auto worst_first = [](const AgentHealth* a, const AgentHealth* b) {
    return a->state != b->state ? a->state > b->state : natural_less(a->host, b->host);
  };
  return page_of(std::move(agents), query, worst_first, [&](const AgentHealth* agent) -> Json {
    Json problems = Json::array();
    for (const std::string& problem : agent->problems) problems.push_back(printable(problem));
    return {{"host", printable(agent->host)},
            {"version", printable(agent->version)},
            {"state", name_of(agent->state)},
            {"quiet_s", figure(std::max(snapshot.view->now - agent->last_heard, 0.0))},
            {"nics", agent->nics},
            {"problems", problems},
            {"cpu_ratio", figure(agent->cpu_ratio)},
            {"resident_bytes", figure(agent->resident_bytes)},
            {"spooled_bytes", figure(agent->spooled_bytes)}};
  });
}

// All that a saved page searches. Each is its kind, its name, and then its addresses and GUID.
Json name_list(const PageSnapshot& snapshot, const Query& /*query*/) {
  Json names = Json::array();
  std::set<std::string_view> hosts;
  for (const Node& node : snapshot.fabric().nodes()) {
    Json& json =
        names.emplace_back(Json::array({node.is_nic() ? "NIC" : "switch", printable(node.name)}));
    for (const std::string& address : node.addresses) json.push_back(printable(address));
    if (!node.guid.empty()) json.push_back(printable(node.guid));
    if (!node.host.empty() && node.host != node.name && hosts.insert(node.host).second)
      names.push_back(Json::array({"host", printable(node.host)}));
  }
  return names;
}

Json search(const PageSnapshot& snapshot, const Query& query) {
  const Filter filter(query);
  const std::vector<Node>& nodes = snapshot.fabric().nodes();
  std::vector<Match> matches;
  std::set<std::string_view> hosts;
  for (NodeId id = 0; id < nodes.size(); ++id) {
    const Node& node = nodes[id];
    if (const auto match = match_node(filter, node, id)) matches.push_back(*match);
    if (node.host.empty() || node.host == node.name) continue;
    const auto rank = filter.rank(node.host);
    if (rank && hosts.insert(node.host).second) matches.push_back({*rank, node.host});
  }
  const auto shown =
      matches.begin() + static_cast<ptrdiff_t>(std::min(matches.size(), kMaxResults));
  std::ranges::partial_sort(matches, shown, [](const Match& a, const Match& b) {
    if (a.rank != b.rank) return a.rank < b.rank;
    if (a.name.size() != b.name.size()) return a.name.size() < b.name.size();
    return natural_less(a.name, b.name);
  });
  Json results = Json::array();
  for (const Match& match : std::span(matches.begin(), shown)) {
    Json result = {{"name", printable(match.name)},
                   {"kind", "host"},
                   {"by", printable(match.by)},
                   {"scope", {{"host", printable(match.name)}}}};
    if (match.node) {
      result["kind"] = nodes[*match.node].is_nic() ? "NIC" : "switch";
      result["scope"] = snapshot.scope_query(*match.node, *match.node);
      const std::string_view text = query.text("q");
      const std::string_view port = text.substr(std::min(text.size(), text.find(':') + 1));
      if (const std::optional<LinkId> link = snapshot.fabric().link_into(*match.node, port)) {
        result["by"] = "port " + printable(port_label(snapshot.fabric().to(*link)));
        result["link"] = snapshot.link_query(reverse(*link));
      }
    }
    results.push_back(std::move(result));
  }
  return {{"total", matches.size()}, {"results", results}};
}

}  // namespace graylink::service
