#pragma once

#include <algorithm>
#include <memory>
#include <string>

#include <fmt/core.h>

#include "service/export/views.hpp"

// Fabrics and verdicts made by hand, for the tests of what shows them.
namespace graylink::service {

struct Shape {
  int pods = 1;
  int leaves = 3;  // in each pod
  int spines = 2;  // in each pod
  int cores = 0;   // above each spine
  int nics = 2;    // on each leaf
};

// Leaves and spines are numbered across the pods in turn, so that names do not give pods away.
inline std::shared_ptr<Topology> clos(const Shape& shape) {
  auto fabric = std::make_shared<Topology>();
  const auto add_switch = [&](std::string_view tier, int number) {
    return fabric->add_node({Node::Kind::network_switch, fmt::format("{}{}", tier, number + 1)});
  };
  for (int leaf = 0; leaf < shape.pods * shape.leaves; ++leaf) {
    const NodeId id = add_switch("leaf", leaf);
    for (int nic = 0; nic < shape.nics; ++nic) {
      const std::string host = fmt::format("gpu{}", leaf * shape.nics + nic + 1);
      fabric->add_cable({fabric->add_node({Node::Kind::nic, host + "/nic0", host})},
                        {id, fmt::format("swp{}", nic + 1)});
    }
    for (int spine = 0; spine < shape.spines; ++spine) {
      fabric->add_cable({id, fmt::format("swp{}", shape.nics + spine + 1)},
                        {add_switch("spine", spine * shape.pods + leaf % shape.pods)});
    }
  }
  for (int spine = 0; spine < shape.pods * shape.spines; ++spine) {
    for (int core = 0; core < shape.cores; ++core) {
      fabric->add_cable({add_switch("spine", spine)},
                        {add_switch("core", spine / shape.pods * shape.cores + core)});
    }
  }
  return fabric;
}

inline NodeId node_named(const Topology& fabric, std::string_view name) {
  return fabric.find(name).value_or(UINT32_MAX);
}

inline LinkId link_named(const Topology& fabric, std::string_view from, std::string_view to) {
  const auto links = fabric.links_from(node_named(fabric, from));
  return *std::ranges::find(links, node_named(fabric, to),
                            [&](LinkId link) { return fabric.to(link).node; });
}

inline Finding slow_link(const Topology& fabric, std::string_view from, std::string_view to,
                         uint64_t id = 1) {
  return {.id = id,
          .suspect = Suspect::of_link(fabric, link_named(fabric, from, to)),
          .cause = Cause::added_delay,
          .confidence = 0.999,
          .added_delay_us = 2000};
}

// The second that ends at `now`, in which every link read the same.
inline Verdict second_of(std::shared_ptr<const Topology> fabric, double now,
                         LinkReading each = {}) {
  const std::vector readings(fabric->link_count(), each);
  return {.status = Status::healthy,
          .fabric = std::move(fabric),
          .periods = {{now - 1, now, readings}}};
}

inline std::shared_ptr<HubView> view_of(Verdict verdict) {
  if (!verdict.findings.empty()) verdict.status = Status::degraded;
  return std::make_shared<HubView>(HubView{
      .now = 1'800'000'000, .verdict = std::make_shared<const Verdict>(std::move(verdict))});
}

}  // namespace graylink::service
