#include "core/report/sentences.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "core/evidence/job_log.hpp"
#include "core/report/advice.hpp"
#include "core/util/statistics.hpp"
#include "core/util/text.hpp"

namespace graylink {
namespace {

std::string many(double count, std::string_view noun) {
  return count_of(static_cast<uint64_t>(count), noun);
}

std::string share_of(const fact::Flows& flows) {
  return fmt::format("{} of {}", format_count(flows.affected), count_of(flows.flows, "flow"));
}

std::string filler_sentence(const CircuitRecord::Filler& filler) {
  std::string text = fmt::format("{} of it is {}", format_percent(filler.share),
                                 filler.user.empty() ? "an unknown user" : filler.user);
  for (const auto& [before, name] : {std::pair{", workflow ", &filler.workflow},
                                     {", program ", &filler.program},
                                     {", by ", &filler.via},
                                     {", server ", &filler.server},
                                     {", file ", &filler.file}}) {
    if (!name->empty()) text += before + *name;
  }
  if (filler.files > 1) text += " and " + count_of(filler.files - 1, "other file");
  return text;
}

// Writes the lines of a candidate's evidence, each once.
class EvidenceWriter {
 public:
  explicit EvidenceWriter(Candidate& c) : candidate_(c) {}

  void operator()(const fact::Loss& loss) const {
    using enum fact::Flows::Group;
    const std::string lost = fmt::format("{} of {}", format_count(static_cast<uint64_t>(loss.lost)),
                                         many(loss.sent, "packet"));
    switch (loss.group) {
      case over:
        say("{} {} were lost, on {}", lost, place(), share_of(loss));
        break;
      case maybe:
        say("{} with untraced paths that may run {} lost packets", share_of(loss), place());
        break;
      case small:
        say("small packets do better: {} were lost", lost);
        break;
      case opposite:
        say("the other way along this cable, {} were lost", lost);
        break;
      case control:
        say("elsewhere {} were lost", lost);
        break;
    }
  }

  void operator()(const fact::Delay& delay) const {
    using enum fact::Flows::Group;
    const std::string time = format_microseconds(std::max(0.0, delay.us));
    switch (delay.group) {
      case over:
        say("{} {} are {} slower than their peers", share_of(delay), place(), time);
        break;
      case maybe:
        say("{} with untraced paths that may run {} are {} slower", share_of(delay), place(), time);
        break;
      case small:
        say("small packets are only {} slower, so the delay grows with size", time);
        break;
      case opposite:
        say("the other way along this cable, {} are that slow", share_of(delay));
        break;
      case control:
        say("elsewhere {} are that slow, and a round trip takes {}", share_of(delay), time);
        break;
    }
  }

  void operator()(fact::Sign sign) const {
    using enum fact::Sign;
    switch (sign) {
      case self_probes_agree:
        say("its probes to itself, which cross no cable, show the same");
        break;
      case some_tuples_only:
        say("it drops some 5-tuples and spares the others");
        break;
      case sprayed_loss:
        say("they lose alike, as when each packet takes a path of its own");
        break;
      case sprayed_delay:
        say("that is its share of them if each packet takes a path of its own");
        break;
      case delay_varies:
        say("the delay varies from packet to packet, as in a queue");
        break;
      case probes_only_wait:
        say("probes over it wait longer than others and lose nothing");
        break;
      case flows_also_queue:
        say("the same flows wait in a queue, which drops what it cannot hold");
        break;
      case counters_are_clean:
        say("the error counters where the packets should arrive do not account for it");
        break;
      case agent_is_silent:
        say("its agent neither reports nor answers; probes to it are not counted as loss");
        break;
      case reaches_no_one:
        say("no probe got through to or from it, though the NICs that it tried all reach others");
        break;
      case full_rate:
        say("large probes cross it as fast as they cross its siblings, so the cable has its full "
            "rate");
        break;
    }
  }

  void operator()(const fact::Timeouts& timeouts) const {
    say("{} of the {} that timed out have paths {}; a log does not tell what got through",
        format_count(timeouts.over), count_of(timeouts.all, "NIC pair"), place());
  }

  void operator()(const fact::Outages& outages) const {
    say("the loss came in {}", count_of(outages.count, "outage"));
  }

  void operator()(const fact::LatePackets& late) const {
    say("{} of the packets of {} that may run {} are late, against {} elsewhere",
        format_percent(late.share), count_of(late.flows, "flow"), place(),
        format_percent(late.share_elsewhere));
  }

  void operator()(const fact::HostTime& host) const {
    say("it takes {} to {}, and other hosts take {}", format_microseconds(host.us),
        host.is_responder ? "answer a probe" : "wake for its own probes",
        format_microseconds(host.usual_us));
  }

