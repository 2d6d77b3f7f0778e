#include "core/planner.hpp"

#include <algorithm>
#include <map>

#include <absl/container/flat_hash_map.h>

#include "core/random.hpp"
#include "core/routing.hpp"
#include "core/text.hpp"

namespace graylink {
namespace {

constexpr size_t kSurveyFlows = 10;     // for each NIC that has no place in the topology
constexpr size_t kSameSwitchFlows = 2;  // for each NIC; they tell its cable from the uplinks
constexpr int kRounds = 64;

class Planner {
 public:
  Planner(const Topology& fabric, std::span<const ProbeEndpoint> endpoints,
          const PathLookup& traced)
      : fabric_(fabric),
        endpoints_(endpoints),
        traced_(traced),
        router_(fabric),
        coverage_(fabric.link_count()),
        started_(endpoints.size()),
        load_(endpoints.size()),
        edge_of_(endpoints.size()) {
    std::map<NodeId, std::vector<uint32_t>> by_switch;
    for (uint32_t id = 0; id < endpoints.size(); ++id) {
      const std::span<const LinkId> links = fabric.links_from(endpoints[id].node);
      if (links.empty()) continue;
      // A NIC that is cabled to another NIC is its own edge.
      const NodeId neighbour = fabric.to(links.front()).node;
      by_switch[fabric.node(neighbour).is_nic() ? endpoints[id].node : neighbour].push_back(id);
    }
    for (auto& [node, members] : by_switch) {
      for (const uint32_t id : members) edge_of_[id] = edges_.size();
      edges_.push_back({node, std::move(members)});
    }
  }

  std::vector<PlannedFlow> extend(std::span<const PlannedFlow> plan) && {
    random_ = Random(plan.size());
    for (const PlannedFlow& flow : plan) count(flow);
    if (plan.empty()) {
      for (uint32_t id = 0; id < endpoints_.size(); ++id) add(id, id);
      pair_within_switches();
      survey_unplaced();
    }
    cover_links();
    return std::move(added_);
  }

 private:
  struct Edge {
    NodeId node;
    std::vector<uint32_t> members;
  };

  void count_leg(uint32_t src, uint32_t dst, uint16_t lane) {
    ++legs_[{src, dst}];
    const NodeId from = endpoints_[src].node;
    const NodeId to = endpoints_[dst].node;
    const Path* path = traced_(src, dst, lane);
    auto route =
        path != nullptr ? router_.route(from, waypoints(fabric_, *path), to) : std::nullopt;
    if (!route) route = router_.route(from, to);
    for (const FanId fan : route.value_or(Route{})) {
      for (const LinkId link : router_.fans().links(fan))
        coverage_[link] += router_.fans().share(fan);
    }
  }

  void count(const PlannedFlow& flow) {
    ++started_[flow.src];
    ++load_[flow.src];
    ++load_[flow.dst];
    count_leg(flow.src, flow.dst, flow.lane);
    count_leg(flow.dst, flow.src, flow.return_lane);
  }

  // Lanes are taken in turn from a start that differs by pair, so that no 5-tuple is used twice
  // while there are others, and a request and its reply rarely hash alike.
  uint16_t next_lane(uint32_t from, uint32_t to) {
    const uint64_t start = mix(uint64_t{from} << 32 | to) >> 32;
    return static_cast<uint16_t>((start + legs_[{from, to}]) % endpoints_[from].lanes);
  }

  bool add(uint32_t src, uint32_t dst) {
    const size_t lanes = std::max<size_t>(endpoints_[src].lanes, kSurveyFlows);
    if (started_[src] >= kMaxFlowsPerNic || legs_[{src, dst}] >= 2 * lanes) return false;
    added_.push_back({src, dst, next_lane(src, dst), next_lane(dst, src)});
    count(added_.back());
    return true;
  }

  void pair_within_switches() {
    for (const Edge& edge : edges_) {
      const size_t size = edge.members.size();
      for (size_t i = 0; size > 1 && i < size * kSameSwitchFlows; ++i) {
        add(edge.members[i % size], edge.members[(i + 1 + i / size % (size - 1)) % size]);
      }
    }
  }

  // With nothing known, NICs in natural order of name are likely neighbours, and the same device on
  // other hosts is likely on the same rail. Each NIC tries both kinds, near and far.
  void survey_unplaced() {
    const auto name = [&](uint32_t id) -> const std::string& {
      return fabric_.node(endpoints_[id].node).name;
    };
    std::vector<uint32_t> all(endpoints_.size());
    for (uint32_t id = 0; id < all.size(); ++id) all[id] = id;
    std::ranges::sort(all, natural_less, name);
    std::map<std::string, size_t> nics_on_host;
    std::map<size_t, std::vector<uint32_t>> rails;
    for (const uint32_t id : all) {
      rails[nics_on_host[fabric_.node(endpoints_[id].node).host]++].push_back(id);
    }
    survey(all, kSurveyFlows / 2);
    for (const auto& [index, rail] : rails)
      survey(rail.size() > 1 ? rail : std::vector<uint32_t>{}, kSurveyFlows / 2);
  }

