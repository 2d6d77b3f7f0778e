// A lost request leaves a gap at its receiver and a NAK at its sender, and neither names the other.
// But the place of the loss must be on a way from every such sender, and to every such receiver.
#include <algorithm>
#include <cmath>
#include <map>

#include <fmt/core.h>

#include "core/evidence/parameters.hpp"
#include "core/findings/sources/sources.hpp"
#include "core/util/statistics.hpp"
#include "core/util/text.hpp"

namespace graylink::sources {
namespace {

constexpr size_t kMaxNics = 24;  // on each side, that are weighed

// One NIC as a sender or as a receiver.
struct End {
  const PortView* port = nullptr;
  double events = 0;
  double packets = 0;

  double ratio() const { return events / std::max(packets, events); }
};

struct FlowEnds {
  std::vector<End> lossy;  // the worst first
  std::vector<End> clean;  // the busiest first
  double events = 0;       // of the lossy
  double packets = 0;
  double background = 0;  // the ratio of a quiet NIC

  FlowEnds(const Ports& ports, Count event, Count traffic) {
    for (const PortView& port : ports.all()) {
      if (port.is_nic() && port.recent.has(event) &&
          port.recent[traffic] + port.recent[event] > 0) {
        clean.push_back({&port, port.recent[event], port.recent[traffic]});
      }
    }
    std::vector<double> ratios;
    double worst = 0;
    for (const End& end : clean) {
      if (end.packets >= 1 / kParams.transport.min_ratio) ratios.push_back(end.ratio());
    }
    std::ranges::sort(ratios);
    background = ratios.size() < kParams.transport.nics_for_background ? 0 : quantile(ratios, 0.25);
    const auto excess = [&](const End& end) {
      return end.events - kParams.transport.lossy_over_background * background * end.packets;
    };
    for (const End& end : clean) worst = std::max(worst, excess(end));
    std::erase_if(clean, [&](const End& end) {
      if (excess(end) < std::max(3.0, kParams.transport.min_share_of_worst * worst)) return false;
      lossy.push_back(end);
      events += end.events;
      packets += end.packets;
      return true;
    });
    std::ranges::stable_sort(lossy, std::greater(), &End::events);
    std::ranges::stable_sort(clean, std::greater(), &End::packets);
  }

  // Keeps only the worst NIC as lossy.
  FlowEnds worst_alone() const {
    FlowEnds alone = *this;
    alone.lossy.resize(1);
    alone.events = lossy[0].events;
    alone.packets = lossy[0].packets;
    return alone;
  }
};

using Place = std::pair<Suspect::Kind, uint32_t>;
using Chances = std::map<Place, double>;

// The chance that a connection between two NICs passes each link and switch.
Chances chances_between(Router& router, NodeId src, NodeId dst) {
  Chances chances;
  for (const GroupId group : router.route(src, dst).value_or(Route{})) {
    for (const LinkId link : router.groups().links(group)) {
      chances[{Suspect::Kind::link, link}] += router.groups().share(group);
      if (router.is_nic(router.head(link))) continue;
      chances[{Suspect::Kind::network_switch, router.head(link)}] += router.groups().share(group);
    }
  }
  return chances;
}

std::span<const End> some(const std::vector<End>& ends) {
  return std::span(ends).first(std::min(ends.size(), kMaxNics));
}

class Locator {
 public:
  Locator(const Ports& ports, const FlowEnds& senders, const FlowEnds& receivers)
      : ports_(ports), router_(*ports.table().router), senders_(senders), receivers_(receivers) {}

  // `explains` says which side's lossy NICs must all be accounted for.
  std::optional<Candidate> locate(bool explains_senders, bool explains_receivers) {
    if (explains_senders) require(senders_, receivers_, true);
    if (explains_receivers) require(receivers_, senders_, false);
    Chances odds = by_senders_;
    if (!explains_senders) odds = by_receivers_;
    for (auto& [place, weight] : odds) {
      if (explains_senders && explains_receivers) weight = std::min(weight, by_receivers_[place]);
      if (place.first != Suspect::Kind::link) weight *= kParams.prior.node_over_link;
    }
    std::erase_if(odds, [](const auto& entry) { return entry.second == 0; });
    clear_by(senders_, receivers_, true, odds);
    clear_by(receivers_, senders_, false, odds);
    return candidate_from(odds);
  }

