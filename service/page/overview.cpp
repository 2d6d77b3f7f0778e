#include <algorithm>
#include <cmath>

#include "core/headline.hpp"
#include "core/util/text.hpp"
#include "service/export/families.hpp"
#include "service/page/snapshot.hpp"

// The findings, and the history of a link with the findings about it.
namespace graylink::service {
namespace {

constexpr size_t kMaxOpen = 100;
constexpr size_t kMaxOthers = 12;  // of the closed, the doubts and a finding's alternatives
constexpr size_t kMaxSamples = 300;
constexpr size_t kDefaultSeconds = 300;

// The first `most` items, each as `convert` gives it.
template <class Items, class Convert>
Json first_of(const Items& items, size_t most, Convert convert) {
  Json list = Json::array();
  for (size_t i = 0; i < std::min(items.size(), most); ++i) list.push_back(convert(items[i]));
  return list;
}

Json texts(const std::vector<std::string>& sentences) {
  return first_of(sentences, kMaxOpen, printable);
}

// A closed finding's ids are those of an older fabric, so the link is found by its names.
std::optional<LinkId> link_of(const PageSnapshot& snapshot, const Suspect& suspect) {
  if (suspect.kind != Suspect::Kind::link) return std::nullopt;
  const Topology& fabric = snapshot.fabric();
  const std::optional<NodeId> from = fabric.find(suspect.from);
  const std::optional<NodeId> to = fabric.find(suspect.to);
  if (!from || !to) return std::nullopt;
  std::optional<LinkId> found;
  for (const LinkId link : snapshot.links_between(*from, *to)) {
    if (fabric.from(link).name != suspect.from_port) continue;
    if (!found || link == suspect.id) found = link;
  }
  return found;
}

Json suspect_json(const PageSnapshot& snapshot, const Suspect& suspect) {
  Json json = {{"label", printable(suspect.label())}, {"probability", figure(suspect.probability)}};
  if (const std::optional<LinkId> link = link_of(snapshot, suspect)) {
    json["link"] = snapshot.link_query(*link);
    const NodeId from = snapshot.fabric().from(*link).node;
    const NodeId to = snapshot.fabric().to(*link).node;
    // Show the cable from its lower switch, which has only a few dozen, beside the affected NICs.
    const auto [lower, upper] = snapshot.layout->tier(from) < snapshot.layout->tier(to)
                                    ? std::pair(from, to)
                                    : std::pair(to, from);
    const NodeId around = snapshot.layout->tier(lower) == 0 ? upper : lower;
    json["scope"] = snapshot.scope_query(around, around);
    return json;
  }
  std::vector<LinkId> own;
  const Topology& fabric = snapshot.fabric();
  if (suspect.kind == Suspect::Kind::host) {
    for (const NodeId nic : snapshot.layout->rows().front()) {
      if (fabric.node(nic).host != suspect.name) continue;
      json["scope"] = {{"host", printable(suspect.name)}};
      std::ranges::copy(fabric.links_from(nic), std::back_inserter(own));
    }
  } else if (const std::optional<NodeId> node = fabric.find(suspect.name)) {
    json["scope"] = snapshot.scope_query(*node, *node);
    std::ranges::copy(fabric.links_from(*node), std::back_inserter(own));
  }
  // Its chart is that of a link into it, which is where its loss and delay are put.
  if (!own.empty()) json["charted"] = {{"link", snapshot.link_query(reverse(own.front()))}};
  return json;
}

Json time_json(const PageSnapshot& snapshot, std::optional<double> time) {
  return time ? Json(*time + snapshot.view->clock_offset) : Json();
}

Json finding_json(const PageSnapshot& snapshot, const Finding& finding) {
  const auto of_suspect = [&](const Suspect& suspect) { return suspect_json(snapshot, suspect); };
  const SilenceView* silence = silence_of(*snapshot.view, finding);
  return {{"id", key_of(finding)},
          {"headline", printable(headline_of(finding))},
          {"suspect", of_suspect(finding.suspect)},
          {"alternatives", first_of(finding.alternatives, kMaxOthers, of_suspect)},
          {"alternative_count", finding.alternatives.size()},
          {"either_way", !finding.direction_is_known()},
          {"symptom", name_of(finding.symptom)},
          {"cause", name_of(finding.cause)},
          {"confidence", finding.confidence},
          {"added_delay_us", figure(finding.added_delay_us)},
          {"loss_rate", figure(finding.loss_rate)},
          {"rate_gbps", figure(finding.rate_gbps)},
          {"began", time_json(snapshot, finding.began)},
          {"ended", time_json(snapshot, finding.ended)},
          {"outcome", name_of(finding.outcome)},
          {"evidence", texts(evidence_of(*snapshot.view, finding))},
          {"next_steps", texts(finding.next_steps)},
          {"silenced_until", silence != nullptr ? Json(silence->until) : Json()}};
}

Json summary_json(const PageSnapshot& snapshot) {
  const Verdict& verdict = snapshot.verdict();
  const auto& agents = snapshot.view->agents;
  const size_t nics = snapshot.layout->rows().front().size();
  return {{"nics", nics},
          {"switches", snapshot.fabric().nodes().size() - nics},
          {"links", snapshot.fabric().link_count()},
          {"unobserved", verdict.unobserved.size()},
          {"findings", verdict.findings.size()},
          {"flows", verdict.flows},
          {"packets", verdict.packets},
          {"typical_rtt_us", figure(verdict.typical_rtt_us)},
          {"least_delay_us", figure(verdict.least_delay_us)},
          {"least_rate_loss", figure(verdict.least_rate_loss)},
          {"agents", agents.size()},
          {"silent_agents",
           std::ranges::count(agents, AgentHealth::State::silent, &AgentHealth::state)}};
}

// Each sample is [begin, end, packets, lost, delay]. Neighbours are merged if there are too many,
// but never across a gap.
Json samples_json(const std::vector<LinkSample>& samples) {
  Json list = Json::array();
  if (samples.empty()) return list;
  const double step =
      samples.size() > kMaxSamples ? (samples.back().end - samples.front().begin) / kMaxSamples : 0;
  for (auto sample = samples.begin(); sample != samples.end();) {
    const double begin = sample->begin;
    double end = begin;
    double packets = 0;
    double lost = 0;
    double timed = 0;
    double delay = 0;
    do {
      const LinkReading& reading = sample->reading;
      const double weight = reading.timed ? std::max(reading.packets, 1.0F) : 0;
      packets += reading.packets;
      lost += reading.lost;
      timed += weight;
      delay += weight * reading.delay_us;
      end = sample->end;
      ++sample;
    } while (sample != samples.end() && sample->begin < begin + step);
    list.push_back({std::round(begin * 1e3) / 1e3, std::round(end * 1e3) / 1e3, figure(packets),
                    figure(lost), timed > 0 ? figure(delay / timed) : Json()});
  }
  return list;
}

// The periods in which either direction of a cable had a finding.
Json episodes_json(const PageSnapshot& snapshot, LinkId link) {
  Json episodes = Json::array();
  for (const auto* findings : {&snapshot.verdict().findings, &snapshot.view->closed}) {
    for (const Finding& finding : *findings) {
      const std::optional<LinkId> own = link_of(snapshot, finding.suspect);
      if (own != link && own != reverse(link)) continue;
      episodes.push_back({time_json(snapshot, finding.began), time_json(snapshot, finding.ended)});
    }
  }
  return episodes;
}

}  // namespace

Json overview(const PageSnapshot& snapshot, const Query& /*query*/) {
  const HubView& view = *snapshot.view;
  const auto of_finding = [&](const Finding& finding) { return finding_json(snapshot, finding); };
  const auto of_open = [&](size_t index) {
    Json json = of_finding(view.verdict->findings[index]);
    json["number"] = number_of(*view.verdict, index);
    return json;
  };
  const auto of_suspect = [&](const SuspectCable& it) -> Json {
    Json json =
        suspect_json(snapshot, {.from = it.a.node, .to = it.b.node, .from_port = it.a.port});
    json["reason"] = printable(it.reason);
    return json;
  };
  const std::vector<Period>& periods = view.verdict->periods;
  const auto of_silence = [](const SilenceView& silence) -> Json {
    return {{"target", printable(silence.target)},
            {"reason", printable(silence.reason)},
            {"until", silence.until}};
  };
  return {{"version", version()},
          {"now", view.now},
          {"recorded_at", periods.empty() ? Json() : Json(periods.front().begin)},
          {"status", name_of(view.verdict->status)},
          {"reason", printable(view.verdict->reason)},
          {"groups", first_of(view.verdict->groups, kMaxOthers,
                              [](const FindingGroup& it) { return printable(it.headline); })},
          {"store_up", view.counts.store_up()},
          {"summary", summary_json(snapshot)},
          {"findings", first_of(snapshot.by_harm, kMaxOpen, of_open)},
          {"suspects", first_of(view.suspects, kMaxOthers, of_suspect)},
          {"doubts", first_of(view.verdict->doubts, kMaxOthers, of_finding)},
          {"closed", first_of(view.closed, kMaxOthers, of_finding)},
          {"silences", first_of(view.silences, kMaxOpen, of_silence)},
          {"notes", texts(view.verdict->notes)}};
}

Json link_history(const PageSnapshot& snapshot, const Query& query) {
  const std::vector<LinkId> parallel = snapshot.links_between(
      snapshot.node_named(query.text("from")), snapshot.node_named(query.text("to")));
  const size_t index = query.number("cable", 0);
  if (index >= parallel.size()) {
    throw NotFound("The fabric has no such cable between {} and {}.", quote(query.text("from")),
                   quote(query.text("to")));
  }
  const LinkId link = parallel[index];
  const double until =
      std::min(snapshot.view->now, static_cast<double>(query.number("until", UINT32_MAX)));
  const double since = until - static_cast<double>(query.number("seconds", kDefaultSeconds));
  const auto samples_of = [&](LinkId way) {
    std::vector<LinkSample> samples = snapshot.history(snapshot.fabric(), way, since);
    if (until < snapshot.view->now)
      std::erase_if(samples, [&](const LinkSample& it) { return it.begin > until; });
    return samples_json(samples);
  };
  const float gbps = snapshot.fabric().from(link).rate_gbps;
  return {{"cable", snapshot.cable(link)},
          {"rate_gbps", gbps > 0 ? figure(gbps) : Json()},
          {"out", samples_of(link)},
          {"back", samples_of(reverse(link))},
          {"episodes", episodes_json(snapshot, link)},
          {"least_delay_us", figure(snapshot.verdict().least_delay_us)}};
}

}  // namespace graylink::service
