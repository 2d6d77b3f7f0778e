#include "core/findings/link_loads.hpp"

#include <algorithm>
#include <ranges>

#include "core/evidence/parameters.hpp"

namespace graylink {

// What the port has not yet reported may have been at the full rate.
std::optional<double> LinkLoads::counted_gbps(const PortView* port, Count bytes, double seconds,
                                              double full_gbps) const {
  if (port == nullptr) return std::nullopt;
  const double unreported =
      evidence_.is_live()
          ? static_cast<double>(evidence_.now() - port->raw->last_arrival) / kTicksPerSecond
          : 0;
  Counts sum;
  for (const Slice<Counts>& slice : std::views::reverse(port->raw->series.slices())) {
    if (sum.seconds + unreported >= seconds) break;
    sum.add(slice.sum);
  }
  if (!sum.has(bytes) || sum.seconds < kParams.shapers.min_counted_share * (seconds - unreported) ||
      sum.seconds == 0)
    return std::nullopt;
  const double gigabits = sum[bytes] * 8e-9 * std::max(1.0, (seconds - unreported) / sum.seconds);
  return (gigabits + unreported * full_gbps) / seconds;
}

// The least that jobs have sent out of a leaf's NICs, or into them, on paths that avoid its link.
double LinkLoads::gbps_around(LinkId link, NodeId leaf) {
  const FlowTable& table = ports_.table();
  const Router& router = *table.router;
  if (!jobs_) jobs::place(jobs_.emplace(jobs::list_jobs(evidence_)), evidence_, table);
  const auto may_be_it = [&](GroupId group) {
    return std::ranges::binary_search(router.groups().links(group), link);
  };
  const auto is_to_leaf = [&](LinkId cable) { return router.head(cable) == leaf; };
  double bytes_per_s = 0;
  for (const jobs::Job& job : *jobs_) {
    for (const jobs::PlacedQp& it : job.qps) {
      const std::optional<NodeId> end = router.tail(link) == leaf ? it.nic : it.peer;
      if (end && it.peer && it.peer != it.nic &&
          std::ranges::all_of(table.fabric->links_from(*end), is_to_leaf) &&
          std::ranges::none_of(it.groups, may_be_it))
        bytes_per_s += it.qp->least_sent_per_s();
    }
  }
  return bytes_per_s * 8e-9;
}

std::optional<double> LinkLoads::most_gbps(LinkId link, double seconds, double full_gbps) {
  if (const auto gbps = counted_gbps(ports_.at_tail(link), Count::tx_bytes, seconds, full_gbps))
    return gbps;
  if (const auto gbps = counted_gbps(ports_.at_head(link), Count::rx_bytes, seconds, full_gbps))
    return gbps;

  const Router& router = *ports_.table().router;
  const bool is_uplink = router.tier(router.tail(link)) == 1;
  const NodeId leaf = is_uplink ? router.tail(link) : router.head(link);
  if (!router.joins_switches(link) || router.tier(leaf) != 1) return std::nullopt;
  double total = 0;
  for (const LinkId down : ports_.table().fabric->links_from(leaf)) {
    if (router.joins_switches(down)) continue;
    const auto gbps = counted_gbps(
        ports_.at_head(down), is_uplink ? Count::tx_bytes : Count::rx_bytes, seconds, full_gbps);
    if (!gbps) return std::nullopt;
    total += *gbps;
  }
  // Next to nothing is left only if the paths are wrong, or hosts that are unknown fill the link.
  const double left = total - gbps_around(link, leaf);
  return left > kParams.shapers.min_load * full_gbps ? std::optional(left) : std::nullopt;
}

}  // namespace graylink
