#include <algorithm>
#include <cmath>
#include <map>

#include <fmt/core.h>

#include "core/evidence/parameters.hpp"
#include "core/findings/sources/sources.hpp"
#include "core/util/text.hpp"

namespace graylink::sources {
namespace {

bool has_physical_errors(const PortView& port) {
  return port.whole[Count::symbol_errors] + port.whole[Count::fec_uncorrected] > 0;
}

// A cut-through switch has sent a frame on before it sees that the frame is bad, so the damage of
// one link is counted again at the ends of healthy ones. Those count no symbol errors.
bool is_stomped(const Ports& ports, const PortView& port) {
  if (!port.inbound || has_physical_errors(port)) return false;
  const FlowTable& table = ports.table();
  const NodeId sender = table.router->tail(*port.inbound);
  if (table.router->is_nic(sender)) return false;
  return std::ranges::any_of(table.fabric->links_from(sender), [&](LinkId link) {
    const PortView* earlier = ports.at_tail(link);
    return link != *port.inbound && earlier != nullptr && earlier->damage() >= port.damage();
  });
}

std::optional<Candidate> damage_at(const Ports& ports, const PortView& port) {
  const double errors = port.damage();
  if (errors <= kParams.counters.errors_in_flap * port.whole[Count::link_downs] ||
      is_stomped(ports, port))
    return std::nullopt;
  const double packets = port.whole.frames();
  Candidate c = ports.candidate(
      port, Ports::Side::inbound, Symptom::errors, Cause::corruption,
      errors >= kParams.counters.min_errors && errors >= kParams.counters.min_error_ratio * packets,
      fact::Damage{ports.name_of(port), port.whole});
  const double frames = std::max(port.whole[Count::crc_errors], port.whole[Count::rx_errors]);
  if (frames >= kParams.counters.min_errors && packets > 0) {
    c.finding.symptom = Symptom::loss;
    c.finding.loss_rate = frames / (packets + frames);
  }
  return c;
}

// Damage at the ends of several links from one switch, with no symbol errors, came from further up.
void trace_stomps_back(const Ports& ports, Candidates& damaged) {
  const FlowTable& table = ports.table();
  const auto sender_of = [&](const Candidate& c) {
    if (!c.is_link() || !c.is_significant()) return kNone;
    const PortView* port = ports.at_head(c.finding.suspect.id);
    const bool may_be_stomped =
        port->whole.has(Count::symbol_errors) && !has_physical_errors(*port);
    return may_be_stomped ? table.router->tail(c.finding.suspect.id) : kNone;
  };
  std::map<NodeId, size_t> stomps;
  for (const Candidate& c : damaged) ++stomps[sender_of(c)];
  stomps.erase(kNone);
  for (const auto& [sender, count] : stomps) {
    if (count < kParams.counters.min_stomped_ports) continue;
    std::erase_if(damaged, [&, node = sender](const Candidate& c) { return sender_of(c) == node; });
    std::vector suspects{Suspect::of_node(*table.fabric, sender)};
    for (const LinkId link : table.fabric->links_from(sender)) {
      if (ports.at_tail(link) == nullptr)
        suspects.push_back(Suspect::of_link(*table.fabric, reverse(link)));
    }
    damaged.push_back(direct_candidate(std::move(suspects), Symptom::errors, Cause::corruption,
                                       posterior_after(kParams.confidence.conclusive),
                                       {fact::StompedFrames{count}}));
  }
}

std::optional<Candidate> fec_at(const Ports& ports, const PortView& port) {
  if (fec_corrections(port.whole) < kParams.counters.min_corrections) return std::nullopt;
  const auto slices = port.raw->series.slices();
  const size_t third = (slices.size() + 2) / 3;
  Counts early = port.raw->past;
  Counts late;
  for (const auto& slice : slices.last(third)) late.add(slice.sum);
  for (const auto& slice : slices.first(slices.size() > 1 ? third : 0)) early.add(slice.sum);
  const double now = fec_ratio(late, port.state()).value_or(0);
  const std::optional<double> before = fec_ratio(early, port.state());
  const bool is_rising = before && now >= kParams.counters.min_rising_fec_ratio &&
                         now >= kParams.counters.fec_rise * *before;
  const bool is_high = now >= kParams.counters.high_fec_ratio;
  if (fec_corrections(late) < kParams.counters.min_corrections || (!is_high && !is_rising))
    return std::nullopt;
  return ports.candidate(
      port, Ports::Side::inbound, Symptom::errors, Cause::corruption,
      now >= kParams.counters.max_fec_ratio || (is_high && is_rising),
      fact::FecRatio{ports.name_of(port), now, is_rising ? before : std::nullopt});
}

std::optional<Candidate> light_at(const Ports& ports, const PortView& port, Ports::Side side) {
  const bool is_received = side == Ports::Side::inbound;
  const std::optional<Light>& light = is_received ? port.state().rx_light : port.state().tx_light;
  if (!light || port.state().up == false) return std::nullopt;
  const double low = light->low_dbm.value_or(-INFINITY);
  const double high = light->high_dbm.value_or(INFINITY);
  if (light->dbm >= low && light->dbm <= high) return std::nullopt;
  return ports.candidate(port, side, Symptom::light, Cause::corruption, true,
                         fact::OpticalPower{ports.name_of(port), is_received, light->dbm,
                                            light->dbm < low ? low : high});
}

std::optional<Candidate> flap_at(const Ports& ports, const PortView& port) {
  const double downs = port.whole[Count::link_downs];
  const double recoveries = port.whole[Count::link_recoveries];
  if (downs < kParams.counters.min_link_downs && port.state().up == false && port.raw->was_up) {
    return ports.candidate(port, Ports::Side::cable, Symptom::down, Cause::undetermined, true,
                           fact::LinkDowns{ports.name_of(port)});
  }
  if (downs + recoveries == 0) return std::nullopt;
  return ports.candidate(
      port, Ports::Side::cable, Symptom::down, Cause::flap,
      downs >= kParams.counters.min_link_downs || recoveries >= kParams.counters.min_retrainings,
      fact::LinkDowns{ports.name_of(port), downs, recoveries});
}

std::optional<Candidate> driver_at(const Ports& ports, const PortView& port) {
  const double errors = port.whole[Count::driver_errors];
  if (errors == 0) return std::nullopt;
  return ports.candidate(port, Ports::Side::device, Symptom::errors, Cause::driver,
                         errors >= kParams.counters.min_driver_errors,
                         fact::DriverErrors{ports.name_of(port), errors});
}

// "gpu1/nic0 and gpu2/nic0 counted 40 frames", of the ports whose own cables cannot explain them.
std::optional<std::string> seen_from_afar(const Ports& ports, Count count, std::string_view noun) {
  std::vector<std::string> names;
  double sum = 0;
  for (const PortView& port : ports.all()) {
    if (port.whole[count] < kParams.counters.min_errors + port.damage()) continue;
    names.push_back(ports.name_of(port));
    sum += port.whole[count];
  }
  if (names.empty()) return std::nullopt;
  return fmt::format("{} counted {}", list_some(names, 4),
                     count_of(static_cast<uint64_t>(sum), noun));
}

void keep(std::optional<Candidate> c, Candidates& found) {
  if (c) found.push_back(std::move(*c));
}

}  // namespace

void add_physical(const Ports& ports, Candidates& found) {
  Candidates damaged;
  for (const PortView& port : ports.all()) {
    keep(flap_at(ports, port), found);
    keep(driver_at(ports, port), found);
    keep(damage_at(ports, port), damaged);
  }
  trace_stomps_back(ports, damaged);
  std::ranges::move(damaged, std::back_inserter(found));
  for (const PortView& port : ports.all()) {
    keep(fec_at(ports, port), found);
    keep(light_at(ports, port, Ports::Side::inbound), found);
    keep(light_at(ports, port, Ports::Side::outbound), found);
  }
}

void note_distant_damage(const Ports& ports, const Candidates& found, Notes& notes,
                         Troubles& troubles) {
  const auto names_the_source = [](const Candidate& c) {
    return c.finding.cause == Cause::corruption && c.is_significant();
  };
  if (std::ranges::any_of(found, names_the_source)) return;
  if (const auto seen = seen_from_afar(ports, Count::icrc_errors, "packet")) {
    troubles.push_back(*seen + " with a bad ICRC, and no link can be singled out");
    notes.push_back(*seen +
                    " with a bad ICRC in frames that were sound, so a switch or a NIC on the way "
                    "damages them inside itself; probe with `graylink check` to place the loss.");
  }
  if (const auto seen = seen_from_afar(ports, Count::remote_errors, "frame")) {
    troubles.push_back(*seen +
                       " that an earlier hop marked as bad, and no link can be singled out");
    notes.push_back(*seen +
                    " that an earlier hop marked as bad, so a cable further up damages them; add "
                    "the switches' counters to name it.");
  }
}

}  // namespace graylink::sources
