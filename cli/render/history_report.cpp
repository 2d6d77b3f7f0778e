#include "cli/render/history_report.hpp"

#include <absl/strings/str_replace.h>
#include <absl/time/time.h>
#include <fmt/format.h>

#include "cli/options/service_options.hpp"
#include "cli/render/csv.hpp"
#include "core/util/text.hpp"

namespace graylink::cli {
namespace {

constexpr size_t kRowsShown = 40;
constexpr size_t kChartWidth = 24;

Row titles_of(std::initializer_list<const char*> titles) {
  Row row;
  for (const char* title : titles) row.push_back({{title, Tone::strong}});
  return row;
}

std::string length_of(double seconds) {
  if (seconds < 90) return fmt::format("{:.0f} s", seconds);
  if (seconds < 5400) return fmt::format("{:.0f} min", seconds / 60);
  return seconds < 172'800 ? fmt::format("{:.0f} h", seconds / 3600)
                           : fmt::format("{:.0f} d", seconds / 86'400);
}

Span outcome_span(const std::string& outcome) {
  if (outcome == "open") return {outcome, Tone::bad};
  return {outcome, outcome == "unmeasured" ? Tone::warning : Tone::good};
}

// Evenly in time. Higher is nearer to the limit, and a full block is at it.
std::string sparkline(const Json& chart) {
  constexpr std::array kBlocks{"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  const Json& points = chart.at("points");
  if (points.empty()) return "";
  const auto level = [&](double value) {
    const std::string measure = chart.at("measure");
    if (measure == "error_ratio") return std::log10(value);
    return measure.ends_with("dbm") ? -value : value;
  };
  double least = level(chart.at("limit"));
  for (const Json& point : points) least = std::min(least, level(point.at(1)));
  const double range = std::max(level(chart.at("limit")) - least, 1e-9);
  const double first = points.front().at(0);
  const double last = points.back().at(0);
  std::string line;
  const size_t width = std::min(points.size(), kChartWidth);
  for (size_t column = 1, at = 0; column <= width; ++column) {
    const double t =
        std::lerp(first, last, static_cast<double>(column) / static_cast<double>(width));
    while (at + 1 < points.size() && points[at + 1].at(0) <= t) ++at;
    line += kBlocks.at(
        std::clamp<int64_t>(std::llround(7 * (level(points[at].at(1)) - least) / range), 0, 7));
  }
  return line;
}

void say_if_cut(size_t shown, const Json& total, std::string_view nouns, Page& page) {
  if (total <= shown) return;
  page.line(fmt::format(
                "These are {} of {} {}. Narrow them with --since, --until or --link, or add --csv.",
                shown, format_count(total), nouns),
            Tone::faint);
}

void write_incidents(const Json& history, Page& page) {
  std::vector<Row> rows{titles_of({"Id", "Began", "Lasted", "Outcome", "Finding"})};
  for (const Json& incident : history.at("incidents")) {
    if (rows.size() > kRowsShown) break;
    const double began = incident.at("began");
    const Json& ended = incident.at("ended");
    rows.push_back(
        {{{fmt::format("#{}", incident.at("id").get<uint64_t>())}},
         {{local_time(began)}},
         {{length_of((ended.is_null() ? history.at("t") : ended).get<double>() - began)}},
         {outcome_span(incident.at("outcome"))},
         {{incident.at("headline").get<std::string>()}}});
  }
  page.table(rows);
  say_if_cut(rows.size() - 1, history.at("summary").at("incidents"), "incidents", page);
}

void write_cables(const Json& history, Page& page) {
  std::vector<Row> rows{titles_of({"Cable", "Incidents", "Link-downs", ""})};
  for (const Json& cable : history.at("cables")) {
    if (rows.size() > kRowsShown) break;
    rows.push_back({{{cable_label(cable)}},
                    {{format_count(cable.at("incidents"))}},
                    {{format_count(cable.at("link_downs"))}},
                    {{cable.at("suspect") == true ? "suspect" : "", Tone::warning}}});
  }
  page.table(rows);
  say_if_cut(rows.size() - 1, history.at("summary").at("cables"), "cables", page);
  for (const Json& cable : history.at("cables")) {
    for (const Json& end : cable.value("ends", Json::array())) {
      page.heading("At " + CableEnd{end.at("node"), end.value("port", "")}.label());
      for (const std::string& fact : facts_of_end(end)) page.item("  - ", fact);
    }
  }
}

// A spreadsheet reads this form as a date.
Json utc_text(const Json& t) {
  if (t.is_null()) return t;
  return absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", absl::UnixEpoch() + absl::Seconds(t.get<double>()),
                          absl::UTCTimeZone());
}

}  // namespace

std::string cable_label(const Json& cable) {
  const CableEnd a{cable.at("a"), cable.value("a_port", "")};
  const CableEnd b{cable.at("b"), cable.value("b_port", "")};
  return b.node.empty() ? a.label() : a.label() + " ↔ " + b.label();
}

std::string action_text(const Json& action) {
  const auto text = [&](const char* key) { return action.at(key).get<std::string>(); };
  return fmt::format("{} {} for #{}: {}: {}", text("action"), text("subject"),
                     action.at("finding").get<uint64_t>(),
                     absl::StrReplaceAll(text("outcome"), {{"_", " "}}), text("detail"));
}

std::vector<std::string> facts_of_end(const Json& end) {
  std::vector<std::string> facts{
      end.contains("serial") ? fmt::format("{}, serial number {}", end.value("module", "a module"),
                                           end.value("serial", ""))
                             : end.value("module", "its module") + ": no serial number is known"};
  for (const auto& [key, title] : {std::pair{"rx_dbm", "received light by lane, in dBm"},
                                   {"tx_dbm", "sent light by lane, in dBm"},
                                   {"bias_ma", "laser bias by lane, in mA"}}) {
    if (end.contains(key))
      facts.push_back(
          fmt::format("{}: {:.1f}", title, fmt::join(end[key].get<std::vector<double>>(), ", ")));
  }
  for (const Json& chart : end.at("charts")) {
    const double now = chart.at("points").back().at(1);
    if (chart.at("measure") == "error_ratio")
      facts.push_back(fmt::format("error ratio before FEC: {:.1e} {}", now, sparkline(chart)));
    if (chart.at("measure") == "celsius")
      facts.push_back(fmt::format("temperature: {:.0f} °C", now));
  }
  if (const Json& downs = end.at("link_downs"); !downs.empty()) {
    facts.push_back(fmt::format("{}, the last at {}", count_of(downs.size(), "link-down"),
                                local_time(downs.back())));
  }
  for (const Json& swap : end.at("swaps")) {
    facts.push_back(fmt::format("the module {} was replaced at {}", swap.value("serial", ""),
                                local_time(swap.at("t"))));
  }
  return facts;
}

void write_actions(const Json& actions, Page& page) {
  if (!actions.empty()) page.heading("Actions");
  for (size_t i = 0; i < std::min(actions.size(), kRowsShown); ++i) {
    page.item("  - ", local_time(actions[i].at("t")) + " " + action_text(actions[i]),
              actions[i].at("outcome") == "failed" ? Tone::bad : Tone::plain);
  }
}

void write_history(const Json& history, Page& page) {
  if (history.at("incidents").empty()) {
    page.line("There was no incident in that time.");
  } else {
    write_incidents(history, page);
  }
  if (!history.at("cables").empty()) {
    page.blank_line();
    write_cables(history, page);
  }
  write_actions(history.at("actions"), page);
}

void write_risks(const Json& risks, Page& page) {
  const uint64_t ports = risks.at("summary").at("ports");
  const Json& cables = risks.at("at_risk");
  if (ports == 0) {
    page.line("Unknown: no port has reported FEC counters or a module's readings in two weeks.",
              Tone::warning);
  } else if (cables.empty()) {
    page.line(fmt::format("No cable is at risk, by the readings of {}.", count_of(ports, "port")),
              Tone::good);
  }
  for (size_t rank = 0; const Json& cable : cables) {
    page.line(fmt::format("{}. {}  {}", ++rank, cable_label(cable), sparkline(cable.at("chart"))),
              Tone::warning);
    for (const std::string reason : cable.at("reasons")) page.item("  - ", reason);
  }
  if (cables.empty()) return;
  page.line(fmt::format("By the readings of {}. A chart's full block is at the limit.{}",
                        count_of(ports, "port"),
                        risks.at("summary").at("is_cut") == true ? " Raise --limit for more." : ""),
            Tone::faint);
}

std::string incidents_csv(const Json& history) {
  Json rows = history.at("incidents");
  for (Json& row : rows) {
    for (const char* key : {"began", "ended"}) row[key] = utc_text(row[key]);
  }
  return csv(rows, {"id", "began", "ended", "outcome", "kind", "name", "from", "from_port", "to",
                    "to_port", "symptom", "cause", "confidence", "loss_rate", "added_delay_us",
                    "rate_gbps", "headline"});
}

std::string cables_csv(const Json& history) {
  return csv(history.at("cables"),
             {"a", "a_port", "b", "b_port", "incidents", "link_downs", "suspect"});
}

std::string risks_csv(const Json& risks) {
  Json rows = risks.at("at_risk");
  for (Json& row : rows)
    row["reasons"] =
        fmt::format("{}", fmt::join(row["reasons"].get<std::vector<std::string>>(), ". "));
  return csv(rows, {"a", "a_port", "b", "b_port", "days_left", "margin", "reasons"});
}

}  // namespace graylink::cli
