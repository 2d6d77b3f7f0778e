#include "cli/render/trace_report.hpp"

#include <cmath>
#include <ctime>
#include <ranges>

#include <fmt/chrono.h>

#include "core/util/json_writer.hpp"
#include "core/util/text.hpp"

namespace graylink::cli {
namespace {

using tracer::TraceCounts;
using Event = DriverRecord::Event;

std::string time_of_day(double t) {
  return fmt::format("{:%T}.{:03}", fmt::localtime(static_cast<std::time_t>(t)),
                     static_cast<int>(std::fmod(t, 1) * 1000));
}

std::string_view whose(DriverRecord::Blame blame) {
  constexpr std::array kWords{"", "The application's doing. ", "The host's settings. ",
                              "The network's doing. ", "The driver's fault. "};
  return kWords.at(static_cast<size_t>(blame));
}

Tone tone_of(const DriverRecord& event) {
  if (event.informational || event.event == Event::state) return Tone::plain;
  return event.blame == DriverRecord::Blame::driver ? Tone::bad : Tone::warning;
}

std::string joined(const std::vector<std::string>& items, std::string_view between) {
  return fmt::format("{}", fmt::join(items, between));
}

uint64_t sum_of(const std::map<TraceCounts::Triple, uint64_t>& counts) {
  uint64_t sum = 0;
  for (const uint64_t count : counts | std::views::values) sum += count;
  return sum;
}

uint64_t sum_for(const std::string& verb, const std::map<TraceCounts::Triple, uint64_t>& counts) {
  uint64_t sum = 0;
  for (const auto& [key, count] : counts) sum += std::get<1>(key) == verb ? count : 0;
  return sum;
}

Row row_of(std::initializer_list<std::string> cells, Tone tone = Tone::plain) {
  Row row;
  for (const std::string& cell : cells) row.push_back({{cell, tone}});
  return row;
}

Json json_of(const std::map<TraceCounts::Triple, uint64_t>& counts, const char* second,
             const char* third) {
  Json rows = Json::array();
  for (const auto& [key, count] : counts) {
    const auto& [device, a, b] = key;
    rows.push_back({{"device", device}, {second, a}, {third, b}, {"count", count}});
  }
  return rows;
}

Json json_of(const tracer::Run& run) {
  const tracer::RecordingFacts& facts = run.facts();
  return {
      {"file", facts.name},   {"kernel", facts.start.kernel},   {"firmware", facts.start.firmware},
      {"calls", run.calls()}, {"lost_calls", facts.lost_calls}, {"whole", facts.is_whole}};
}

}  // namespace

void write_event(const DriverRecord& event, Page& page) {
  const std::string where = event.device.empty() ? "" : " on " + event.device;
  page.line(
      fmt::format("{} {}{}: {}", time_of_day(event.t.value_or(0)),
                  event.event == Event::suppressed ? "graylink" : event.who(), where, event.what()),
      tone_of(event));
  if (!event.arguments.empty()) page.item("  With:   ", event.arguments);
  if (event.parted && event.parted != event.t) {
    const std::string window =
        event.parted_within_s ? fmt::format(", or up to {:.1f} s earlier", *event.parted_within_s)
                              : "";
    page.item("  Parted: ", time_of_day(*event.parted) + window);
  }
  if (!event.cause.empty()) page.item("  Cause:  ", std::string(whose(event.blame)) + event.cause);
  if (!event.next_step.empty()) page.item("  Next:   ", event.next_step);
  if (event.stack.size() > 1) page.item("  Kernel: ", joined(event.stack, " < "), Tone::faint);
  std::vector<std::string> calls;
  calls.reserve(event.recent.size());
  for (const DriverRecord::EarlierCall& call : event.recent)
    calls.push_back(call.error.empty() ? call.verb : call.verb + " (" + call.error + ")");
  if (!calls.empty()) page.item("  Before: ", joined(calls, ", "), Tone::faint);
}

std::string totals_of(const TraceCounts& counts) {
  uint64_t calls = 0;
  for (const TraceCounts::Verb& verb : counts.verbs) calls += verb.calls;
  const uint64_t mismatches = sum_of(counts.mismatches);
  return fmt::format("{}, {}, {} mismatch{}, {}", count_of(calls, "call"),
                     count_of(sum_of(counts.errors), "error"), format_count(mismatches),
                     mismatches == 1 ? "" : "es",
                     count_of(sum_of(counts.probes), "harmless probe"));
}

void write_summary(const TraceCounts& counts, Page& page) {
  std::vector<Row> rows{row_of({"Verb", "Calls", "Errors", "Probes", "Mean time"}, Tone::strong)};
  for (const TraceCounts::Verb& verb : counts.verbs) {
    rows.push_back(row_of(
        {verb.name, format_count(verb.calls), format_count(sum_for(verb.name, counts.errors)),
         format_count(sum_for(verb.name, counts.probes)),
         format_microseconds(verb.seconds * 1e6 / static_cast<double>(verb.calls))}));
  }
  page.table(rows);
  page.blank_line();
  rows = {row_of({"Hook", "Module", "Method", "Fired"}, Tone::strong)};
  for (const TraceCounts::Hook& hook : counts.hooks) {
    rows.push_back(row_of(
        {hook.function, hook.module, hook.method, hook.fired < 0 ? "" : format_count(hook.fired)}));
  }
  page.table(rows);
}

std::string summary_line(const TraceCounts& counts) {
  Json json = {{"event", "summary"}, {"kind", "trace_summary"}, {"verbs", Json::array()}};
  for (const TraceCounts::Verb& verb : counts.verbs) {
    json["verbs"].push_back({{"verb", verb.name},
                             {"calls", verb.calls},
                             {"seconds", verb.seconds},
                             {"buckets", verb.buckets}});
  }
  json["errors"] = json_of(counts.errors, "verb", "errno");
  json["probes"] = json_of(counts.probes, "verb", "errno");
  json["mismatches"] = json_of(counts.mismatches, "kind", "blame");
  json["hooks"] = Json::array();
  for (const TraceCounts::Hook& hook : counts.hooks) {
    Json& it = json["hooks"].emplace_back(
        Json{{"module", hook.module}, {"function", hook.function}, {"method", hook.method}});
    if (hook.fired >= 0) it["fired"] = hook.fired;
  }
  json.update({{"hangs", counts.hangs},
               {"messages", counts.messages},
               {"suppressed", counts.suppressed},
               {"overflows", counts.overflows}});
  return dump(json) + '\n';
}

void write_comparison(const tracer::Run& good, const tracer::Run& bad, Page& page) {
  std::vector<Row> rows{row_of({"", "File", "Kernel", "Firmware", "Calls"}, Tone::strong)};
  for (const auto& [name, run] : {std::pair{"good", &good}, {"bad", &bad}}) {
    const tracer::RecordingFacts& facts = run->facts();
    rows.push_back(row_of(
        {name, facts.name, facts.start.kernel, facts.start.firmware, format_count(run->calls())}));
  }
  page.table(rows);
  page.blank_line();
  const auto divergence = first_divergence(good, bad);
  if (!divergence) {
    page.line("The two runs made the same calls, with the same results.", Tone::good);
    return;
  }
  page.line(fmt::format("They first differ at call {} of {} (pid {}), {:.3f} s into the run:",
                        format_count(divergence->index + 1), divergence->program, divergence->pid,
                        divergence->seconds),
            Tone::strong);
  for (const std::string& call : divergence->before) page.line("  both  " + call, Tone::faint);
  const auto or_nothing = [](const std::string& it) { return it.empty() ? "(nothing)" : it; };
  page.line("  good  " + or_nothing(divergence->good), Tone::good);
  page.line("  bad   " + or_nothing(divergence->bad), Tone::bad);
}

std::string comparison_json(const tracer::Run& good, const tracer::Run& bad) {
  Json json = {{"good", json_of(good)}, {"bad", json_of(bad)}, {"divergence", nullptr}};
  if (const auto it = first_divergence(good, bad)) {
    Json& found = json["divergence"] = {{"program", it->program},
                                        {"pid", it->pid},
                                        {"call", it->index + 1},
                                        {"seconds", it->seconds},
                                        {"before", it->before}};
    set_known(found, "good", it->good);
    set_known(found, "bad", it->bad);
  }
  return dump(json, 2) + '\n';
}

void write_accounts(const tracer::Joined& joined, Page& page) {
  constexpr size_t kMaxAccounts = 20;
  if (joined.connections == 0) {
    page.line("No QP of one recording is connected to a QP of the other.", Tone::warning);
    return;
  }
  page.line(fmt::format("{} of {} failed.", joined.failed.size(),
                        count_of(joined.connections, "connection")),
            joined.failed.empty() ? Tone::good : Tone::bad);
  for (const tracer::Account& account : joined.failed | std::views::take(kMaxAccounts)) {
    page.blank_line();
    for (size_t side = 0; side < 2; ++side) {
      page.line(fmt::format("{} is QP {} at {}, of {}", "AB"[side], account.sides.at(side)->qpn,
                            account.sides.at(1 - side)->peer, account.sides.at(side)->who),
                Tone::strong);
    }
    for (const auto& [t, side, text] : account.steps)
      page.line(fmt::format("  {} {}  {}", time_of_day(t), "AB"[side], text));
    page.item("  Cause:  ", account.cause);
    page.item("  Next:   ", account.next_step);
  }
  if (joined.failed.size() > kMaxAccounts) page.line("Add --json for the rest.");
}

std::string accounts_json(const tracer::Joined& joined) {
  Json failed = Json::array();
  for (const tracer::Account& account : joined.failed) {
    Json& it =
        failed.emplace_back(Json{{"cause", account.cause}, {"next_step", account.next_step}});
    for (size_t side = 0; side < 2; ++side) {
      it["sides"].push_back({{"pid", account.sides.at(side)->pid},
                             {"qpn", account.sides.at(side)->qpn},
                             {"address", account.sides.at(1 - side)->peer}});
    }
    for (const auto& [t, side, text] : account.steps)
      it["steps"].push_back({{"t", t}, {"side", side}, {"text", text}});
  }
  return dump({{"connections", joined.connections}, {"failed", failed}}, 2) + '\n';
}

}  // namespace graylink::cli
