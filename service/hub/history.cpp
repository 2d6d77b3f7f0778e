#include "service/hub/history.hpp"

#include "core/diagnose.hpp"
#include "core/records/record_json.hpp"
#include "service/hub/batch.hpp"
#include "service/hub/documents.hpp"
#include "service/hub/engine.hpp"

namespace graylink::service {
namespace {

// A spooled batch is stamped with the end of the time that it covers.
constexpr double kSpooledSeconds = 35;
constexpr size_t kMaxGzippedBytes = size_t{16} << 20;
constexpr size_t kMaxAnswerBytes = size_t{128} << 20;

}  // namespace

std::string verdict_at(Store& store, double t, const std::optional<std::string>& host,
                       const Topology& declared, const Topology& fabric) {
  const auto stored = store.verdict_between(t - Engine::kVerdictHoldsSeconds, t);
  if (stored) return past_verdict_json(stored->json, host, fabric);

  const BatchList spooled = store.batches({.since = t,
                                           .until = t + kSpooledSeconds,
                                           .kinds = {Batch::Kind::history},
                                           .most_bytes = kMaxGzippedBytes});
  Verdict verdict;
  if (spooled.batches.empty()) {
    verdict.notes.emplace_back("The hub has no record of that time.");
  } else {
    Evidence evidence;
    const std::vector<double> damaged =
        read_stored(spooled.batches, [&](const Record& record) { evidence.add(record); });
    evidence.note(fmt::format("The hub was away then. This is from {} the agents spooled.",
                              spooled.complete && damaged.empty() ? "what" : "a part of what"));
    verdict = diagnose(evidence, declared);
  }
  return verdict_json({.now = t, .verdict = std::make_shared<const Verdict>(std::move(verdict))},
                      host);
}

std::string observations_between(Store& store, double since, double until) {
  const BatchList list =
      store.batches({.since = since, .until = until, .most_bytes = kMaxGzippedBytes});
  std::string lines;
  const auto require_room = [](bool fits) {
    if (!fits) throw Refusal(413, "there is too much from that time; narrow `since` and `until`");
  };
  require_room(list.complete);
  const std::vector<double> damaged = read_stored(list.batches, [&](const Record& record) {
    if (!std::holds_alternative<UnknownRecord>(record)) lines += to_line(record);
    require_room(lines.size() <= kMaxAnswerBytes);
  });
  for (const double t : damaged) {
    lines += fmt::format(R"({{"kind":"damaged_batch","t":{:.3f}}})", t) + '\n';
  }
  return lines;
}

std::vector<LinkSample> link_history(Store& store, const Topology& fabric, LinkId link,
                                     double since) {
  std::vector<LinkSample> samples;
  for (const auto& [t, row] : store.link_history(stored_name(fabric, link), since)) {
    samples.push_back({t - row.seconds, t, row.reading});
  }
  return samples;
}

}  // namespace graylink::service