  void operator()(const fact::Serialisation& slow) const {
    say("on {}, it takes {} (± {}) longer than {} to send {} more bytes",
        count_of(slow.flows, "flow"), format_microseconds(slow.excess_us),
        format_microseconds(2 * slow.error_us), slow.is_with_past ? "it used to" : "its siblings",
        format_count(static_cast<uint64_t>(slow.bytes)));
  }

  void operator()(const fact::SlowMember& member) const {
    say("{} of {} over the bundle take {} longer than the others to send {} more bytes",
        member.slow_flows, count_of(member.flows, "flow"), format_microseconds(member.excess_us),
        format_count(static_cast<uint64_t>(member.bytes)));
  }

  void operator()(const fact::Trains& trains) const {
    say("the fastest of {} of probes over it arrive at {}, and elsewhere at {}",
        count_of(trains.count, "train"), drift::format_gbps(to_two_digits(trains.gbps)),
        drift::format_gbps(to_two_digits(trains.usual_gbps)));
  }

  void operator()(const fact::StandingQueue& queue) const {
    say("a queue stands there for {} of the time, yet it carries only {}, as behind a shaper",
        format_percent(queue.share), drift::format_gbps(to_two_digits(queue.carried_gbps)));
  }

  void operator()(const fact::OwnQueue& queue) const {
    say("packets queue for it, and wait about {}", format_microseconds(queue.wait_us));
  }

  void operator()(const fact::UpstreamQueues& queues) const {
    say("queues also stand on the way to it, as when pause frames spread: {}",
        list_some(queues.places, 4));
  }

  void operator()(const fact::HeavySenders& senders) const {
    say("the heaviest senders that can fill it: {}", list_some(senders.nics, 6));
  }

  void operator()(const fact::PortLoad& load) const {
    say("{} sends at up to {} of its rate", load.port, format_percent(load.share));
  }

  void operator()(const fact::Damage& damage) const {
    std::vector<std::string> parts;
    for (const auto& [kind, noun] : {std::pair{Count::crc_errors, "CRC error"},
                                     {Count::symbol_errors, "symbol error"},
                                     {Count::fec_uncorrected, "uncorrected FEC block"},
                                     {Count::rx_errors, "receive error"}}) {
      if (damage.counts[kind] > 0) parts.push_back(many(damage.counts[kind], noun));
    }
    const double packets = damage.counts.frames();
    say("{} counted {}{}", damage.port, list_some(parts, 4),
        packets > 0 ? " in " + many(packets, "packet") : "");
  }

  void operator()(const fact::StompedFrames& stomped) const {
    say("{} ports behind it count CRC errors and no symbol errors, so it passes on frames that are "
        "already damaged",
        stomped.ports);
  }

  void operator()(const fact::FecRatio& fec) const {
    say("FEC at {} corrects {:.1e} of the bits{}, and stops coping near 2e-4", fec.port, fec.ratio,
        fec.rose_from ? fmt::format(", up from {:.1e}", *fec.rose_from) : "");
  }

  void operator()(const fact::OpticalPower& light) const {
    say("{} {} {}, {} its module's limit of {:.1f} dBm", light.port,
        light.is_received ? "receives" : "sends",
        light.dbm <= Light::kDarkDbm ? "no light" : fmt::format("{:.1f} dBm", light.dbm),
        light.dbm < light.limit_dbm ? "below" : "above", light.limit_dbm);
  }

  void operator()(const fact::LinkDowns& link) const {
    if (link.downs > 0) {
      say("{} went down {}", link.port, many(link.downs, "time"));
    } else if (link.retrainings > 0) {
      say("{} retrained {}", link.port, many(link.retrainings, "time"));
    } else {
      say("{} was up and is now down", link.port);
    }
  }

  void operator()(const fact::DriverErrors& errors) const {
    say("RDMA calls on {} failed in the driver or left it in another state: {}", errors.port,
        format_count(static_cast<uint64_t>(errors.count)));
  }

  void operator()(const fact::Pauses& pauses) const {
    using enum fact::Pauses::Role;
    const std::string how_much =
        pauses.share > 0
            ? fmt::format("for {} of the time", format_percent(std::min(pauses.share, 1.0)))
            : "with " + many(pauses.frames, "pause frame");
    switch (pauses.role) {
      case sent:
        say("{} paused its neighbour {}", pauses.port, how_much);
        break;
      case own_storm:
        say("{} reports a pause storm of its own", pauses.port);
        break;
      case tripped_watchdog:
        say("it set off the PFC watchdog of {}", pauses.port);
        break;
      case paused_port:
        say("it paused {} {}", pauses.port, how_much);
        break;
      case held_up:
        say("{} is held up by pause frames", pauses.port);
        break;
    }
  }

