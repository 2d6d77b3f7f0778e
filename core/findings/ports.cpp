#include "core/findings/ports.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "core/evidence/parameters.hpp"

namespace graylink {
namespace {

constexpr Tick kRecent = 15 * kTicksPerSecond;

constexpr std::array kDamage{Count::crc_errors, Count::symbol_errors, Count::rx_errors,
                             Count::fec_uncorrected};

bool is_held_up(const PortView& port, Count microseconds, Count frames, double part) {
  const double seconds = port.recent.seconds;
  if (port.recent.has(microseconds) && seconds > 0)
    return port.share_of_time(microseconds) >= part * kParams.counters.paused_share;
  // Without an interval, as between two dumps, take it for a minute.
  return port.recent[frames] >= part * kParams.counters.pauses_per_s * (seconds > 0 ? seconds : 60);
}

}  // namespace

double PortView::damage() const {
  double most = 0;
  for (const Count count : kDamage) most = std::max(most, whole[count]);
  return most;
}

bool PortView::counts_damage() const {
  return std::ranges::any_of(kDamage, [&](Count count) { return whole.has(count); });
}

bool PortView::is_paused(double part) const {
  // A switch's watchdog counts the storms that it receives, and a NIC those that it sends.
  if (!is_nic() && recent[Count::pause_storms] > 0) return true;
  return is_held_up(*this, Count::pause_received_us, Count::pauses_received, part);
}

bool PortView::is_pausing(double part) const {
  return is_held_up(*this, Count::pause_sent_us, Count::pauses_sent, part);
}

bool PortView::counts_pauses() const {
  return recent.has(Count::pauses_received) || recent.has(Count::pause_received_us);
}

double PortView::share_of_time(Count microseconds) const {
  return recent.seconds > 0 ? recent[microseconds] / 1e6 / recent.seconds : 0;
}

double fec_corrections(const Counts& counts) {
  return std::max(counts[Count::fec_corrected_bits], counts[Count::fec_corrected_blocks]);
}

std::optional<double> fec_ratio(const Counts& counts, const PortRecord& state) {
  const double bits = counts[Count::rx_bits] > 0
                          ? counts[Count::rx_bits]
                          : state.rate_gbps.value_or(0) * 1e9 * counts.seconds;
  if (bits <= 0) return std::nullopt;
  // Near the limit most blocks hold several wrong bits.
  constexpr double kBlockBits = 5440;
  const double corrected = std::min(counts[Count::fec_corrected_blocks] * kBlockBits / bits, 0.999);
  return std::max(counts[Count::fec_corrected_bits] / bits, -std::log1p(-corrected) / kBlockBits);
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

std::optional<double> Ports::busiest_gbps(LinkId link) const {
  std::optional<double> most;
  for (const auto& [port, bytes] :
       {std::pair{at_tail(link), Count::tx_bytes}, {at_head(link), Count::rx_bytes}}) {
    if (port == nullptr) continue;
    for (const Slice<Counts>& slice : port->raw->series.slices()) {
      if (slice.sum.has(bytes) && slice.sum.seconds > 0)
        most = std::max(most.value_or(0), slice.sum[bytes] * 8e-9 / slice.sum.seconds);
    }
  }
  return most;
}

std::string Ports::name_of(const PortView& port) const {
  const std::string& node = table_.fabric->node(port.node).name;
  return port.is_nic() ? node : fmt::format("{} port {}", node, port.state().port);
}

Candidate Ports::candidate(const PortView& port, Side side, Symptom symptom, Cause cause,
                           bool is_conclusive, Fact fact) const {
  const Topology& fabric = *table_.fabric;
  std::vector<Suspect> suspects;
  if (!port.inbound || side == Side::device) {
    suspects.push_back(Suspect::of_node(fabric, port.node));
  } else {
    if (side != Side::outbound) suspects.push_back(Suspect::of_link(fabric, *port.inbound));
    if (side != Side::inbound) suspects.push_back(Suspect::of_link(fabric, reverse(*port.inbound)));
  }
  const auto& factors = kParams.confidence;
  return direct_candidate(std::move(suspects), symptom, cause,
                          posterior_after(is_conclusive ? factors.conclusive : factors.suggestive),
                          {std::move(fact)});
}

}  // namespace graylink
