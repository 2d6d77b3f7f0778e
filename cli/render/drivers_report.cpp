#include "cli/render/drivers_report.hpp"

#include <fmt/format.h>

#include "core/util/text.hpp"

namespace graylink::cli {
namespace {

Cell share_cell(const Json& version, const std::string& of) {
  const uint64_t hit = version.at(of + "_hit");
  const uint64_t all = version.at(of);
  if (all == 0) return {};
  return {{fmt::format("{} of {} ({}%)", hit, all, (100 * hit + all / 2) / all)}};
}

}  // namespace

void write_drivers(const Json& report, Page& page) {
  const uint64_t hosts = report.at("summary").at("hosts");
  if (report.at("failures").empty()) {
    page.line(
        fmt::format("No tracer has reported a failed RDMA call. The hub knows the versions of {}.",
                    count_of(hosts, "host")));
  }
  for (const Json& failure : report.at("failures")) {
    if (!page.text().empty()) page.blank_line();
    const uint64_t jobs = failure.at("jobs");
    page.line(fmt::format("{}: {} on {}{}", failure.value("headline", ""),
                          count_of(failure.at("count").get<uint64_t>(), "time"),
                          count_of(failure.at("hosts").get<uint64_t>(), "host"),
                          jobs == 0 ? "" : ", in " + count_of(jobs, "job")),
              Tone::strong);
    if (failure.contains("stands_out"))
      page.item("  ", fmt::format("It stands out on {}.", failure.value("stands_out", "")),
                Tone::bad);
    if (const std::string cause = failure.value("cause", ""); !cause.empty())
      page.item("  ", cause);
    std::vector<Row> rows{
        {{{"  Version", Tone::faint}}, {{"Hosts hit", Tone::faint}}, {{"Jobs hit", Tone::faint}}}};
    for (const Json& it : failure.at("versions")) {
      rows.push_back(
          {{{fmt::format("  {} {}", it.value("component", ""), it.value("version", ""))}},
           share_cell(it, "hosts"),
           share_cell(it, "jobs")});
    }
    if (rows.size() > 1) page.table(rows);
  }
}

}  // namespace graylink::cli
