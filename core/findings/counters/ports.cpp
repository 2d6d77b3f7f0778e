#include "core/findings/counters/ports.hpp"

#include <algorithm>

#include <fmt/core.h>

namespace graylink {
namespace {

constexpr Tick kRecent = 15 * kTicksPerSecond;

constexpr std::array kDamage{Count::crc_errors, Count::symbol_errors, Count::rx_errors,
                             Count::fec_uncorrected};

}  // namespace

double PortView::damage() const {
  double most = 0;
  for (const Count count : kDamage) most = std::max(most, whole[count]);
  return most;
}

bool PortView::counts_damage() const {
  return std::ranges::any_of(kDamage, [&](Count count) { return whole.has(count); });
}

Ports::Ports(const Evidence& evidence, const FlowTable& table) : table_(table) {
  if (table.ports.empty()) return;
  views_.reserve(table.ports.size());
  into_.resize(table.fabric->link_count());
  of_nic_.resize(table.fabric->nodes().size());
  const Tick oldest =
      evidence.timeline().span.begin + Evidence::kFlowWindow - Evidence::kPortWindow;
  for (size_t id = 0; id < table.ports.size(); ++id) {
    const Evidence::Port& raw = evidence.ports()[id];
    if (evidence.is_live() && raw.last_arrival < oldest) continue;
    PortView& view =
        views_.emplace_back(PortView{&raw, table.ports[id].node, table.ports[id].inbound});
    const auto slices = raw.series.slices();
    for (const Slice<Counts>& slice : slices) {
      view.whole.add(slice.sum);
      if (!evidence.is_live() || slice.middle() > slices.back().last - kRecent ||
          &slice == &slices.back()) {
        view.recent.add(slice.sum);
      }
    }
    if (view.inbound) into_[*view.inbound] = &view;
    if (view.is_nic()) of_nic_[view.node] = &view;
  }
}

std::string Ports::name_of(const PortView& port) const {
  const std::string& node = table_.fabric->node(port.node).name;
  return port.is_nic() ? node : fmt::format("{} port {}", node, port.state().port);
}

Finding Ports::finding(const PortView& port, Side side, Symptom symptom, Cause cause,
                       double confidence, std::string evidence) const {
  const Topology& fabric = *table_.fabric;
  Finding finding{.symptom = symptom,
                  .cause = cause,
                  .confidence = confidence,
                  .evidence = {std::move(evidence)}};
  if (!port.inbound || side == Side::device) {
    finding.suspect = Suspect::of_node(fabric, port.node);
  } else {
    finding.suspect =
        Suspect::of_link(fabric, side == Side::outbound ? reverse(*port.inbound) : *port.inbound);
    if (side == Side::cable)
      finding.alternatives.push_back(Suspect::of_link(fabric, reverse(*port.inbound)));
  }
  finding.suspect.probability = finding.alternatives.empty() ? confidence : confidence / 2;
  for (Suspect& other : finding.alternatives) other.probability = confidence / 2;
  return finding;
}

}  // namespace graylink
