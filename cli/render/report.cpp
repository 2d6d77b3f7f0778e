#include "cli/render/report.hpp"

#include <cstdio>

#include <absl/time/time.h>
#include <fmt/core.h>

#include "cli/options/command.hpp"
#include "cli/render/fabric_picture.hpp"
#include "core/evidence/parameters.hpp"
#include "core/headline.hpp"
#include "core/util/text.hpp"

namespace graylink::cli {
namespace {

constexpr size_t kMaxDetailed = 8;
constexpr size_t kDetailedBesideGroups = 2;

void write_headlines(const Verdict& verdict, size_t detailed, Page& page) {
  const size_t links = verdict.fabric->link_count();
  if (verdict.status == Status::healthy) {
    const bool whole = verdict.unobserved.empty();
    const std::string delay =
        verdict.least_delay_us
            ? fmt::format(" or a delay of {} or more", format_microseconds(*verdict.least_delay_us))
            : "";
    page.line(!verdict.answer.empty()
                  ? verdict.answer
                  : fmt::format("Healthy{}: none of the {} {}shows loss{}.",
                                whole ? "" : " where observed",
                                count_of(links - verdict.unobserved.size(), "directed link"),
                                whole ? "" : "with enough evidence ", delay),
              Tone::good);
    page.line(
        verdict.least_rate_loss
            ? fmt::format(
                  "A cable between switches that had lost {:.0f}% of its rate would have shown.",
                  std::ceil(100 * *verdict.least_rate_loss))
            : "Capacity was not measured, so a cable at half its rate could have passed.");
  } else if (!verdict.answer.empty()) {
    page.line(verdict.answer, Tone::warning);
  } else if (verdict.status == Status::unknown) {
    page.line(fmt::format("Unknown: {}.", verdict.reason), Tone::warning);
  }
  for (const FindingGroup& group : verdict.groups) page.line(group.headline, Tone::bad);
  for (size_t i = 0; i < verdict.findings.size(); ++i) {
    if (i >= detailed && !verdict.findings[i].group.empty()) continue;
    const std::string number = verdict.findings.size() > 1 ? fmt::format("{}. ", i + 1) : "";
    page.line(number + headline_of(verdict.findings[i]), Tone::bad);
  }
}

std::string heading_for(const Verdict& verdict, std::string_view title, size_t index) {
  return verdict.findings.size() > 1 ? fmt::format("{} for {}", title, index + 1)
                                     : std::string(title);
}

void write_evidence(const Finding& finding, Page& page) {
  for (const std::string& sentence : finding.evidence) page.item("  - ", sentence);
  if (!finding.names_one_cable()) {
    std::vector<std::string> labels;
    labels.reserve(finding.alternatives.size());
    for (const Suspect& other : finding.alternatives) {
      labels.push_back(fmt::format("{} ({})", other.label(), format_percent(other.probability)));
    }
    page.item("  - ",
              fmt::format("the evidence cannot tell {} ({}) from {}", finding.suspect.label(),
                          format_percent(finding.suspect.probability), list_some(labels, 6)));
  }
  if (finding.cause != Cause::undetermined) {
    page.item("  - ", fmt::format("cause: {}", name_of(finding.cause)));
  }
}

void write_timeline(const std::vector<Moment>& timeline, Page& page) {
  if (timeline.empty()) return;
  page.heading("Timeline");
  for (const Moment& moment : timeline) {
    constexpr std::array kMarks{"  CAUSE   ", "  effect  ", "          "};
    const std::string time =
        moment.t
            ? absl::FormatTime("%Y-%m-%d %H:%M:%S ", absl::UnixEpoch() + absl::Seconds(*moment.t),
                               absl::LocalTimeZone())
            : "";
    const std::string times =
        moment.count > 1 ? count_of(moment.count, "time") + ", first at " : "";
    page.item(kMarks.at(static_cast<size_t>(moment.role)),
              fmt::format("{}{}{}{} ({}{})", time, moment.who, moment.who.empty() ? "" : ": ",
                          moment.text, times, moment.source),
              moment.role == Moment::Role::cause ? Tone::bad : Tone::plain);
  }
}

void write_unobserved(const Verdict& verdict, Page& page) {
  if (verdict.unobserved.empty()) return;
  std::vector<std::string> labels;
  labels.reserve(verdict.unobserved.size());
  for (const LinkId link : verdict.unobserved) {
    labels.push_back(Suspect::of_link(*verdict.fabric, link).label());
  }
  page.heading(fmt::format("Unobserved: {}", count_of(labels.size(), "link")));
  page.item("  ", list_some(labels, 6));
}

void write_next_steps(const Verdict& verdict, size_t detailed, Page& page) {
  for (size_t i = 0; i < detailed; ++i) {
    page.heading(heading_for(verdict, "What to do", i));
    const std::vector<std::string>& steps = verdict.findings[i].next_steps;
    for (const std::string& step : steps) page.item("  - ", step);
  }
  if (detailed < verdict.findings.size()) {
    page.blank_line();
    page.line("Add --json for the evidence and the steps for the other findings.");
  }
  if (!verdict.next_steps.empty()) {
    page.heading("What to do");
    for (const std::string& step : verdict.next_steps) page.item("  - ", step);
  } else if (verdict.findings.empty() &&
             (verdict.status == Status::unknown || !verdict.unobserved.empty())) {
    page.heading("What to do");
    page.item("  - ",
              fmt::format("Measure for longer, or from more hosts: a link counts as observed "
                          "once {} packets have crossed it.",
                          kParams.loss.packets_to_observe));
  }
}

}  // namespace

void write_report(const Verdict& verdict, Page& page) {
  const size_t detailed = std::min(verdict.findings.size(),
                                   verdict.groups.empty() ? kMaxDetailed : kDetailedBesideGroups);
  write_headlines(verdict, detailed, page);
  write_timeline(verdict.timeline, page);
  for (size_t i = 0; i < detailed; ++i) {
    page.heading(heading_for(verdict, "Evidence", i));
    write_evidence(verdict.findings[i], page);
  }
  // Logs measure no link, so a picture of them would show only that.
  const bool is_of_logs = !verdict.timeline.empty() && verdict.packets == 0;
  if (verdict.fabric->link_count() > 0 && !is_of_logs) {
    std::string title = fmt::format("Fabric: {}, {}", count_of(verdict.flows, "flow"),
                                    count_of(verdict.packets, "packet"));
    if (verdict.typical_rtt_us) {
      title += ", normal round trip " + format_microseconds(*verdict.typical_rtt_us);
    }
    page.heading(title);
    draw_fabric(verdict, page);
  }
  if (!is_of_logs) write_unobserved(verdict, page);
  if (!verdict.notes.empty()) page.heading("Notes");
  for (const std::string& note : verdict.notes) page.item("  - ", note);
  write_next_steps(verdict, detailed, page);
}

int print_verdict(const Verdict& verdict, bool json) {
  if (json) {
    fmt::print("{}\n", to_json_text(verdict));
  } else {
    Page page = Page::for_stdout();
    write_report(verdict, page);
    fmt::print("{}", page.text());
  }
  std::fflush(stdout);
  if (verdict.status == Status::healthy) return kExitOk;
  return verdict.status == Status::degraded ? kExitFindings : kExitUnknown;
}

}  // namespace graylink::cli
