#include "core/inference/incidence.hpp"

#include <algorithm>
#include <cmath>
#include <map>

namespace graylink::inference {
namespace {

constexpr double kMostLinkPrior = 0.01;  // in a large fabric, one bad link is expected in all
constexpr double kNodeOverLinkPrior = 0.2;
constexpr uint16_t kReturnStage = 1024;  // above any stage of a forward route

}  // namespace

Incidence::Incidence(const FlowTable& table, const Model& model)
    : fabric_(table.fabric),
      touches_(fabric_.link_count() + fabric_.nodes().size()),
      suspects_(model.trials().size()) {
  std::vector<bool> probes_itself(fabric_.nodes().size());
  for (uint32_t id = 0; id < suspects_.size(); ++id) {
    const Trial& trial = model.trials()[id];
    const Flow& flow = table.flows[trial.flow];
    if (flow.src == flow.dst) probes_itself[flow.src] = true;
  }

  for (uint32_t id = 0; id < suspects_.size(); ++id) {
    const Trial& trial = model.trials()[id];
    const Flow& flow = table.flows[trial.flow];
    const auto leg = [&](uint32_t route, NodeId end, uint16_t first_stage) {
      add_leg(id, table.routes[route], first_stage + 1);
      // Only a probe to itself tells a NIC from its cable. Without one, the NIC counts as the
      // cable.
      if (probes_itself[end]) add(fabric_.link_count() + end, {id, 1, first_stage});
    };
    if (trial.legs != Trial::Legs::back) leg(flow.forward, flow.dst, 0);
    if (trial.legs != Trial::Legs::forward) leg(flow.back, flow.src, kReturnStage);
  }
}

void Incidence::add_leg(uint32_t trial, const Crossings& route, uint16_t first_stage) {
  std::map<std::pair<uint16_t, NodeId>, float> arrivals;
  for (const Crossing& crossing : route) {
    const auto stage = static_cast<uint16_t>(first_stage + 2 * crossing.stage);
    add(crossing.link, {trial, crossing.share, stage});
    const NodeId next = fabric_.to(crossing.link).node;
    if (!fabric_.node(next).is_nic()) arrivals[{stage + 1, next}] += crossing.share;
  }
  for (const auto& [where, share] : arrivals) {
    add(fabric_.link_count() + where.second, {trial, share > 0.999F ? 1 : share, where.first});
  }
}

void Incidence::add(SuspectId suspect, const Touch& touch) {
  std::vector<Touch>& touches = touches_[suspect];
  if (touches.empty() || touches.back().trial != touch.trial) {
    suspects_[touch.trial].push_back(suspect);
  }
  touches.push_back(touch);
}

double Incidence::log_prior(SuspectId suspect) const {
  const double link = std::min(kMostLinkPrior, 1 / (fabric_.link_count() + 1.0));
  return std::log(suspect < fabric_.link_count() ? link : kNodeOverLinkPrior * link);
}

}  // namespace graylink::inference
