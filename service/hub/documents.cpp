#include "service/hub/documents.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <set>

#include "core/headline.hpp"
#include "core/report/groups.hpp"
#include "core/util/json_reader.hpp"
#include "core/util/json_writer.hpp"
#include "core/util/text.hpp"
#include "service/export/link_states.hpp"
#include "service/repair/history_json.hpp"

namespace graylink::service {
namespace {

constexpr size_t kUnobservedStored = 100;
constexpr size_t kSuspectsListed = 100;
constexpr double kLongestSilenceSeconds = 365 * 86'400;

double to_the_millisecond(double t) {
  return std::round(t * 1000) / 1000;
}

Json silence_json(const SilenceView& silence) {
  return {{"target", silence.target},
          {"reason", silence.reason},
          {"until", to_the_millisecond(silence.until)}};
}

void add_what_the_hub_knows(Json& json, const Finding& finding, const HubView& view) {
  json["id"] = finding.id;
  json["headline"] = headline_of(finding);
  json["outcome"] = name_of(finding.outcome);
  if (const auto times = view.times_this_week.find(finding.id);
      times != view.times_this_week.end()) {
    json["times_this_week"] = times->second;
    json["evidence"] = evidence_of(view, finding);
  }
  if (finding.began) json["began"] = to_the_millisecond(*finding.began);
  if (finding.ended) json["ended"] = to_the_millisecond(*finding.ended);
  std::set<std::string> hosts;
  const auto add_hosts = [&](const Suspect& suspect) {
    for (std::string& host : hosts_of(suspect, *view.verdict->fabric))
      hosts.insert(std::move(host));
  };
  add_hosts(finding.suspect);
  std::ranges::for_each(finding.alternatives, add_hosts);
  json["hosts"] = hosts;
  for (const SilenceView& silence : view.silences) {
    if (std::ranges::count(silence.findings, finding.id) > 0)
      json["silenced"] = silence_json(silence);
  }
}

Json finding_of(const Finding& finding, const HubView& view) {
  Json json = to_json(finding);
  add_what_the_hub_knows(json, finding, view);
  return json;
}

// The NIC at either end of a link, if there is one.
const Node* nic_on(const Topology& fabric, LinkId link) {
  for (const Port* end : {&fabric.from(link), &fabric.to(link)}) {
    if (fabric.node(end->node).is_nic()) return &fabric.node(end->node);
  }
  return nullptr;
}

// The hosts with a NIC none of whose links has enough evidence, or that has no link.
std::set<std::string> unobserved_hosts(const Verdict& verdict) {
  const Topology& fabric = *verdict.fabric;
  std::vector<bool> unobserved(fabric.link_count());
  for (const LinkId link : verdict.unobserved) unobserved[link] = true;
  const auto is_observed = [&](LinkId link) {
    return !unobserved[link] || !unobserved[reverse(link)];
  };
  std::set<std::string> hosts;
  for (NodeId id = 0; id < fabric.nodes().size(); ++id) {
    if (fabric.node(id).is_nic() && std::ranges::none_of(fabric.links_from(id), is_observed))
      hosts.insert(host_of(fabric.node(id)));
  }
  return hosts;
}

Json document(const HubView& view, std::vector<LinkId> unobserved) {
  const Verdict& whole = *view.verdict;
  Json json = to_json(Verdict{.status = whole.status,
                              .reason = whole.reason,
                              .findings = whole.findings,
                              .groups = whole.groups,
                              .unobserved = std::move(unobserved),
                              .notes = whole.notes,
                              .fabric = whole.fabric,
                              .flows = whole.flows,
                              .packets = whole.packets,
                              .typical_rtt_us = whole.typical_rtt_us,
                              .least_delay_us = whole.least_delay_us,
                              .least_rate_loss = whole.least_rate_loss});
  for (size_t i = 0; i < whole.findings.size(); ++i) {
    add_what_the_hub_knows(json["findings"][i], whole.findings[i], view);
  }
  for (const SuspectCable& suspect : view.suspects | std::views::take(kSuspectsListed))
    json["suspects"].push_back(to_json(suspect));
  json["t"] = to_the_millisecond(view.now);
  Json& summary = json["summary"];
  summary["unobserved_links"] = whole.unobserved.size();
  summary["agents"] = view.agents.size();
  summary["silent_agents"] =
      std::ranges::count(view.agents, AgentHealth::State::silent, &AgentHealth::state);
  return json;
}

template <class Names>
bool has_host(const Names& names, const std::string& host) {
  return std::any_of(names.begin(), names.end(),
                     [&](const auto& name) { return same_host(std::string(name), host); });
}

void narrow(Json& json, const std::string& host, const Topology& fabric, bool is_unobserved) {
  const auto is_own = [&](const Node& node) {
    return node.is_nic() && same_host(host_of(node), host);
  };
  const auto keep = [&](const char* key, const auto& wanted) {
    std::erase_if(json[key].get_ref<Json::array_t&>(), std::not_fn(wanted));
  };
  keep("findings", [&](const Json& finding) { return has_host(finding.at("hosts"), host); });
  const auto ends_at_host = [&](const Json& link) {
    return std::ranges::any_of(std::array{"from", "to", "a", "b"}, [&](const char* end) {
      const auto node = fabric.find(link.value(end, ""));
      return node && is_own(fabric.node(*node));
    });
  };
  keep("unobserved", ends_at_host);
  if (json.contains("suspects")) keep("suspects", ends_at_host);
  const bool is_known = std::ranges::any_of(fabric.nodes(), is_own);
  json.erase("groups");
  for (Json& finding : json["findings"]) finding.erase("group");
  if (!json["findings"].empty()) {
    json["status"] = name_of(Status::degraded);
  } else if (!is_known || is_unobserved) {
    json["status"] = name_of(Status::unknown);
    json["reason"] =
        is_known ? fmt::format("there is too little evidence, as a NIC of {} went unobserved", host)
                 : fmt::format("the hub knows no host called {}", quote(host));
  } else if (json["status"] != name_of(Status::unknown)) {
    json["status"] = name_of(Status::healthy);
  }
  json["host"] = host;
}

}  // namespace

std::string verdict_json(const HubView& view, const std::optional<std::string>& host) {
  const Verdict& verdict = *view.verdict;
  std::vector<LinkId> unobserved = verdict.unobserved;
  if (!host) return dump(document(view, std::move(unobserved)));
  std::erase_if(unobserved, [&](LinkId link) { return nic_on(*verdict.fabric, link) == nullptr; });
  Json json = document(view, std::move(unobserved));
  narrow(json, *host, *verdict.fabric, has_host(unobserved_hosts(verdict), *host));
  return dump(json);
}

std::string with_age(std::string_view verdict, double age_s, uint64_t pending_batches) {
  Json age = {{"age_s", to_the_millisecond(age_s)}, {"pending_batches", pending_batches}};
  if (age_s <= kStaleSeconds) {  // a large verdict is asked for often, so it is not parsed again
    verdict.remove_suffix(1);
    return fmt::format("{},{}", verdict, dump(age).substr(1));
  }
  Json json = Json::parse(verdict);
  json.update(age);
  json["status"] = name_of(Status::unknown);
  json["reason"] = fmt::format("the hub's latest verdict is {:.0f} s old; read its log", age_s);
  if (json.contains("answer")) {
    json["is_network"] = nullptr;
    json["answer"] = fmt::format("Unknown: {}.", json["reason"].get<std::string>());
  }
  return dump(json);
}

std::string verdict_to_store(const HubView& view) {
  const std::vector<LinkId>& all = view.verdict->unobserved;
  const auto kept = static_cast<ptrdiff_t>(std::min(all.size(), kUnobservedStored));
  Json json = document(view, {all.begin(), all.begin() + kept});
  if (all.size() > kUnobservedStored) {
    json["notes"].push_back(fmt::format("Only {} of the {} were kept.", kUnobservedStored,
                                        count_of(all.size(), "unobserved link")));
  }
  json["unobserved_hosts"] = unobserved_hosts(*view.verdict);
  return dump(json);
}

std::string past_verdict_json(std::string_view stored, const std::optional<std::string>& host,
                              const Topology& fabric) {
  Json json = Json::parse(stored);
  if (host) narrow(json, *host, fabric, has_host(json.at("unobserved_hosts"), *host));
  json.erase("unobserved_hosts");
  return dump(json);
}

std::string finding_json(const Finding& finding, const HubView& view) {
  return dump(finding_of(finding, view));
}

std::string webhook_json(std::span<const Finding* const> findings, const HubView& view) {
  const Finding& first = *findings.front();
  std::string text =
      std::string(prefix_of(first.outcome)) +
      printable(findings.size() == 1 ? headline_of(first) : headline_of_group("places", findings));
  // Chat services show `text`, and give angle brackets a meaning.
  std::ranges::replace(text, '<', '(');
  std::ranges::replace(text, '>', ')');
  Json json = {{"version", 1},
               {"event", first.outcome == Finding::Outcome::open ? "opened" : "closed"},
               {"t", to_the_millisecond(view.now)},
               {"text", text},
               {"finding", finding_of(first, view)}};
  for (const Finding* other : findings.subspan(1))
    json["others"].push_back(finding_of(*other, view));
  return dump(json);
}

std::string agents_json(const HubView& view) {
  constexpr std::array kStates{"reporting", "troubled", "silent"};
  Json agents = Json::array();
  for (const AgentHealth& agent : view.agents) {
    Json& json = agents.emplace_back(Json{{"host", agent.host},
                                          {"state", kStates.at(static_cast<size_t>(agent.state))},
                                          {"last_heard", to_the_millisecond(agent.last_heard)},
                                          {"nics", agent.nics},
                                          {"problems", agent.problems}});
    set_known(json, "version", agent.version);
    set_known(json, "cpu_ratio", agent.cpu_ratio);
    set_known(json, "resident_bytes", agent.resident_bytes);
    set_known(json, "spooled_bytes", agent.spooled_bytes);
  }
  return dump({{"agents", std::move(agents)}});
}

std::string prolog_json(const std::string& host, const Drains::Candidate* candidate) {
  Json json = {{"host", host}, {"condemned", candidate != nullptr && candidate->spared.empty()}};
  if (candidate == nullptr) return dump(json);
  json["reason"] = candidate->reason;
  if (!candidate->spared.empty()) json["spared"] = candidate->spared;
  return dump(json);
}

std::string drains_json(std::span<const Drains::Place> places, const Actuator& actuator,
                        double now) {
  Json list = Json::array();
  for (const Drains::Place& place : places) {
    list.push_back({{"host", place.host},
                    {"reason", place.reason},
                    {"until", to_the_millisecond(now + place.seconds_left)}});
  }
  Json json = {{"drains", std::move(list)}, {"drained", Json::array()}, {"actions", Json::array()}};
  for (const Drain& drain : actuator.drains()) json["drained"].push_back(to_json(drain));
  for (const Action& action : actuator.actions()) json["actions"].push_back(to_json(action));
  return dump(json);
}

std::string silences_json(std::span<const SilenceView> silences) {
  Json list = Json::array();
  for (const SilenceView& silence : silences) {
    list.emplace_back(silence_json(silence))["findings"] = silence.findings;
  }
  return dump({{"silences", std::move(list)}});
}

Silence read_silence(std::string_view body, double now) {
  JsonParser parser;
  const JsonValue json = parser.parse(body);
  return {.target = json.at("target").name(),
          .reason = json.name_at("reason"),
          .until = now + json.at("duration_s").number(0.001, kLongestSilenceSeconds)};
}

}  // namespace graylink::service
