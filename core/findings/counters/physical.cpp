#include <algorithm>
#include <cmath>
#include <map>

#include <fmt/core.h>

#include "core/findings/counters/clues.hpp"
#include "core/util/text.hpp"

namespace graylink::clues {
namespace {

using Side = Ports::Side;

constexpr double kLeastErrors = 5;
// Ethernet and InfiniBand allow one bit error in 1e12, which damages 3 in 1e8 frames of 4 KB.
constexpr double kLeastErrorRatio = 1e-7;
constexpr double kErrorsInAFlap = 200;  // a link that goes down garbles what is on it
constexpr size_t kLeastEchoes = 3;

// RS(544,514) fails from 2.4e-4, and healthy links stay below 1e-6 or so.
constexpr double kMostFecRatio = 2e-5;
constexpr double kLeastRisingFecRatio = 1e-7;
constexpr double kFecRise = 10;
constexpr double kLeastCorrections = 100;

constexpr double kLeastFlaps = 2;
constexpr double kLeastRecoveries = 3;
constexpr double kLeastDriverErrors = 3;

std::string whole_number(double count) {
  return format_count(static_cast<uint64_t>(count));
}

bool has_physical_errors(const PortView& port) {
  return port.whole[Count::symbol_errors] + port.whole[Count::fec_uncorrected] > 0;
}

// A cut-through switch has sent a frame on before it sees that the frame is bad, so the damage of
// one link is counted again at the ends of healthy ones. Those count no symbol errors.
bool is_an_echo(const Ports& ports, const PortView& port) {
  if (!port.inbound || has_physical_errors(port)) return false;
  const FlowTable& table = ports.table();
  const NodeId sender = table.router->tail(*port.inbound);
  if (table.router->is_nic(sender)) return false;
  return std::ranges::any_of(table.fabric->links_from(sender), [&](LinkId link) {
    const PortView* earlier = ports.at_tail(link);
    return link != *port.inbound && earlier != nullptr && earlier->damage() >= port.damage();
  });
}

std::optional<Finding> damage_at(const Ports& ports, const PortView& port) {
  const double errors = port.damage();
  if (errors <= kErrorsInAFlap * port.whole[Count::link_downs] || is_an_echo(ports, port))
    return std::nullopt;
  std::vector<std::string> parts;
  for (const auto& [count, noun] : {std::pair{Count::crc_errors, "CRC error"},
                                    {Count::symbol_errors, "symbol error"},
                                    {Count::fec_uncorrected, "uncorrected FEC block"},
                                    {Count::rx_errors, "receive error"}}) {
    if (port.whole[count] > 0)
      parts.push_back(count_of(static_cast<uint64_t>(port.whole[count]), noun));
  }
  const double packets = port.whole[Count::rx_packets];
  const bool is_sure = errors >= kLeastErrors && errors >= kLeastErrorRatio * packets;
  Finding clue = ports.finding(
      port, Side::inbound, Symptom::errors, Cause::corruption, is_sure ? kSure : kHint,
      fmt::format("{} counted {}{}", ports.name_of(port), list_some(parts, 4),
                  packets > 0 ? " in " + count_of(static_cast<uint64_t>(packets), "packet") : ""));
  const double frames = std::max(port.whole[Count::crc_errors], port.whole[Count::rx_errors]);
  if (frames >= kLeastErrors && packets > 0) {
    clue.symptom = Symptom::loss;
    clue.loss_rate = frames / (packets + frames);
  }
  return clue;
}

// Damage at the ends of several links from one switch, with no symbol errors, came from further up.
void trace_echoes_back(const Ports& ports, std::vector<Finding>& damaged) {
  const FlowTable& table = ports.table();
  const auto sender_of = [&](const Finding& clue) {
    if (clue.suspect.kind != Suspect::Kind::link || clue.confidence < kSure) return kNone;
    const PortView* port = ports.at_head(clue.suspect.id);
    const bool may_be_echo = port->whole.has(Count::symbol_errors) && !has_physical_errors(*port);
    return may_be_echo ? table.router->tail(clue.suspect.id) : kNone;
  };
  std::map<NodeId, size_t> echoes;
  for (const Finding& clue : damaged) ++echoes[sender_of(clue)];
  echoes.erase(kNone);
  for (const auto& [sender, count] : echoes) {
    if (count < kLeastEchoes) continue;
    std::erase_if(damaged,
                  [&, node = sender](const Finding& clue) { return sender_of(clue) == node; });
    Finding clue{
        .suspect = Suspect::of_node(*table.fabric, sender),
        .symptom = Symptom::errors,
        .cause = Cause::corruption,
        .confidence = kSure,
        .evidence = {fmt::format("{} ports behind it count CRC errors and no symbol errors, so it "
                                 "passes on frames that are already damaged",
                                 count)}};
    for (const LinkId link : table.fabric->links_from(sender)) {
      if (ports.at_tail(link) == nullptr)
        clue.alternatives.push_back(Suspect::of_link(*table.fabric, reverse(link)));
    }
    clue.suspect.probability = kSure / static_cast<double>(clue.alternatives.size() + 1);
    for (Suspect& other : clue.alternatives) other.probability = clue.suspect.probability;
    damaged.push_back(std::move(clue));
  }
}

// A corrected block holds at least one wrong bit.
double corrections(const Counts& counts) {
  return std::max(counts[Count::fec_corrected_bits], counts[Count::fec_corrected_blocks]);
}

std::optional<double> fec_ratio(const Counts& counts, const PortRecord& state) {
  const double bits = counts[Count::rx_bits] > 0
                          ? counts[Count::rx_bits]
                          : state.rate_gbps.value_or(0) * 1e9 * counts.seconds;
  return bits > 0 ? std::optional(corrections(counts) / bits) : std::nullopt;
}

std::optional<Finding> fec_at(const Ports& ports, const PortView& port) {
  if (corrections(port.whole) < kLeastCorrections) return std::nullopt;
  const auto slices = port.raw->series.slices();
  const size_t third = (slices.size() + 2) / 3;
  Counts early = port.raw->past;
  Counts late;
  for (const auto& slice : slices.last(third)) late.add(slice.sum);
  for (const auto& slice : slices.first(slices.size() > 1 ? third : 0)) early.add(slice.sum);
  const double now = fec_ratio(late, port.state()).value_or(0);
  const std::optional<double> before = fec_ratio(early, port.state());
  const bool is_rising = before && now >= kLeastRisingFecRatio && now >= kFecRise * *before;
  if (corrections(late) < kLeastCorrections || (now < kMostFecRatio && !is_rising))
    return std::nullopt;
  return ports.finding(
      port, Side::inbound, Symptom::errors, Cause::corruption, kSure,
      fmt::format("FEC at {} corrects {:.1e} of the bits{}, and stops coping near 2e-4",
                  ports.name_of(port), now,
                  is_rising ? fmt::format(", up from {:.1e}", *before) : ""));
}

std::optional<Finding> light_at(const Ports& ports, const PortView& port, Side side) {
  const std::optional<Light>& light =
      side == Side::inbound ? port.state().rx_light : port.state().tx_light;
  if (!light || port.state().up == false) return std::nullopt;
  const bool is_low = light->dbm < light->low_dbm.value_or(-INFINITY);
  if (!is_low && light->dbm <= light->high_dbm.value_or(INFINITY)) return std::nullopt;
  return ports.finding(
      port, side, Symptom::light, Cause::corruption, kSure,
      fmt::format(
          "{} {} {}, {} its module's limit of {:.1f} dBm", ports.name_of(port),
          side == Side::inbound ? "receives" : "sends",
          light->dbm <= Light::kDarkDbm ? "no light" : fmt::format("{:.1f} dBm", light->dbm),
          is_low ? "below" : "above", (is_low ? light->low_dbm : light->high_dbm).value_or(0)));
}

std::optional<Finding> flap_at(const Ports& ports, const PortView& port) {
  const double downs = port.whole[Count::link_downs];
  const double recoveries = port.whole[Count::link_recoveries];
  const std::string name = ports.name_of(port);
  if (downs < kLeastFlaps && port.state().up == false && port.raw->was_up) {
    return ports.finding(port, Side::cable, Symptom::down, Cause::undetermined, kSure,
                         name + " was up and is now down");
  }
  if (downs + recoveries == 0) return std::nullopt;
  // Once may be a reboot or a repair.
  const bool is_sure = downs >= kLeastFlaps || recoveries >= kLeastRecoveries;
  return ports.finding(
      port, Side::cable, Symptom::down, Cause::flap, is_sure ? kSure : kHint,
      fmt::format("{} {} {}", name, downs > 0 ? "went down" : "retrained",
                  count_of(static_cast<uint64_t>(downs > 0 ? downs : recoveries), "time")));
}

std::optional<Finding> driver_at(const Ports& ports, const PortView& port) {
  const double errors = port.whole[Count::driver_errors];
  if (errors == 0) return std::nullopt;
  return ports.finding(
      port, Side::device, Symptom::errors, Cause::driver,
      errors >= kLeastDriverErrors ? kSure : kHint,
      fmt::format("RDMA calls on {} failed in the driver or left it in another state: {}",
                  ports.name_of(port), whole_number(errors)));
}

// "gpu1/nic0 and gpu2/nic0 counted 40 frames", of the ports whose own cables cannot explain them.
std::optional<std::string> seen_from_afar(const Ports& ports, Count count, std::string_view noun) {
  std::vector<std::string> names;
  double sum = 0;
  for (const PortView& port : ports.all()) {
    if (port.whole[count] < kLeastErrors + port.damage()) continue;
    names.push_back(ports.name_of(port));
    sum += port.whole[count];
  }
  if (names.empty()) return std::nullopt;
  return fmt::format("{} counted {}", list_some(names, 4),
                     count_of(static_cast<uint64_t>(sum), noun));
}

void keep(std::optional<Finding> clue, std::vector<Finding>& clues) {
  if (clue) clues.push_back(std::move(*clue));
}

}  // namespace

void add_physical(const Ports& ports, std::vector<Finding>& clues) {
  std::vector<Finding> damaged;
  for (const PortView& port : ports.all()) {
    const bool is_eventful = port.whole[Count::link_downs] + port.whole[Count::link_recoveries] > 0;
    if (is_eventful || port.state().up == false) keep(flap_at(ports, port), clues);
    keep(driver_at(ports, port), clues);
    keep(damage_at(ports, port), damaged);
  }
  trace_echoes_back(ports, damaged);
  std::ranges::move(damaged, std::back_inserter(clues));
  for (const PortView& port : ports.all()) {
    keep(fec_at(ports, port), clues);
    keep(light_at(ports, port, Side::inbound), clues);
    keep(light_at(ports, port, Side::outbound), clues);
  }
}

bool is_out_of_spec(const Counts& counts, const PortRecord& state) {
  return PortView{.whole = counts}.damage() > kLeastErrorRatio * counts[Count::rx_packets] ||
         fec_ratio(counts, state) >= kMostFecRatio;
}

void add_distant_damage(const Ports& ports, const std::vector<Finding>& clues,
                        std::vector<std::string>& notes) {
  const auto names_the_source = [](const Finding& clue) {
    return clue.cause == Cause::corruption && clue.confidence >= kSure;
  };
  if (std::ranges::any_of(clues, names_the_source)) return;
  if (const auto seen = seen_from_afar(ports, Count::icrc_errors, "packet")) {
    notes.push_back(*seen +
                    " with a bad ICRC in frames that were sound, so a switch or a NIC on the way "
                    "damages them inside itself; probe with `graylink check` to place the loss.");
  }
  if (const auto seen = seen_from_afar(ports, Count::remote_errors, "frame")) {
    notes.push_back(*seen +
                    " that an earlier hop marked as bad, so a cable further up damages them; add "
                    "the switches' counters to name it.");
  }
}

}  // namespace graylink::clues