 private:
  Chances between(const End& own, const End& other, bool sends) {
    return sends ? chances_between(router_, own.port->node, other.port->node)
                 : chances_between(router_, other.port->node, own.port->node);
  }

  // Each lossy NIC of one side needs a connection over the place, to some lossy NIC of the other.
  void require(const FlowEnds& own, const FlowEnds& other, bool sends) {
    Chances& all = sends ? by_senders_ : by_receivers_;
    for (bool is_first = true; const End& end : some(own.lossy)) {
      Chances best;
      for (const End& peer : some(other.lossy)) {
        for (const auto& [place, chance] : between(end, peer, sends))
          best[place] = std::max(best[place], chance);
      }
      if (std::exchange(is_first, false)) {
        all = std::move(best);
        continue;
      }
      // With many connections a NIC is likelier to have one over it than a single one would be.
      for (auto& [place, chance] : all) chance *= best[place];
    }
  }

  // A busy NIC without losses clears what its packets would have passed, whoever its peers are.
  void clear_by(const FlowEnds& own, const FlowEnds& other, bool sends, Chances& odds) {
    const double ratio =
        std::max(own.events, other.events) / std::max({own.packets, other.packets, 1.0});
    std::vector<End> peers = other.lossy;
    peers.insert(peers.end(), other.clean.begin(), other.clean.end());
    std::ranges::stable_sort(peers, std::greater(), &End::packets);
    std::vector<End> controls = own.clean;
    std::ranges::stable_sort(controls, {}, [&](const End& end) {
      return router_.distance(end.port->node, own.lossy[0].port->node);
    });
    for (const End& end : some(controls)) {
      if (end.packets * ratio < kParams.transport.min_events) continue;
      Chances passed;
      double traffic = 0;
      for (const End& peer : some(peers)) {
        if (peer.port == end.port) continue;
        traffic += peer.packets;
        for (const auto& [place, chance] : between(end, peer, sends))
          passed[place] += chance * peer.packets;
      }
      for (auto& [place, weight] : odds)
        weight *=
            std::max(1 - passed[place] / std::max(traffic, 1.0), kParams.transport.missed_anyway);
    }
  }

  std::optional<Candidate> candidate_from(const Chances& odds) const {
    const Topology& fabric = *ports_.table().fabric;
    std::vector<Suspect> suspects;
    const auto nics = std::ranges::count_if(ports_.all(), &PortView::is_nic);
    const bool is_everywhere = nics > 2 && 2 * std::ssize(senders_.lossy) > nics &&
                               2 * std::ssize(receivers_.lossy) > nics;
    double total =
        is_everywhere ? kParams.transport.everywhere : kParams.transport.other_explanation;
    double best = 0;
    for (const auto& [place, weight] : odds) {
      total += weight;
      best = std::max(best, weight);
    }
    if (best == 0) return std::nullopt;
    // The counters are conclusive that there is loss, and these odds place it.
    const double model = kParams.confidence.model * posterior_after(kParams.confidence.conclusive);
    Candidate c{.finding = {.symptom = Symptom::loss},
                .facts = {errors_of(receivers_), errors_of(senders_)},
                .model_probability = model};
    for (const auto& [place, weight] : odds) {
      if (weight * kParams.confidence.decisive_odds < best) continue;
      suspects.push_back(place.first == Suspect::Kind::link
                             ? Suspect::of_link(fabric, place.second)
                             : Suspect::of_node(fabric, place.second));
      c.finding.confidence += suspects.back().probability = model * weight / total;
    }
    // Gaps so widespread that only whole switches explain them, and any of several leaves does, are
    // as likely to be reordering.
    const auto is_switch = [](const Suspect& it) {
      return it.kind == Suspect::Kind::network_switch;
    };
    const auto is_leaf = [&](const Suspect& it) { return router_.tier(it.id) == 1; };
    if (suspects.size() > 2 && std::ranges::all_of(suspects, is_switch) &&
        std::ranges::count_if(suspects, is_leaf) > 1)
      return std::nullopt;
    std::ranges::stable_sort(suspects, std::greater(), &Suspect::probability);
    c.finding.suspect = suspects.front();
    c.finding.alternatives.assign(suspects.begin() + 1, suspects.end());

    const FlowEnds& narrower =
        receivers_.lossy.size() <= senders_.lossy.size() ? receivers_ : senders_;
    c.finding.loss_rate = narrower.events / std::max(narrower.packets, narrower.events);
    return c;
  }