  void survey(const std::vector<uint32_t>& ring, size_t flows_each) {
    const size_t size = ring.size();
    for (size_t round = 0; size > 1 && round < flows_each; ++round) {
      const bool all_in_turn = round == 0 || size <= flows_each + 1;
      const size_t step = 1 + (all_in_turn ? round % (size - 1) : random_.below(size - 1));
      for (size_t i = 0; i < size; ++i) {
        if (!edge_of_[ring[i]]) add(ring[i], ring[(i + step) % size]);
      }
    }
  }

  // One flow a round for each link that is short of flows, so that none is starved by the others.
  // Links between switches go first: their flows cover the NICs' cables on the way.
  void cover_links() {
    for (const bool to_nics : {false, true}) {
      std::vector<LinkId> wanting;
      for (LinkId link = 0; link < fabric_.link_count(); ++link) {
        if (to_nics == (is_nic(fabric_.from(link)) || is_nic(fabric_.to(link))))
          wanting.push_back(link);
      }
      for (int round = 0; round < kRounds && !wanting.empty(); ++round) {
        std::erase_if(wanting, [&](LinkId link) {
          return coverage_[link] >= kFlowsPerLink || !add_flow_over(link);
        });
      }
    }
  }

  bool is_nic(const Port& port) const { return fabric_.node(port.node).is_nic(); }

  // Adds a flow for which `link` is on a shortest path. Returns false if there is none to add.
  bool add_flow_over(LinkId link) {
    const NodeId from = fabric_.from(link).node;
    const NodeId to = fabric_.to(link).node;
    const std::optional<uint32_t> near = pick(from, [&](NodeId edge) {
      return router_.distance(to, edge) == router_.distance(from, edge) + 1;
    });
    if (!near) return false;
    const NodeId start = endpoints_[*near].node;
    const int to_link_end = router_.distance(to, start);
    const std::optional<uint32_t> far = pick(to, [&](NodeId edge) {
      return router_.distance(start, edge) == to_link_end + router_.distance(to, edge);
    });
    if (!far || far == near) return false;
    // A reply covers a link as well as a request does, so the less busy end starts the flow.
    return started_[*far] < started_[*near] ? add(*far, *near) : add(*near, *far);
  }

  // The NIC at `end`, or a lightly loaded one beyond it under an edge that `fits`. The nearest
  // edges are preferred, as their flows are the likeliest to cross the link.
  template <class Fits>
  std::optional<uint32_t> pick(NodeId end, Fits fits) {
    const bool end_is_nic = fabric_.node(end).is_nic();
    const size_t first = edges_.empty() ? 0 : random_.below(edges_.size());
    const Edge* best = nullptr;
    for (size_t i = 0; i < edges_.size(); ++i) {
      const Edge& edge = edges_[(first + i) % edges_.size()];
      const uint8_t distance = router_.distance(end, edge.node);
      if (end_is_nic) {
        if (distance > 1) continue;
        for (const uint32_t id : edge.members) {
          if (endpoints_[id].node == end) return id;
        }
      } else if (distance != Router::kUnreachable &&
                 (best == nullptr || distance < router_.distance(end, best->node)) &&
                 fits(edge.node)) {
        best = &edge;
      }
    }
    if (best == nullptr) return std::nullopt;
    return std::ranges::min(best->members, {}, [&](uint32_t id) { return load_[id]; });
  }

  const Topology& fabric_;
  std::span<const ProbeEndpoint> endpoints_;
  const PathLookup& traced_;
  Router router_;
  Random random_{0};
  std::vector<double> coverage_;  // by link: the expected number of flows over it
  std::vector<size_t> started_;   // by endpoint: the flows that it sends
  std::vector<size_t> load_;      // by endpoint: the flows that it sends or answers
  std::vector<std::optional<size_t>> edge_of_;
  std::vector<Edge> edges_;
  absl::flat_hash_map<std::pair<uint32_t, uint32_t>, size_t> legs_;
  std::vector<PlannedFlow> added_;
};

}  // namespace

std::vector<PlannedFlow> plan_probes(const Topology& fabric,
                                     std::span<const ProbeEndpoint> endpoints,
                                     std::span<const PlannedFlow> plan, const PathLookup& traced) {
  return Planner(fabric, endpoints, traced).extend(plan);
}

}  // namespace graylink
