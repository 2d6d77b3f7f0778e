#include "core/evidence/circuit_log.hpp"

#include <algorithm>
#include <utility>

#include <fmt/core.h>

#include "core/util/statistics.hpp"
#include "core/util/text.hpp"

namespace graylink {
namespace {

using WanPath = CircuitRecord::Path;

constexpr double kFull = 0.9;
constexpr double kStillFull = 0.8;
constexpr double kRoomy = 0.7;
constexpr double kLossy = 0.005;
constexpr double kStillLossy = 0.002;
constexpr uint64_t kLeastSegments = 200;
constexpr uint64_t kLeastResent = 5;

double loss_of(const WanPath& path) {
  return static_cast<double>(path.resent) / static_cast<double>(path.segments + path.resent);
}

double queue_of(const WanPath& path) {
  return std::max(0.0, path.rtt_us - path.least_rtt_us);
}

// Delayed acknowledgements and busy hosts add a few milliseconds of their own.
bool is_queued(const WanPath& path) {
  return queue_of(path) > std::max(5000.0, path.least_rtt_us / 4);
}

// What TCP saw, by the paths that sent enough to tell.
struct Testimony {
  std::vector<WanPath> paths;
  size_t lossy = 0;
  size_t queued = 0;
  bool loss_is_shared = false;  // so that no one host, at either end, could be its cause
  double loss = 0;
  double queue_us = 0;

  Testimony(const CircuitRecord& record, double least_loss, bool with_transit) {
    std::vector<double> losses;
    std::vector<double> queues;
    std::vector<const WanPath*> losers;
    for (const WanPath& path : record.paths) {
      if (path.segments < kLeastSegments || (path.transit && !with_transit)) continue;
      paths.push_back(path);
      losses.push_back(loss_of(path));
      queues.push_back(queue_of(path));
      queued += is_queued(path) ? 1 : 0;
      if (path.resent >= kLeastResent && loss_of(path) >= least_loss) losers.push_back(&path);
    }
    if (paths.empty()) return;
    lossy = losers.size();
    loss = median(std::move(losses));
    queue_us = median(std::move(queues));
    const auto differs_in = [&](std::string WanPath::* end) {
      return std::ranges::any_of(losers, [&](auto* it) { return it->*end != losers[0]->*end; });
    };
    loss_is_shared = is_most(lossy) && differs_in(&WanPath::src) && differs_in(&WanPath::dst);
  }

  bool is_most(size_t count) const { return 2 * count > paths.size(); }

  std::string in_words() const {
    return fmt::format("on the median of {}, TCP resends {} of segments and waits {} in queues",
                       count_of(paths.size(), "path"), format_percent(loss),
                       format_microseconds(queue_us));
  }
};

Finding finding_on(const CircuitRecord& record) {
  Finding finding;
  finding.suspect = {.id = Suspect::kOffFabric,
                     .from = record.from,
                     .to = record.to,
                     .from_port = record.circuit,
                     .probability = 1};
  if (record.utilisation) {
    finding.evidence.push_back(
        fmt::format("it carries {} of its capacity", format_percent(*record.utilisation)));
  }
  return finding;
}

std::string in_words(const CircuitRecord::Filler& filler) {
  std::string text = fmt::format("{} of it is {}", format_percent(filler.share),
                                 filler.user.empty() ? "an unknown user" : filler.user);
  for (const auto& [before, name] : {std::pair{", workflow ", &filler.workflow},
                                     {", program ", &filler.program},
                                     {", by ", &filler.via},
                                     {", server ", &filler.server},
                                     {", file ", &filler.file}}) {
    if (!name->empty()) text += before + *name;
  }
  return text;
}

Finding full(const CircuitRecord& record, const Testimony& tcp, double confidence) {
  Finding finding = finding_on(record);
  finding.cause = Cause::congestion;
  finding.confidence = confidence;
  finding.symptom = Symptom::bandwidth;
  if (!tcp.paths.empty()) finding.evidence.push_back(tcp.in_words());
  if (tcp.is_most(tcp.queued)) finding.added_delay_us = tcp.queue_us;
  if (tcp.is_most(tcp.lossy)) finding.loss_rate = tcp.loss;
  for (const CircuitRecord::Filler& filler : record.fillers) {
    finding.evidence.push_back(in_words(filler));
  }
  finding.next_steps = {"Run `graylink wan top --last 10m` to see whose bytes these are.",
                        "Slow or move the largest workflow; the circuit itself needs no repair."};
  return finding;
}

Finding lossy(const CircuitRecord& record, const Testimony& tcp) {
  Finding finding = finding_on(record);
  finding.symptom = Symptom::loss;
  finding.cause = Cause::silent_drop;
  finding.confidence = 0.9;
  finding.loss_rate = tcp.loss;
  finding.evidence.push_back(tcp.in_words());
  finding.evidence.push_back(fmt::format(
      "{} of them lose packets, between different hosts, and no queue stands", tcp.lossy));
  finding.next_steps = {"Read the error counters at both ends, and ask the carrier to test it."};
  return finding;
}

}  // namespace

void CircuitLog::add(const CircuitRecord& record, double now) {
  const std::tuple key{record.circuit, record.from, record.to};
  if (links_.size() == kMaxLinks && !links_.contains(key)) return;
  Entry& entry = links_[key];
  const std::optional<Finding> before = std::exchange(entry.finding, std::nullopt);
  const auto was = [&](Cause cause) { return before && before->cause == cause; };
  const double least_loss = was(Cause::silent_drop) ? kStillLossy : kLossy;
  const Testimony direct(record, least_loss, false);
  const bool has_room = record.utilisation && *record.utilisation < kRoomy;
  const bool has_queue = direct.is_most(direct.queued);

  entry.note.clear();
  if (record.utilisation.value_or(0) >= (was(Cause::congestion) ? kStillFull : kFull)) {
    entry.finding =
        full(record, direct.paths.empty() ? Testimony(record, kLossy, true) : direct, 0.99);
  } else if (direct.loss_is_shared && has_queue &&
             record.reverse_utilisation.value_or(0) < kRoomy) {
    entry.finding = full(record, direct, 0.9);  // in bursts, or below its stated capacity
  } else if (direct.loss_is_shared && has_room && !has_queue) {
    entry.finding = lossy(record, direct);
  } else if (direct.is_most(direct.lossy)) {
    entry.note = fmt::format(
        "TCP resends {} from {} to {}, but too little is known to blame the circuit; poll its "
        "switch, and record more hosts at both ends.",
        format_percent(direct.loss), record.from, record.to);
  }
  entry.is_clear = !entry.finding && entry.note.empty() && !direct.paths.empty();
  entry.current_until = now + 2 * std::min(record.interval_s, 3600.0) + 10;
  if (!entry.finding) return;
  entry.finding->id = was(entry.finding->cause) && before ? before->id : ++last_id_;
  entry.last_fault = entry.finding;
}

void CircuitLog::judge(Verdict& verdict, std::optional<double> now) const {
  for (const auto& [key, entry] : links_) {
    if (now && *now > entry.current_until) continue;
    if (const std::optional<Finding>& finding = now ? entry.finding : entry.last_fault) {
      verdict.findings.push_back(*finding);
      verdict.status = Status::degraded;
    }
    if (!entry.note.empty()) verdict.notes.push_back(entry.note);
    // A good circuit says nothing of a fabric that has gone unobserved.
    if (entry.is_clear && verdict.status == Status::unknown && verdict.fabric->link_count() == 0) {
      verdict.status = Status::healthy;
    }
  }
}

}  // namespace graylink
