#include <algorithm>

#include "core/util/text.hpp"
#include "service/page/grouping.hpp"
#include "service/page/snapshot.hpp"

// The drawing of the fabric or of a part of it, and the table of that part's cables.
namespace graylink::service {
namespace {

constexpr size_t kMaxMarks = 48;
constexpr size_t kWorstCables = 10;
constexpr size_t kMaxOwnCables = 160;

using Nodes = std::vector<NodeId>;

struct Focus {
  Nodes nodes;  // none for the whole fabric
  std::string_view kind = "fabric";
  std::string title;
};

Focus focus_of(const PageSnapshot& snapshot, const Query& query) {
  const FabricLayout& layout = *snapshot.layout;
  if (const std::string_view host = query.text("host"); !host.empty()) {
    Nodes nics = layout.rows().front();
    const bool escaped = host.find("\\x") != std::string_view::npos;
    std::erase_if(nics, [&](NodeId nic) {
      const std::string& own = snapshot.fabric().node(nic).host;
      return !equal_ignoring_case(own, host) && !(escaped && printable(own) == host);
    });
    if (nics.empty()) throw NotFound("The fabric has no NIC of a host named {}.", quote(host));
    return {std::move(nics), "host", printable(host)};
  }
  if (query.text("first").empty()) return {};
  const NodeId first = snapshot.node_named(query.text("first"));
  const NodeId last = query.text("last").empty() ? first : snapshot.node_named(query.text("last"));
  if (first == last)
    return {{first}, layout.tier(first) == 0 ? "NIC" : "switch", snapshot.name(first)};
  if (layout.tier(first) != layout.tier(last) || layout.position(first) > layout.position(last)) {
    throw NotFound("The fabric has changed, and no longer has this group.");
  }
  const auto row = layout.rows()[layout.tier(first)].begin();
  return {{row + layout.position(first), row + layout.position(last) + 1},
          "group",
          fmt::format("{} … {}", snapshot.name(first), snapshot.name(last))};
}

// The nodes that findings are about, those of the likeliest suspects first.
Nodes nodes_to_single_out(const PageSnapshot& snapshot) {
  const Topology& fabric = snapshot.fabric();
  Nodes nodes;
  const auto add = [&](const Suspect& suspect) {
    if (suspect.id == Suspect::kOffFabric) return;
    if (suspect.kind == Suspect::Kind::link) {
      nodes.insert(nodes.end(), {fabric.from(suspect.id).node, fabric.to(suspect.id).node});
    } else if (suspect.kind != Suspect::Kind::host) {
      nodes.push_back(suspect.id);
    }
  };
  for (const Finding& finding : snapshot.verdict().findings) add(finding.suspect);
  // A host's NICs, if they are few enough to be told apart.
  Nodes marked = snapshot.layout->rows().front();
  std::erase_if(marked, [&](NodeId nic) { return !is_suspect(snapshot.nodes[nic]); });
  if (marked.size() <= 2) nodes.insert(nodes.end(), marked.begin(), marked.end());
  for (const Finding& finding : snapshot.verdict().findings) {
    std::ranges::for_each(finding.alternatives, add);
  }
  return nodes;
}

Json boxes_json(const PageSnapshot& snapshot, const Grouping& grouping, const Focus& focus) {
  const auto is_focus = [&](NodeId node) {
    return std::ranges::binary_search(focus.nodes, snapshot.layout->position(node), {},
                                      [&](NodeId each) { return snapshot.layout->position(each); });
  };
  Json boxes = Json::array();
  for (const Grouping::Box& box : grouping.boxes) {
    LinkState state = LinkState::healthy;
    for (const NodeId node : box.nodes) state = std::max(state, snapshot.nodes[node]);
    const bool in_row = !focus.nodes.empty() && snapshot.layout->tier(focus.nodes[0]) == box.tier;
    Json json = {{"tier", box.tier},
                 {"name", snapshot.name(box.nodes.front())},
                 {"count", box.nodes.size()},
                 {"state", name_of(state)},
                 {"scope", snapshot.scope_query(box.first, box.last)}};
    if (box.nodes.size() > 1) json["last"] = snapshot.name(box.nodes.back());
    if (in_row && focus.kind != "group" && is_focus(box.nodes.front())) json["focus"] = true;
    boxes.push_back(std::move(json));
  }
  return boxes;
}

// Each is [lower box, upper box, cables, unobserved links].
Json bundles_json(const PageSnapshot& snapshot, const Grouping& grouping) {
  const Topology& fabric = snapshot.fabric();
  const size_t count = grouping.boxes.size();
  Json bundles = Json::array();
  for (uint32_t lower = 0; lower < count; ++lower) {
    std::vector<std::pair<size_t, size_t>> sums(lower);
    for (const NodeId node : grouping.boxes[lower].nodes) {
      for (const LinkId link : fabric.links_from(node)) {
        const uint32_t upper = grouping.box_of[fabric.to(link).node];
        if (upper >= lower) continue;
        ++sums[upper].first;
        for (const LinkId way : {link, reverse(link)}) {
          if (snapshot.links[way] == LinkState::unobserved) ++sums[upper].second;
        }
      }
    }
    for (uint32_t upper = 0; upper < lower; ++upper) {
      const auto [cables, unobserved] = sums[upper];
      if (cables > 0) bundles.push_back({lower, upper, cables, unobserved});
    }
  }
  return bundles;
}

// The suspect links, each from one box to another. The likeliest of every finding comes first.
Json marks_json(const PageSnapshot& snapshot, const Grouping& grouping) {
  const std::vector<Finding>& findings = snapshot.verdict().findings;
  Json marks = Json::array();
  const auto add = [&](const Suspect& suspect, size_t index) {
    const Finding& finding = findings[index];
    if (!suspect.is_fabric_link() || marks.size() == kMaxMarks ||
        suspect.is_reverse_of(finding.suspect)) {
      return;
    }
    const uint32_t from = grouping.box_of[snapshot.fabric().from(suspect.id).node];
    const uint32_t to = grouping.box_of[snapshot.fabric().to(suspect.id).node];
    if (from == Grouping::kOutside || to == Grouping::kOutside || from == to) return;
    const bool either_way = std::ranges::any_of(
        finding.alternatives, [&](const Suspect& other) { return other.is_reverse_of(suspect); });
    marks.push_back({{"from", from},
                     {"to", to},
                     {"number", number_of(snapshot.verdict(), index)},
                     {"finding", key_of(finding)},
                     {"certain", finding.names_one_cable()},
                     {"likeliest", &suspect == &finding.suspect},
                     {"either_way", either_way},
                     {"symptom", name_of(finding.symptom)},
                     {"added_delay_us", figure(finding.added_delay_us)},
                     {"loss_rate", figure(finding.loss_rate)},
                     {"rate_gbps", figure(finding.rate_gbps)},
                     {"link", snapshot.link_query(suspect.id)}});
  };
  for (size_t i = 0; i < findings.size(); ++i) add(findings[i].suspect, i);
  for (size_t i = 0; i < findings.size(); ++i) {
    for (const Suspect& other : findings[i].alternatives) add(other, i);
  }
  return marks;
}

// The worst cables of a group, each given by its worse direction.
std::vector<LinkId> worst_cables(const PageSnapshot& snapshot, const Focus& focus) {
  std::vector<bool> touched(snapshot.links.size() / 2, focus.nodes.empty());
  for (const NodeId node : focus.nodes) {
    for (const LinkId link : snapshot.fabric().links_from(node)) touched[link / 2] = true;
  }
  using Badness = std::tuple<LinkState, double, double, int64_t>;
  const auto badness = [&](LinkId link) -> Badness {
    const LinkState state = snapshot.links[link];
    return {is_suspect(state) ? state : LinkState::healthy,
            snapshot.sums[link].loss_rate().value_or(-1),
            snapshot.sums[link].delay_us().value_or(0), -int64_t{link}};
  };
  std::vector<Badness> ranked;
  for (LinkId link = 0; link < snapshot.links.size(); link += 2) {
    if (touched[link / 2]) ranked.push_back(std::max(badness(link), badness(reverse(link))));
  }
  std::vector<LinkId> worst(std::min(ranked.size(), kWorstCables));
  std::ranges::partial_sort(ranked, ranked.begin() + std::ssize(worst), std::greater());
  for (size_t i = 0; i < worst.size(); ++i) worst[i] = static_cast<LinkId>(-std::get<3>(ranked[i]));
  return worst;
}

// Every cable of one switch, NIC or host: the suspects, and then from the top row down.
std::vector<LinkId> own_cables(const PageSnapshot& snapshot, const Focus& focus) {
  std::vector<LinkId> links;
  for (const NodeId node : focus.nodes) {
    std::ranges::copy(snapshot.fabric().links_from(node), std::back_inserter(links));
  }
  std::ranges::sort(links, {}, [&](LinkId link) {
    const NodeId peer = snapshot.fabric().to(link).node;
    return std::tuple(!is_suspect(std::max(snapshot.links[link], snapshot.links[reverse(link)])),
                      ~snapshot.layout->tier(peer), snapshot.layout->position(peer), link);
  });
  links.resize(std::min(links.size(), kMaxOwnCables));
  return links;
}

}  // namespace

Json fabric_scene(const PageSnapshot& snapshot, const Query& query) {
  const Focus focus = focus_of(snapshot, query);
  const Grouping grouping =
      group_fabric(*snapshot.layout, focus.nodes, nodes_to_single_out(snapshot));
  Json tiers = Json::array();
  for (uint32_t tier = 0; tier < snapshot.layout->rows().size(); ++tier) {
    tiers.push_back(snapshot.layout->tier_name(tier));
  }
  const bool single = focus.kind != "fabric" && focus.kind != "group";
  Json cables = Json::array();
  for (const LinkId link : single ? own_cables(snapshot, focus) : worst_cables(snapshot, focus)) {
    cables.push_back(snapshot.cable(link));
  }
  Json scene = {{"kind", focus.kind},
                {"title", focus.title},
                {"tiers", std::move(tiers)},
                {"marks", marks_json(snapshot, grouping)},
                {"boxes", boxes_json(snapshot, grouping, focus)},
                {"bundles", bundles_json(snapshot, grouping)},
                {"cables", std::move(cables)}};
  if (focus.kind == "NIC") {
    const std::string host = printable(snapshot.fabric().node(focus.nodes.front()).host);
    if (!host.empty()) scene["host"] = {{"scope", {{"host", host}}}};
  }
  return scene;
}

}  // namespace graylink::service
