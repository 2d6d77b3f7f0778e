#include "service/page/site.hpp"

#include <set>

#include <gmock/gmock.h>
#include <rapidcheck.h>

#include "core/util/error.hpp"
#include "core/util/json_writer.hpp"
#include "service/page/grouping.hpp"
#include "tests/page/fabrics.hpp"

namespace graylink::service {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;

class SiteTest : public testing::Test {
 protected:
  PageAnswer get(const std::string& target) const {
    return site.answer(target).value_or(PageAnswer{.status = 0});
  }

  Json ask(const std::string& question) const {
    const PageAnswer answer = get("/api/v1/page/" + question);
    EXPECT_EQ(answer.status, 200) << answer.body;
    return Json::parse(answer.body);
  }

  static std::vector<std::string> names(const Json& list, const char* key = "name") {
    std::vector<std::string> all;
    for (const Json& item : list) all.push_back(item[key]);
    return all;
  }

  std::vector<LinkSample> samples;
  Site site{[this](const Topology&, LinkId, double since) {
    if (samples.empty()) throw Error("the database is down");
    std::vector<LinkSample> recent = samples;
    std::erase_if(recent, [&](const LinkSample& sample) { return sample.end <= since; });
    return recent;
  }};
};

TEST_F(SiteTest, OnlyThePagesOwnFilesArePublic) {
  EXPECT_THAT(get("/?x").headers, Contains(Pair("Content-Security-Policy", HasSubstr("'none'"))));
  EXPECT_THAT(get("/page/main.js").headers,
              Contains(Pair("Content-Type", HasSubstr("javascript"))));
  EXPECT_EQ(get("/page/../api/v1/page/overview").status, 404);
  EXPECT_FALSE(site.answer("/metrics"));
  EXPECT_TRUE(Site::is_public("/") && Site::is_public("/page/page.css"));
  EXPECT_FALSE(Site::is_public("/api/v1/page/overview") || Site::is_public("/metrics"));
}

TEST_F(SiteTest, SaysWhatIsWrongWithAQuestion) {
  EXPECT_EQ(get("/api/v1/page/overview").status, 503);
  site.update(view_of(second_of(clos({}), 1)));
  for (const auto& [question, status] :
       std::map<std::string, unsigned>{{"nothing", 404},
                                       {"fabric?first=leaf9", 404},
                                       {"fabric?first=leaf3&last=leaf1", 404},
                                       {"fabric?first=leaf1&last=spine1", 404},
                                       {"fabric?host=gpu99", 404},
                                       {"fabric?first=%zz", 404},
                                       {"heat?src_first=spine1&src_last=leaf1", 404},
                                       {"agents?offset=-1", 400},
                                       {"link?from=leaf1&to=leaf2", 404},
                                       {"link?from=leaf1&to=spine1&cable=1", 404},
                                       {"link?from=leaf1&to=spine1", 503}}) {
    const PageAnswer answer = get("/api/v1/page/" + question);
    EXPECT_EQ(answer.status, status) << question;
    EXPECT_TRUE(Json::parse(answer.body)["error"].is_string());
  }
}

TEST_F(SiteTest, AHubThatKnowsNothingStillAnswers) {
  site.update(std::make_shared<HubView>());
  for (const char* question :
       {"overview", "fabric", "heat", "unobserved", "agents", "search?q=a"}) {
    EXPECT_TRUE(ask(question).is_object());
  }
}

TEST_F(SiteTest, ALargeFabricIsGroupedAroundTheBadLink) {
  const auto fabric = clos({.pods = 8, .leaves = 16, .spines = 8, .cores = 8, .nics = 4});
  Verdict verdict = second_of(fabric, 1);
  verdict.findings = {slow_link(*fabric, "spine11", "leaf27")};
  site.update(view_of(verdict));

  const Json whole = ask("fabric");
  const Json& mark = whole["marks"].at(0);
  EXPECT_EQ(whole["boxes"][mark["from"].get<size_t>()]["name"], "spine11");
  EXPECT_EQ(whole["boxes"][mark["to"].get<size_t>()]["name"], "leaf27");
  EXPECT_EQ(whole["boxes"].size(), 8 + 9 + 9 + 9);  // planes; and pods, with the two that stand out
  EXPECT_EQ(whole["cables"][0]["link"], Json({{"from", "spine11"}, {"to", "leaf27"}}));

  const Json pod = ask("fabric?first=leaf3&last=leaf123");
  EXPECT_THAT(names(pod["boxes"]),
              testing::IsSupersetOf({"spine3", "spine11", "leaf11", "leaf27"}));
  EXPECT_THAT(names(pod["boxes"]), testing::Not(Contains("leaf4")));
  EXPECT_EQ(ask("fabric?first=LEAF27")["cables"].size(), 8 + 4);
}

TEST_F(SiteTest, AManagerOnASpineDoesNotMakeItALeaf) {
  const auto fabric = clos({.leaves = 6, .nics = 4});
  fabric->add_cable({fabric->add_node({Node::Kind::nic, "ufm"})}, {node_named(*fabric, "spine1")});
  const FabricLayout layout(fabric);
  EXPECT_EQ(layout.rows().size(), 3);
  EXPECT_EQ(layout.tier(node_named(*fabric, "spine1")), 2);
}

// Whatever the graph, a view has few boxes, no node twice, and a way down to every node.
TEST(Grouping, EveryNodeCanBeReached) {
  EXPECT_TRUE(rc::check([] {
    const auto fabric = std::make_shared<Topology>();
    const NodeId nodes = *rc::gen::resize(100, rc::gen::inRange(1U, 150U));
    const NodeId nics = *rc::gen::resize(100, rc::gen::inRange(0U, nodes + 1));
    for (NodeId n = 0; n < nodes; ++n) {
      fabric->add_node(
          {n < nics ? Node::Kind::nic : Node::Kind::network_switch, fmt::format("n{}", n)});
    }
    const auto any_node = rc::gen::resize(100, rc::gen::inRange(0U, nodes));
    for (const auto& [a, b] : *rc::gen::container<std::vector<std::pair<NodeId, NodeId>>>(
             rc::gen::pair(any_node, any_node))) {
      if (a != b) fabric->add_cable({a}, {b});
    }
    const FabricLayout layout(fabric);
    const std::vector<NodeId> singled{*any_node, *any_node};
    std::set<NodeId> alone;
    std::set<std::pair<NodeId, NodeId>> opened;
    for (std::vector<std::span<const NodeId>> views{{}}; !views.empty();) {
      const Grouping grouping = group_fabric(layout, views.back(), singled);
      views.pop_back();
      std::set<NodeId> shown;
      for (const Grouping::Box& box : grouping.boxes) {
        RC_ASSERT(std::ranges::count(grouping.boxes, box.tier, &Grouping::Box::tier) <= 64 + 8);
        for (const NodeId node : box.nodes) RC_ASSERT(shown.insert(node).second);
        if (box.nodes.size() == 1) {
          alone.insert(box.first);
        } else if (opened.emplace(box.first, box.last).second) {
          const auto row = layout.rows()[layout.tier(box.first)].begin();
          views.emplace_back(row + layout.position(box.first), row + layout.position(box.last) + 1);
        }
      }
    }
    RC_ASSERT(alone.size() == nodes);
  }));
}

TEST_F(SiteTest, TheHeatMapShowsTheSlowestFlowAndOpensUp) {
  const auto fabric = clos({.leaves = 64, .nics = 1});
  const auto nic = [&](int n) { return node_named(*fabric, fmt::format("gpu{}/nic0", n)); };
  Verdict verdict = second_of(fabric, 1);
  verdict.flow_readings = {{nic(3), nic(1), 100, 4, 60, 50}, {nic(4), nic(2), 300, 0, 10, 0}};
  site.update(view_of(verdict));
  const Json whole = ask("heat");
  EXPECT_EQ(whole["cells"].size(), 32 * 32);
  EXPECT_EQ(whole["cells"][32], Json({2, 50, 0.01, 35}));
  EXPECT_TRUE(whole["cells"][1].is_null());
  EXPECT_EQ(ask("heat?src_first=leaf3&src_last=leaf4&dst_first=leaf1&dst_last=leaf2")["cells"],
            Json::parse("[[1,50,0.04,60], null, null, [1,0,0,10]]"));
}

TEST_F(SiteTest, ALongHistoryIsMergedWithoutLosingAPacket) {
  const auto view = view_of(second_of(clos({}), 1));
  site.update(view);
  for (int ago = 7200; ago > 0; --ago) {
    samples.push_back({view->now - ago, view->now - ago + 1, {10, 1, 5, true}});
  }
  const Json out = ask("link?from=leaf1&to=spine1&seconds=3600")["out"];
  EXPECT_EQ(out.size(), 300);
  EXPECT_EQ(out[0], Json({view->now - 3600, view->now - 3588, 120, 12, 5}));
}

TEST_F(SiteTest, AClosedFindingFindsItsLinkInANewFabric) {
  const auto view = view_of(second_of(clos({.nics = 5}), 1));
  view->closed = {slow_link(*clos({}), "leaf2", "spine1"),
                  slow_link(*clos({.leaves = 9}), "leaf9", "spine1")};
  view->closed[0].suspect.from_port = "swp6";
  view->closed[0].ended = 7;
  view->clock_offset = 1000;
  site.update(view);
  const Json closed = ask("overview")["closed"];
  EXPECT_EQ(closed[0]["suspect"]["link"], Json({{"from", "leaf2"}, {"to", "spine1"}}));
  EXPECT_EQ(closed[0]["ended"], 1007);
  EXPECT_FALSE(closed[1]["suspect"].contains("link"));
}

TEST_F(SiteTest, ParallelCablesStayApart) {
  const auto fabric = clos({});
  const LinkId second = fabric->add_cable({node_named(*fabric, "leaf1"), "swp9"},
                                          {node_named(*fabric, "spine1"), "swp9"});
  Verdict verdict = second_of(fabric, 1);
  verdict.findings = {{.suspect = Suspect::of_link(*fabric, reverse(second))}};
  site.update(view_of(verdict));
  samples = {{}};
  EXPECT_EQ(ask("overview")["findings"][0]["suspect"]["link"]["cable"], "1");
  EXPECT_EQ(ask("link?from=spine1&to=leaf1&cable=1")["cable"]["out"]["state"], "faulty");
  EXPECT_EQ(ask("link?from=spine1&to=leaf1")["cable"]["out"]["state"], "healthy");
}

TEST_F(SiteTest, ListsArePagedFilteredAndWorstFirst) {
  const auto view = view_of(second_of(clos({.leaves = 12}), 1));
  for (int n = 1; n <= 24; ++n) view->agents.push_back({.host = fmt::format("gpu{}", n)});
  view->agents[19].state = AgentHealth::State::silent;
  site.update(view);
  EXPECT_THAT(names(ask("agents?q=U2")["rows"], "host"),
              ElementsAre("gpu20", "gpu2", "gpu21", "gpu22", "gpu23", "gpu24"));
  EXPECT_EQ(ask("agents?offset=999")["offset"], 20);
  EXPECT_THAT(names(ask("search?q=+Leaf1")["results"]),
              ElementsAre("leaf1", "leaf10", "leaf11", "leaf12"));
  EXPECT_THAT(names(ask("search?q=gpu7")["results"], "kind"), ElementsAre("host", "NIC"));
}

TEST_F(SiteTest, ANameWithBadBytesCanStillBeOpened) {
  const auto fabric = clos({});
  fabric->add_node({Node::Kind::network_switch, "odd\xff\n"});
  site.update(view_of(second_of(fabric, 1)));
  EXPECT_EQ(ask("search?q=odd")["results"][0]["scope"]["first"], R"(odd\xff\x0a)");
  EXPECT_EQ(ask("fabric?first=odd%5Cxff%5Cx0a")["kind"], "switch");
}

}  // namespace
}  // namespace graylink::service
