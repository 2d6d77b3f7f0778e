#include <algorithm>

#include <fmt/core.h>

#include "cli/render/counters_view.hpp"
#include "core/util/text.hpp"

namespace graylink::cli {
namespace {

using namespace counters;

void add_light(const std::optional<Light>& light, std::string_view verb,
               std::vector<Anomaly>& all) {
  if (!light) return;
  if (light->dbm <= Light::kDarkDbm) {
    all.push_back({Tone::bad, fmt::format("{} no light", verb)});
  } else if (light->low_dbm && light->dbm < *light->low_dbm) {
    all.push_back({Tone::bad, fmt::format("{} {:.2f} dBm, below its module's limit of {:.2f}", verb,
                                          light->dbm, *light->low_dbm)});
  } else if (light->high_dbm && light->dbm > *light->high_dbm) {
    all.push_back({Tone::bad, fmt::format("{} {:.2f} dBm, above its module's limit of {:.2f}", verb,
                                          light->dbm, *light->high_dbm)});
  }
}

void add_pcie(const PortState& state, std::vector<Anomaly>& all) {
  if (!state.pcie || !state.max_pcie) return;
  const auto below = [&](const PcieLink& most) {
    return state.pcie->gts < most.gts || state.pcie->width < most.width;
  };
  if (!below(*state.max_pcie)) return;
  const bool slot_allows_no_more =
      state.slot_pcie && !below({std::min(state.slot_pcie->gts, state.max_pcie->gts),
                                 std::min(state.slot_pcie->width, state.max_pcie->width)});
  all.push_back(
      {Tone::warning,
       fmt::format("PCIe runs at {:g} GT/s x{} of the card's {:g} GT/s x{}{}", state.pcie->gts,
                   state.pcie->width, state.max_pcie->gts, state.max_pcie->width,
                   slot_allows_no_more ? ", which is all that its slot can do" : "")});
}

void add_rises(const PortView& view, std::vector<Anomaly>& all) {
  if (!view.increments) return;
  for (const auto& [count, by] : view.increments->counts) {
    if (by == 0 || tone_of(count) == Tone::plain) continue;
    all.push_back({tone_of(count), fmt::format("{} rose by {}", name_of(count), format_count(by))});
  }
}

void add_blind_spots(const PortTotals& port, std::vector<Anomaly>& all) {
  std::vector<std::string> saturated;
  for (const Total& total : port.totals()) {
    if (total.saturated()) saturated.push_back(total.counter->name);
  }
  if (!saturated.empty()) {
    all.push_back({Tone::warning,
                   fmt::format("saturated until `perfquery -R` clears {}: {}",
                               saturated.size() == 1 ? "it" : "them", list_some(saturated, 4))});
  }
  for (const Reading& reading : port.readings) {
    if (reading.stuck) {
      all.push_back({Tone::warning, fmt::format("{} does not answer", name_of(reading.source))});
    } else if (reading.source == Source::netdev && reading.state.up == false &&
               port.id.members.size() > 1) {
      all.push_back({Tone::bad, fmt::format("its bond's member {} is down", reading.interface)});
    }
  }
}

}  // namespace

std::string PortView::name() const {
  if (port->id.kind == Node::Kind::network_switch) return port->id.device + ' ' + port->id.name;
  return host.empty() ? port->id.name : host + '/' + port->id.name;
}

PortRecord PortView::record() const {
  return port_record(*port, increments.value_or(Increments()), host);
}

Tone tone_of(Count count) {
  switch (count) {
    case Count::crc_errors:
    case Count::symbol_errors:
    case Count::rx_errors:
    case Count::fec_uncorrected:
    case Count::icrc_errors:
    case Count::link_downs:
    case Count::link_recoveries:
    case Count::retries_exceeded:
    case Count::pause_storms:
      return Tone::bad;
    case Count::gaps_seen:
    case Count::naks_received:
    case Count::timeouts:
    case Count::remote_errors:
    case Count::rx_discards:
    case Count::tx_discards:
    case Count::pcie_stalls:
      return Tone::warning;
    default:
      return Tone::plain;
  }
}

void find_anomalies(std::vector<PortView>& views) {
  std::map<std::string, double> fastest;  // by model
  for (const PortView& view : views) {
    const PortRecord record = view.record();
    fastest[record.model] = std::max(fastest[record.model], record.rate_gbps.value_or(0));
  }
  for (PortView& view : views) {
    const PortRecord record = view.record();
    std::vector<Anomaly>& all = view.anomalies;
    add_rises(view, all);
    add_light(record.rx_light, "receives", all);
    add_light(record.tx_light, "sends", all);
    // A switch port that is down is usually just unused.
    if (record.up == false && record.kind == Node::Kind::nic) {
      all.push_back({Tone::warning, "the port is not active"});
    }
    if (!record.model.empty() && record.rate_gbps && *record.rate_gbps < fastest[record.model]) {
      all.push_back(
          {Tone::warning, fmt::format("runs at {:g} Gb/s, and others of its model at {:g}",
                                      *record.rate_gbps, fastest[record.model])});
    }
    const PortState state = view.port->state();
    for (const auto& [what, text] : state.complaints) all.push_back({Tone::bad, text});
    add_pcie(state, all);
    add_blind_spots(*view.port, all);
    std::ranges::stable_partition(all, [](const Anomaly& one) { return one.tone == Tone::bad; });
  }
}

}  // namespace graylink::cli
