#include <algorithm>
#include <map>

#include <fmt/core.h>

#include "core/evidence/parameters.hpp"
#include "core/findings/sources/sources.hpp"

namespace graylink::sources {
namespace {

// How many ports run at each speed.
class Census {
 public:
  void add(double speed) { ++counts_[speed]; }

  size_t size() const {
    size_t total = 0;
    for (const auto& [speed, count] : counts_) total += count;
    return total;
  }

  // The speed of the siblings, if this one is the odd one out and slower.
  std::optional<double> faster_than(double speed) const {
    const auto [usual, many] = *std::ranges::max_element(
        counts_, {}, [](const auto& entry) { return std::pair(entry.second, entry.first); });
    const auto alike = static_cast<double>(counts_.at(speed));
    const bool is_odd =
        many >= kParams.counters.min_siblings &&
        (alike == 1 || alike <= kParams.counters.max_slow_siblings * static_cast<double>(many));
    return is_odd && speed < kParams.counters.slow_rate_ratio * usual ? std::optional(usual)
                                                                      : std::nullopt;
  }

 private:
  std::map<double, size_t> counts_;
};

// A NIC's siblings are the NICs of its model with its name on other hosts, since a host may give
// its NICs different work; failing those, all of its model. A switch port's lead to the same tier.
class Siblings {
 public:
  template <class Speed>
  Siblings(const Ports& ports, Speed speed_of) : table_(ports.table()) {
    for (const PortView& port : ports.all()) {
      const double speed = speed_of(port);
      if (speed == 0) continue;
      close_[role_of(port)].add(speed);
      if (port.is_nic()) by_model_[port.state().model].add(speed);
    }
  }

  std::optional<double> faster_than(const PortView& port, double speed) const {
    const Census& close = close_.at(role_of(port));
    const bool has_close = !port.is_nic() || close.size() > kParams.counters.min_siblings;
    return (has_close ? close : by_model_.at(port.state().model)).faster_than(speed);
  }

 private:
  using Role = std::tuple<std::string_view, std::string_view, NodeId, int>;

  Role role_of(const PortView& port) const {
    if (!port.is_nic()) {
      return {{},
              {},
              port.node,
              port.inbound ? table_.router->tier(table_.router->tail(*port.inbound)) : -1};
    }
    const std::string_view name = port.state().node;
    return {port.state().model, name.substr(name.find('/') + 1), kNone, 0};
  }

  const FlowTable& table_;
  absl::flat_hash_map<Role, Census> close_;
  absl::flat_hash_map<std::string_view, Census> by_model_;
};

double port_gbps(const PortView& port) {
  // A switch port that no cable of the topology ends at may have any job.
  const bool counts = port.state().up.value_or(true) && (port.is_nic() || port.inbound);
  return counts ? port.state().rate_gbps.value_or(0) : 0;
}

double pcie_gts(const PortView& port) {
  const std::optional<PcieLink>& pcie = port.state().pcie;
  return pcie && port.state().up.value_or(true) ? pcie->gts * pcie->width : 0;
}

// Whether the device at the other end accounts for a port's rate: a switch of an older kind, or a
// NIC that is judged among its own siblings.
bool is_set_by_peer(const Ports& ports, const PortView& port, double gbps) {
  if (!port.inbound) return false;
  const FlowTable& table = ports.table();
  const NodeId peer = table.router->tail(*port.inbound);
  if (table.router->is_nic(peer)) return !port.is_nic() && ports.of_nic(peer) != nullptr;
  size_t slow = 0;
  size_t fast = 0;
  for (const LinkId link : table.fabric->links_from(peer)) {
    const PortView* end =
        ports.at_head(link) != nullptr ? ports.at_head(link) : ports.at_tail(link);
    if (end == nullptr || link == *port.inbound) continue;
    ++(kParams.counters.slow_rate_ratio * port_gbps(*end) > gbps ? fast : slow);
  }
  return slow > 0 && fast == 0;
}

std::optional<fact::PortRate> slow_rate_of(const Ports& ports, const Siblings& siblings,
                                           const PortView& port) {
  using Reference = fact::PortRate::Reference;
  const double gbps = port_gbps(port);
  const auto below = [&](Reference reference, double its_gbps) {
    return gbps < kParams.counters.slow_rate_ratio * its_gbps
               ? std::optional(fact::PortRate{ports.name_of(port), gbps, reference, its_gbps})
               : std::nullopt;
  };
  if (auto fallen = below(Reference::past, port.raw->best_gbps)) return fallen;
  const double declared = port.inbound ? ports.table().fabric->to(*port.inbound).rate_gbps : 0;
  if (declared > 0) return below(Reference::topology, declared);
  const auto usual = siblings.faster_than(port, gbps);
  if (!usual || is_set_by_peer(ports, port, gbps)) return std::nullopt;
  return below(Reference::siblings, *usual);
}

void add_declared(const Topology& fabric, Candidates& found) {
  for (LinkId link = 0; link < fabric.link_count(); link += 2) {
    const float gbps = std::max(fabric.from(link).rate_gbps, fabric.to(link).rate_gbps);
    const float possible = std::max(fabric.from(link).possible_gbps, fabric.to(link).possible_gbps);
    if (gbps == 0 || gbps >= kParams.counters.slow_rate_ratio * possible) continue;
    found.push_back(direct_candidate(
        {Suspect::of_link(fabric, link), Suspect::of_link(fabric, reverse(link))}, Symptom::rate,
        Cause::reduced_rate, posterior_after(kParams.confidence.conclusive),
        {fact::PortRate{"", gbps, fact::PortRate::Reference::both_ends, possible}}));
    found.back().finding.rate_gbps = gbps;
    found.back().finding.expected_gbps = possible;
  }
}

}  // namespace

void add_rates(const Ports& ports, Candidates& found) {
  add_declared(*ports.table().fabric, found);
  const Siblings by_rate(ports, port_gbps);
  const Siblings by_pcie(ports, pcie_gts);
  for (const PortView& port : ports.all()) {
    if (auto slow = port_gbps(port) > 0 ? slow_rate_of(ports, by_rate, port) : std::nullopt) {
      found.push_back(ports.candidate(port, Ports::Side::cable, Symptom::rate, Cause::reduced_rate,
                                      true, *slow));
      found.back().finding.rate_gbps = slow->gbps;
      found.back().finding.expected_gbps = slow->reference_gbps;
    }
    const std::optional<PcieLink>& pcie = port.state().pcie;
    // A card that runs at its own best is of another kind than its siblings, and not at fault.
    if (!pcie || pcie_gts(port) == 0 || pcie == port.state().max_pcie) continue;
    if (const auto usual = by_pcie.faster_than(port, pcie_gts(port))) {
      found.push_back(ports.candidate(port, Ports::Side::device, Symptom::rate, Cause::reduced_rate,
                                      true, fact::PcieRate{*pcie, pcie_gts(port) / *usual}));
    }
  }
}

}  // namespace graylink::sources
