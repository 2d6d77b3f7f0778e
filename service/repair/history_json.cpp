#include "service/repair/history_json.hpp"

#include <algorithm>

#include "core/headline.hpp"
#include "core/util/text.hpp"
#include "service/http/refusal.hpp"
#include "service/repair/risk.hpp"

namespace graylink::service {
namespace {

double to_three_digits(double value) {
  return std::strtod(fmt::format("{:.3g}", value).c_str(), nullptr);
}

Json time_json(std::optional<double> t) {
  return t ? Json(std::round(*t * 1000) / 1000) : Json();
}

Json names_json(const CableEnd& a, const CableEnd& b) {
  Json json = {{"a", a.node}, {"b", b.node}};
  set_known(json, "a_port", a.port);
  set_known(json, "b_port", b.port);
  return json;
}

Json incident_json(const Incident& incident) {
  const Finding& finding = incident.finding;
  Json json = {{"id", finding.id},
               {"began", nullptr},
               {"ended", nullptr},
               {"outcome", name_of(finding.outcome)},
               {"headline", headline_of(finding)}};
  json.update(to_json(finding));
  json["began"] = time_json(finding.began);
  json["ended"] = time_json(finding.ended);
  if (incident.cable) json["cable"] = names_json(incident.cable->a, incident.cable->b);
  if (incident.proved)
    json["proof"] = {{"t", time_json(incident.proved)}, {"text", incident.proof}};
  return json;
}

Json chart_json(const Chart& chart) {
  Json points = Json::array();
  for (const auto& [t, value] : chart.points) points.push_back({t, to_three_digits(value)});
  return {{"measure", chart.measure}, {"limit", to_three_digits(chart.limit)}, {"points", points}};
}

Json end_json(const CableEnd& end, const PortHistory& ports) {
  Json json = {{"node", end.node}};
  set_known(json, "port", end.port);
  const PortPast port = ports.find(end).value_or(PortPast{});
  set_known(json, "module", port.module);
  set_known(json, "serial", port.serial);
  json["link_downs"] = port.downs;
  json["swaps"] = json["charts"] = Json::array();
  for (const auto& [t, serial] : port.swaps)
    json["swaps"].push_back({{"t", time_json(t)}, {"serial", serial}});
  for (const Chart& chart : charts_of(port)) json["charts"].push_back(chart_json(chart));
  if (port.series.samples().empty()) return json;
  const auto set_lanes = [&](const char* key, const Gauge& gauge, auto value_of) {
    for (const double level : port.series.samples().back().values(gauge))
      json[key].push_back(to_three_digits(value_of(level)));
  };
  set_lanes("rx_dbm", gauges::kRxDbm, std::identity());
  set_lanes("tx_dbm", gauges::kTxDbm, std::identity());
  set_lanes("bias_ma", gauges::kBias, [](double level) { return std::exp(level); });
  set_lanes("fec_bins", gauges::kFecBins, [](double level) { return std::pow(10, level) - 1; });
  return json;
}

struct CableRow {
  Cable cable;
  size_t incidents = 0;
  size_t link_downs = 0;
  const SuspectCable* suspect = nullptr;
};

Json cable_json(const CableRow& row) {
  Json json = names_json(row.cable.a, row.cable.b);
  json["incidents"] = row.incidents;
  json["link_downs"] = row.link_downs;
  json["suspect"] = row.suspect != nullptr;
  return json;
}

void add_details(Json& json, const Cable& cable, const HistorySources& sources) {
  json["ends"] = {end_json(cable.a, sources.ports), end_json(cable.b, sources.ports)};
  const std::vector<Drain> drains = sources.actuator.drains();
  json["drained"] = std::ranges::any_of(
      drains, [&](const Drain& it) { return it.is_cable() && it.cable.key() == cable.key(); });
}

// Whether any of an incident's suspects is on a cable of this name.
bool is_on_link(const Incident& incident, const LinkName& link, const Topology& fabric) {
  const auto is_named = [&](const Suspect& it) {
    return it.kind == Suspect::Kind::link &&
           link.names({it.from, it.from_port}, {it.to, it.to_port}, fabric);
  };
  return is_named(incident.finding.suspect) ||
         std::ranges::any_of(incident.finding.alternatives, is_named);
}

// The incidents of a span of time that `is_wanted` keeps, their cables, and the actions on them.
Json listing(const HistorySources& sources, const HistoryQuery& query,
             std::span<const Cable> chosen, const std::function<bool(const Incident&)>& is_wanted) {
  const Topology& fabric = *sources.view.verdict->fabric;
  std::map<std::string, CableRow> rows;
  const auto row_of = [&](const Cable& cable) -> CableRow& {
    return rows.try_emplace(cable.key(), CableRow{cable}).first->second;
  };
  std::ranges::for_each(chosen, row_of);
  Json incidents = Json::array();
  std::set<uint64_t> ids;
  size_t total = 0;
  sources.incidents.for_each([&](const Incident& incident) {
    if (incident.began() > query.until || incident.finding.ended.value_or(INFINITY) < query.since ||
        !is_wanted(incident))
      return;
    if (incident.cable) ++row_of(*incident.cable).incidents;
    if (++total > query.most) return;
    incidents.push_back(incident_json(incident));
    ids.insert(incident.finding.id);
  });
  sources.ports.for_each_with_downs([&](const PortPast& port) {
    const size_t downs = std::ranges::count_if(
        port.downs, [&](double t) { return t >= query.since && t <= query.until; });
    const std::optional<Cable> cable = downs > 0 ? Cable::at(fabric, port.place) : std::nullopt;
    if (cable && ((chosen.empty() && !query.link) || rows.contains(cable->key())))
      row_of(*cable).link_downs = std::max(row_of(*cable).link_downs, downs);
  });
  for (const SuspectCable& suspect : sources.view.suspects) {
    for (const bool is_in_bundle : {false, true}) {
      const auto row = rows.find(Cable{suspect.a, suspect.b, is_in_bundle}.key());
      if (row != rows.end()) row->second.suspect = &suspect;
    }
  }

  std::vector<const CableRow*> order;
  order.reserve(rows.size());
  for (const auto& [key, row] : rows) order.push_back(&row);
  std::ranges::stable_sort(order, std::greater(), [](const CableRow* it) {
    return std::tuple(it->suspect != nullptr, it->incidents, it->link_downs);
  });
  order.resize(std::min(order.size(), query.most));
  Json cables = Json::array();
  for (const CableRow* row : order) {
    cables.push_back(cable_json(*row));
    if (!chosen.empty()) add_details(cables.back(), row->cable, sources);
  }
  Json actions = Json::array();
  for (const Action& action : sources.actuator.actions()) {
    if (ids.contains(action.drain.finding)) actions.push_back(to_json(action));
  }
  return {{"t", time_json(sources.view.now)},
          {"incidents", std::move(incidents)},
          {"cables", std::move(cables)},
          {"actions", std::move(actions)},
          {"summary", {{"incidents", total}, {"cables", rows.size()}}}};
}

std::vector<std::string> order_of_work(const Incident& incident, const Json& history) {
  using enum Finding::Outcome;
  const Finding& finding = incident.finding;
  const Json cable = history["cables"].empty() ? Json::object() : history["cables"].front();
  const bool is_drained = cable.value("drained", false);
  const bool is_over = finding.outcome == recovered || finding.outcome == repaired;
  if (is_over && !is_drained && !cable.value("suspect", false)) return {};
  std::vector<std::string> work;
  if (is_drained) {
    work.emplace_back("The hub has drained this cable, so go on from the step after the drain.");
  } else if (finding.outcome == unmeasured) {
    work.emplace_back(
        "No traffic has crossed it since it ended. If it is drained, skip that step.");
  } else if (is_over) {
    work.emplace_back("It is clean now, but the fault keeps coming back.");
  }
  std::ranges::copy(finding.next_steps, std::back_inserter(work));
  if (!incident.cable || finding.cause == Cause::congestion) return work;
  const std::string link = incident.cable->a.label() + "," + incident.cable->b.label();
  work.emplace_back("Before you unplug anything, match the ports and serial numbers at both ends.");
  work.push_back(is_drained ? fmt::format("Put it back with `graylink drains --free {}`.", link)
                            : "If you took it out of service, put it back.");
  work.push_back(fmt::format(
      "Close this ticket when the hub calls it repaired, or `graylink check --link {}` exits 0.",
      link));
  return work;
}

}  // namespace

Json to_json(const Drain& drain) {
  Json json =
      drain.is_cable() ? names_json(drain.cable.a, drain.cable.b) : Json{{"host", drain.host}};
  json.update({{"subject", drain.subject()},
               {"target", name_of(drain.target)},
               {"finding", drain.finding},
               {"reason", drain.reason},
               {"since", time_json(drain.since)}});
  return json;
}

Json to_json(const Action& action) {
  Json json = {{"t", time_json(action.t)},
               {"action", action.resumes ? "resume" : "drain"},
               {"outcome", name_of(action.result.outcome)},
               {"detail", action.result.detail}};
  json.update(to_json(action.drain));
  json.erase("since");
  return json;
}

Json to_json(const SuspectCable& suspect) {
  Json json = names_json(suspect.a, suspect.b);
  json.update({{"incidents", suspect.incidents},
               {"link_downs", suspect.link_downs},
               {"reason", suspect.reason}});
  return json;
}

Json history_json(const HistorySources& sources, const HistoryQuery& query) {
  const Topology& fabric = *sources.view.verdict->fabric;
  if (!query.link) return listing(sources, query, {}, [](const Incident&) { return true; });
  const LinkName& link = *query.link;
  std::vector<Cable> chosen;
  for (const LinkId cable : link.cables_in(fabric)) chosen.push_back(Cable::of(fabric, cable));
  Json json = listing(sources, query, chosen,
                      [&](const Incident& it) { return is_on_link(it, link, fabric); });
  if (json["cables"].empty() && json["incidents"].empty()) {
    throw Refusal(404, "the hub knows no cable between {} and {}; check the names", quote(link.a),
                  quote(link.b));
  }
  return json;
}

Json ticket_json(const HistorySources& sources, uint64_t finding) {
  const std::optional<Incident> incident = sources.incidents.find(finding);
  if (!incident) throw Refusal(404, "the hub has no finding {}; see `graylink history`", finding);
  std::vector<Cable> chosen;
  if (incident->cable) chosen.push_back(*incident->cable);
  const std::string place = incident->place();
  Json json = listing(sources, {.link = LinkName{}, .most = 100}, chosen,
                      [&](const Incident& it) { return it.place() == place; });
  json["finding"] = incident_json(*incident);
  json["work"] = order_of_work(*incident, json);
  return json;
}

Json risks_json(const HistorySources& sources, size_t most) {
  const Topology& fabric = *sources.view.verdict->fabric;
  // A cable may be at risk by several measures, at both ends.
  const Risks found = rank_risks(sources.ports, sources.view.now, 4 * most);
  Json cables = Json::array();
  std::map<std::string, size_t> rows;
  for (const Risk& risk : found.risks) {
    const std::optional<Cable> cable = Cable::at(fabric, risk.port);
    const auto [row, is_new] =
        rows.try_emplace(cable ? cable->key() : risk.port.label(), cables.size());
    if (is_new && cables.size() < most) {
      Json& json =
          cables.emplace_back(cable ? names_json(cable->a, cable->b) : names_json(risk.port, {}));
      json["margin"] = to_three_digits(risk.margin);
      json["days_left"] = risk.days_left ? Json(std::round(*risk.days_left)) : Json();
      json["chart"] = chart_json(risk.chart);
    }
    if (row->second < cables.size()) cables[row->second]["reasons"].push_back(risk.reason);
  }
  const bool is_cut = rows.size() > most || found.risks.size() == 4 * most;
  return {{"t", time_json(sources.view.now)},
          {"at_risk", std::move(cables)},
          {"summary", {{"ports", found.ports}, {"is_cut", is_cut}}}};
}

}  // namespace graylink::service