  void operator()(const fact::EcnMarks& marks) const {
    say("{} of the packets that {} {} are marked as congested", format_percent(marks.share),
        marks.is_nic ? "reach" : "leave", marks.port);
  }

  void operator()(const fact::Discards& discards) const {
    say("{} discarded {} that it could not send", discards.port, many(discards.packets, "packet"));
  }

  void operator()(const fact::PortRate& rate) const {
    constexpr std::array kReferences{"down from", "and the topology says", "and its siblings at",
                                     "and both ends could run at"};
    say("{} runs at {:g} Gb/s, {} {:g}", rate.port.empty() ? "it" : rate.port, rate.gbps,
        kReferences.at(static_cast<size_t>(rate.reference)), rate.reference_gbps);
  }

  void operator()(const fact::PcieRate& pcie) const {
    say("its PCIe link runs at {:g} GT/s x{}, {:.0f}% of its siblings' bandwidth", pcie.link.gts,
        pcie.link.width, 100 * pcie.share);
  }

  void operator()(const fact::SequenceErrors& errors) const {
    say("{} {} {} in {}", list_some(errors.nics, 4), errors.are_gaps ? "saw" : "received",
        many(errors.events, errors.are_gaps ? "sequence gap" : "NAK"),
        many(errors.packets, "packet"));
  }

  void operator()(const fact::Reported& report) const {
    if (report.text.empty()) return;
    say("{}{}", report.text, report.times > 1 ? " (" + count_of(report.times, "time") + ")" : "");
  }

  void operator()(const fact::OddSetting& odd) const { say("{}", sentence_of(odd)); }

  void operator()(const fact::Throughput& load) const {
    constexpr std::array kReferences{"its siblings carry", "you expect", "the baseline has"};
    const std::string transfers = count_of(load.transfers, "transfer");
    const std::string rate = drift::format_gbps(load.gbps);
    say("{}, where {} {}",
        load.link.empty() ? fmt::format("three in four of {} carried {} or less", transfers, rate)
                          : fmt::format("{} over {} carried {}", transfers, load.link, rate),
        kReferences.at(static_cast<size_t>(load.reference)),
        drift::format_gbps(load.reference_gbps));
  }

  void operator()(const fact::SlowerThanBaseline& now) const {
    say("round trips of {} bytes between NICs {} apart take {}, against {} in the baseline, on {}",
        now.baseline.size, count_of(now.baseline.links, "link"), format_microseconds(now.us),
        format_microseconds(now.baseline.us), count_of(now.flows, "flow"));
  }

  void operator()(const fact::Straggler& rank) const {
    say("it is a straggler and not the network: process {} of {} takes {} from a receive to its "
        "next post, where {} take {}, and so holds the job up for about {} of the time",
        rank.process.pid, job_label(rank.process), format_microseconds(rank.turn_us),
        count_of(rank.peers, "like rank"), format_microseconds(rank.usual_turn_us),
        format_percent(rank.held_share));
  }

  void operator()(const CircuitLog::Reading& circuit) const {
    const auto& [record, state, tcp] = circuit;
    if (record->utilisation)
      say("it carries {} of its capacity", format_percent(*record->utilisation));
    if (tcp.paths > 0) {
      say("on the median of {}, TCP resends {} of segments and waits {} in queues",
          count_of(tcp.paths, "path"), format_percent(tcp.loss), format_microseconds(tcp.queue_us));
    }
    if (circuit.is_full()) {
      for (const CircuitRecord::Filler& filler : record->fillers)
        say("{}", filler_sentence(filler));
    } else {
      say("{} of them lose packets, between different hosts, and no queue stands", tcp.lossy);
    }
  }

 private:
  template <class... Values>
  void say(fmt::format_string<Values...> sentence, Values&&... values) const {
    std::string line = fmt::format(sentence, std::forward<Values>(values)...);
    std::vector<std::string>& lines = candidate_.finding.evidence;
    if (std::ranges::count(lines, line) == 0) lines.push_back(std::move(line));
  }

  std::string_view place() const {
    switch (candidate_.finding.suspect.kind) {
      case Suspect::Kind::link:
        return "over this link";
      case Suspect::Kind::network_switch:
        return "through this switch";
      case Suspect::Kind::nic:
        return "of this NIC";
      default:
        return candidate_.is_agent ? "that this host answers" : "of this host";
    }
  }

  Candidate& candidate_;
};

}  // namespace

void describe(Candidate& c) {
  for (const Fact& fact : c.facts) std::visit(EvidenceWriter(c), fact);
  c.finding.next_steps = next_steps(c);
}

std::string sentence_of(const fact::OddSetting& odd) {
  return fmt::format("{} has {} {}, where {} of its siblings have {}", odd.nic, odd.setting.key,
                     odd.value, format_count(odd.setting.siblings), odd.setting.usual);
}

}  // namespace graylink