  fact::SequenceErrors errors_of(const FlowEnds& side) const {
    fact::SequenceErrors errors{&side == &receivers_, {}, side.events, side.packets};
    for (const End& end : side.lossy) errors.nics.push_back(ports_.name_of(*end.port));
    return errors;
  }

  const Ports& ports_;
  Router& router_;
  const FlowEnds& senders_;
  const FlowEnds& receivers_;
  Chances by_senders_;
  Chances by_receivers_;
};

// Whether the worst NIC of a side lost more than any one peer could account for, and at a ratio
// far above the rest. Then several of its peers lose at a place that they share.
bool stands_out(const FlowEnds& own, const FlowEnds& other) {
  const End& worst = own.lossy[0];
  const double others = (own.events - worst.events) / std::max(own.packets - worst.packets, 1.0);
  return worst.events >= kParams.transport.min_events && worst.ratio() > 4 * others &&
         other.lossy.size() <= kMaxNics && std::ranges::count_if(other.lossy, [&](const End& end) {
                                             return end.events > worst.events / 2;
                                           }) <= 1;
}

}  // namespace

void add_transport(const Ports& ports, Candidates& found, Notes& notes, Troubles& troubles) {
  const FlowEnds senders(ports, Count::naks_received, Count::tx_packets);
  const FlowEnds receivers(ports, Count::gaps_seen, Count::rx_packets);
  const auto is_notable = [](const FlowEnds& side) {
    return side.events >= kParams.transport.min_events &&
           std::ranges::any_of(side.lossy, [&](const End& end) {
             return end.events >= kParams.transport.min_events / 2 &&
                    end.ratio() >=
                        std::max(kParams.transport.min_ratio,
                                 kParams.transport.fault_over_background * side.background);
           });
  };
  if (!is_notable(senders) && !is_notable(receivers)) return;

  const size_t before = found.size();
  const auto keep = [&](std::optional<Candidate> c) {
    if (c && c->finding.confidence > 0.5 && c->finding.loss_rate >= kParams.loss.min_fault)
      found.push_back(std::move(*c));
  };
  // If the sums disagree, the other ends of some connections are not among the evidence.
  if (std::min(senders.events, receivers.events) >=
      kParams.transport.agreement * std::max(senders.events, receivers.events)) {
    if (std::max(senders.lossy.size(), receivers.lossy.size()) <= kMaxNics) {
      keep(Locator(ports, senders, receivers).locate(true, true));
    }
    const bool is_one_place = found.size() > before;
    if (!is_one_place && is_notable(receivers) && stands_out(receivers, senders)) {
      keep(Locator(ports, senders, receivers.worst_alone()).locate(false, true));
    }
    if (!is_one_place && is_notable(senders) && stands_out(senders, receivers)) {
      keep(Locator(ports, senders.worst_alone(), receivers).locate(true, false));
    }
  }
  const FlowEnds& worse = receivers.events >= senders.events ? receivers : senders;
  troubles.push_back(fmt::format(
      "NICs counted {} and {}, most at {}, and no link is shown to lose packets",
      count_of(static_cast<uint64_t>(receivers.events), "sequence gap"),
      count_of(static_cast<uint64_t>(senders.events), "NAK"), ports.name_of(*worse.lossy[0].port)));
  if (found.size() > before) return;
  notes.push_back(troubles.back() +
                  "; these counters cover whole paths, so add those of the NICs' peers, or probe "
                  "with `graylink check`.");
}

}  // namespace graylink::sources
