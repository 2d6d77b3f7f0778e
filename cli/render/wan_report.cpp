#include "cli/render/wan_report.hpp"

#include <absl/strings/str_replace.h>

#include "cli/options/service_options.hpp"
#include "cli/render/csv.hpp"
#include "cli/render/terminal.hpp"
#include "core/util/error.hpp"
#include "core/util/json_writer.hpp"
#include "core/util/text.hpp"

namespace graylink::cli {
namespace {

constexpr double kGoodCoverage = 0.05;  // away from 1
constexpr double kFairCoverage = 0.2;

std::string format_bytes(double bytes) {
  constexpr std::array kUnits{"B", "kB", "MB", "GB", "TB", "PB", "EB"};
  size_t unit = 0;
  for (; std::abs(bytes) >= 999.5 && unit + 1 < kUnits.size(); ++unit) bytes /= 1000;
  return fmt::format("{:.3g} {}", bytes, kUnits.at(unit));
}

Span coverage_span(double coverage) {
  const double off = std::abs(coverage - 1);
  if (off <= kGoodCoverage) return {fmt::format("█ {:.0f}%", 100 * coverage), Tone::good};
  if (off <= kFairCoverage) return {fmt::format("▒ {:.0f}%", 100 * coverage), Tone::warning};
  return {fmt::format("░ {:.0f}%", 100 * coverage), Tone::bad};
}

Cell cell_of(const Json& row, const std::string& column) {
  const Json value = row.value(column, Json());
  if (value.is_null() || (value.is_string() && value.get<std::string>().empty()))
    return {{"-", Tone::faint}};
  if (value.is_string()) return {{value.get<std::string>()}};
  const auto number = value.get<double>();
  if (column == "t") return {{local_time(number)}};
  if (column == "coverage") return {coverage_span(number)};
  if (column == "utilisation" || column == "share") return {{format_percent(number)}};
  if (column == "change_bytes") return {{(number > 0 ? "+" : "") + format_bytes(number)}};
  if (!column.ends_with("bytes")) return {{fmt::format("{:.0f}", number)}};
  const double error = row.value("error_bytes", 0.0);
  return {{format_bytes(number)}, {error > 0 ? " ± " + format_bytes(error) : "", Tone::faint}};
}

void write_rows(const Json& rows, Page& page) {
  std::vector<std::string> columns = keys_of(rows);
  std::erase(columns, "error_bytes");
  std::vector<Row> table(1);
  for (const std::string& column : columns) {
    std::string title = absl::StrReplaceAll(column, {{"_bytes", ""}, {"_", " "}});
    title[0] = static_cast<char>(std::toupper(title[0]));
    table[0].push_back({{column == "t" ? "Time" : title, Tone::strong}});
  }
  for (const Json& row : rows) {
    Row& cells = table.emplace_back();
    for (const std::string& column : columns) cells.push_back(cell_of(row, column));
  }
  page.table(table);
}

void write_coverage(const Json& answer, Page& page) {
  std::map<std::pair<std::string, std::string>, Cell> cells;
  for (const Json& row : answer.at("rows")) {
    Cell& cell = cells[{row.at("from_site"), row.at("to_site")}] = cell_of(row, "coverage");
    cell.push_back({" " + format_bytes(row.at("bytes")), Tone::faint});
    if (row.value("coverage", 1.0) < 1 - kGoodCoverage && row.value("unowned_bytes", 0.0) > 0)
      cell.push_back(
          {fmt::format(", {} unowned", format_bytes(row.at("unowned_bytes"))), Tone::faint});
  }
  const std::vector<std::string> sites = answer.at("sites");
  std::vector<Row> map(1);
  map[0].push_back({{"From \\ to", Tone::strong}});
  for (const std::string& from : sites) {
    map[0].push_back({{from, Tone::strong}});
    Row& row = map.emplace_back();
    row.push_back({{from, Tone::strong}});
    for (const std::string& to : sites) row.push_back(cells[{from, to}]);
  }
  page.table(map);
  page.blank_line();
  if (answer.at("links").empty()) {
    page.line("No switch was read in this range; give the circuits `ports` in the sites file.");
  } else {
    write_rows(answer.at("links"), page);
  }
}

std::string table(std::string_view question, Json answer) {
  Page page = Page::for_stdout();
  Json& rows = answer.at("rows");
  if (answer.contains("since")) {
    page.line(fmt::format("{} to {}", local_time(answer["since"]), local_time(answer["until"])),
              Tone::faint);
  }
  if (const double total = answer.value("total_bytes", 0.0); total > 0) {
    for (Json& row : answer["rows"]) row["share"] = row.value("bytes", 0.0) / total;
    if (answer.contains("owners") && answer["owners"].size() < answer.value("groups", size_t{0})) {
      for (Json& row : answer["owners"]) row["share"] = row.value("bytes", 0.0) / total;
      page.line("The largest owners:");
      write_rows(answer["owners"], page);
      page.blank_line();
    }
  }
  if (question == "coverage") {
    write_coverage(answer, page);
  } else if (rows.empty()) {
    page.line("The ledger has nothing for this.");
  } else {
    write_rows(rows, page);
  }
  if (const auto groups = answer.value("groups", size_t{0}); groups > rows.size()) {
    page.line(
        fmt::format("{} more; raise --limit to see them.", format_count(groups - rows.size())),
        Tone::faint);
  }
  for (const Json& link : answer.value("unowned", Json::array())) {
    page.line(fmt::format("Nobody owns {} more, which the switch counted on {}, {} → {}.",
                          format_bytes(link.at("bytes")), link.value("circuit", ""),
                          link.value("from_site", ""), link.value("to_site", "")),
              Tone::warning);
  }
  return page.text();
}

}  // namespace

std::string wan_report(std::string_view question, const std::string& answer, WanFormat format) {
  const Json json = Json::parse(answer, nullptr, false);
  if (!json.contains("rows")) throw Error("the answer is not a ledger's; check --hub");
  if (question == "circuits") {
    std::string lines;
    for (const Json& row : json["rows"]) lines += dump(row) + '\n';
    return lines;
  }
  if (format == WanFormat::json) return dump(json, 2) + '\n';
  return format == WanFormat::csv ? csv(json["rows"], keys_of(json["rows"]))
                                  : table(question, json);
}

}  // namespace graylink::cli
