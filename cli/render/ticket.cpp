#include "cli/render/ticket.hpp"

#include <fmt/format.h>

#include "cli/options/service_options.hpp"
#include "cli/render/history_report.hpp"
#include "cli/render/junit.hpp"
#include "core/util/text.hpp"

namespace graylink::cli {
namespace {

struct TicketSection {
  std::string title;
  std::vector<std::string> lines;
  bool is_ordered = false;
};

std::string ticket_title(const Json& finding) {
  return fmt::format("Finding #{}, {}: {}", finding.at("id").get<uint64_t>(),
                     finding.value("outcome", ""), finding.value("headline", ""));
}

std::string span_of(const Json& incident) {
  const Json& ended = incident.at("ended");
  return ended.is_null()
             ? "since " + local_time(incident.at("began"))
             : fmt::format("from {} to {}", local_time(incident.at("began")), local_time(ended));
}

std::vector<TicketSection> sections_of(const Json& ticket) {
  const Json& finding = ticket.at("finding");
  std::vector<TicketSection> sections;
  for (const Json& cable : ticket.at("cables")) {
    for (const Json& end : cable.value("ends", Json::array())) {
      const std::string port = end.value("port", "");
      sections.push_back({"At " + end.value("node", "") + (port.empty() ? "" : ", port " + port),
                          facts_of_end(end)});
    }
  }
  TicketSection evidence{"Evidence, at its worst", finding.at("evidence")};
  evidence.lines.push_back("cause: " + finding.value("cause", ""));
  TicketSection history{"History"};
  for (const Json& incident : ticket.at("incidents")) {
    history.lines.push_back(fmt::format("#{} {}, {}: {} {}", incident.at("id").get<uint64_t>(),
                                        span_of(incident), incident.value("outcome", ""),
                                        incident.value("headline", ""),
                                        incident.value("proof", Json::object()).value("text", "")));
  }
  for (const Json& action : ticket.at("actions"))
    history.lines.push_back(local_time(action.at("t")) + " " + action_text(action));
  TicketSection work{"Order of work", ticket.at("work"), !ticket.at("work").empty()};
  if (work.lines.empty()) work.lines.emplace_back("Nothing is left to do.");
  sections.insert(sections.end(), {evidence, history, work});
  return sections;
}

}  // namespace

void write_ticket(const Json& ticket, Page& page) {
  const Json& finding = ticket.at("finding");
  page.line(ticket_title(finding), finding.at("outcome") == "open" ? Tone::bad : Tone::strong);
  for (const auto& [title, lines, is_ordered] : sections_of(ticket)) {
    page.heading(title);
    for (size_t i = 0; i < lines.size(); ++i)
      page.item(is_ordered ? fmt::format("  {}. ", i + 1) : "  - ", lines[i]);
  }
}

std::string ticket_html(const Json& ticket) {
  std::string body;
  for (const auto& [title, lines, is_ordered] : sections_of(ticket)) {
    const char* list = is_ordered ? "ol" : "ul";
    body += fmt::format("<h2>{}</h2>\n<{}>\n", as_markup(title), list);
    for (const std::string& line : lines) body += fmt::format("<li>{}</li>\n", as_markup(line));
    body += fmt::format("</{}>\n", list);
  }
  return fmt::format(R"(<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{0}</title>
<style>
body {{ max-width: 50em; margin: 2em auto; padding: 0 1em; font: 15px/1.5 system-ui, sans-serif; overflow-wrap: anywhere }}
h1 {{ font-size: 1.3em }}
h2 {{ margin: 1.4em 0 0; border-bottom: 1px solid #8886; font-size: 1em }}
li {{ margin: .3em 0 }}
</style>
<h1>{0}</h1>
{1}<p><small>Written by graylink at {2}.</small></p>
</html>
)",
                     as_markup(ticket_title(ticket.at("finding"))), body,
                     as_markup(local_time(ticket.at("t"))));
}

}  // namespace graylink::cli
