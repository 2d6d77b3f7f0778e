#include "cli/render/flows_report.hpp"

#include <algorithm>
#include <array>

#include <absl/container/flat_hash_map.h>
#include <fmt/core.h>

#include "core/util/statistics.hpp"
#include "core/util/text.hpp"

namespace graylink::cli {
namespace {

using xdp::FlowSummary;

struct Ranked {
  const FlowSummary* flow;
  double volume;
};

std::string with_prefix(double amount, std::string_view unit) {
  constexpr std::array kPrefixes{"", "k", "M", "G", "T", "P"};
  size_t prefix = 0;
  for (; amount >= 999.5 && prefix + 1 < kPrefixes.size(); ++prefix) amount /= 1000;
  return fmt::format("{:.{}f} {}{}", amount, prefix > 0 && amount < 9.95 ? 1 : 0,
                     kPrefixes.at(prefix), unit);
}

Cell count_cell(uint64_t count, Tone tone) {
  return {{format_count(count), count == 0 ? Tone::faint : tone}};
}

Cell median_cell(const xdp::Times& times) {
  if (times.count == 0) return {{"-", Tone::faint}};
  return {{format_microseconds(quantile(times.samples.sorted(), 0.5))}};
}

// The error columns. Each is shown only if some flow has a count in it.
struct Column {
  const char* title;
  Tone tone;
  uint64_t (*count)(const FlowSummary&);
};

constexpr std::array<Column, 7> kTroubles{{
    {"Resent", Tone::warning, [](const FlowSummary& f) { return f.counts.retransmits; }},
    {"NAKs", Tone::bad, [](const FlowSummary& f) { return f.naks(); }},
    {"RNR", Tone::warning, [](const FlowSummary& f) { return f.counts.rnr_naks; }},
    {"ECN", Tone::warning, [](const FlowSummary& f) { return f.counts.ecn_marks; }},
    {"CNPs", Tone::warning, [](const FlowSummary& f) { return f.counts.cnps; }},
    {"Reordered", Tone::plain, [](const FlowSummary& f) { return f.counts.reordered; }},
    {"Uncaptured", Tone::plain, [](const FlowSummary& f) { return f.counts.missed; }},
}};

void write_table(std::vector<Ranked> flows, size_t most, std::string_view volume_title,
                 std::string_view unit, Page& page) {
  if (flows.empty()) return;
  std::ranges::stable_sort(flows, std::greater(), &Ranked::volume);
  const size_t hidden = flows.size() - std::min(flows.size(), most);
  flows.resize(flows.size() - hidden);

  std::vector<Column> troubles;
  std::ranges::copy_if(kTroubles, std::back_inserter(troubles), [&](const Column& column) {
    return std::ranges::any_of(flows, [&](const Ranked& r) { return column.count(*r.flow) > 0; });
  });
  std::vector<Row> rows(1);
  for (const std::string_view title : std::initializer_list<std::string_view>{
           "Source", "Destination", "QP", "Packets", volume_title, "To ACK", "Message"}) {
    rows[0].push_back({{std::string(title), Tone::strong}});
  }
  for (const Column& column : troubles) rows[0].push_back({{column.title, Tone::strong}});

  for (const auto& [flow, volume] : flows) {
    Row& row =
        rows.emplace_back(Row{{{xdp::to_string(flow->key.src)}},
                              {{xdp::to_string(flow->key.dst)}},
                              {{fmt::format("{} {}", name_of(flow->transport), flow->key.dest_qp)}},
                              {{format_count(flow->counts.packets)}},
                              {{with_prefix(volume, unit)}},
                              median_cell(flow->timing.round_trips()),
                              median_cell(flow->timing.completions())});
    for (const Column& column : troubles)
      row.push_back(count_cell(column.count(*flow), column.tone));
  }
  page.blank_line();
  page.table(rows);
  if (hidden > 0) {
    page.line(fmt::format("  and {}", count_of(hidden, "quieter flow")), Tone::faint);
  }
}

std::string headline(const xdp::Traffic& traffic) {
  return fmt::format("{}: {} in {}, {} of them RoCE v2, in {}", traffic.source,
                     count_of(all_packets(traffic.frames), "packet"),
                     format_microseconds(traffic.duration_s * 1e6),
                     format_count(roce_v2_packets(traffic.frames)),
                     count_of(traffic.flows.size(), "flow"));
}

// Counts over all flows, since the table may show only some.
void write_troubles(const xdp::Traffic& traffic, Page& page) {
  std::vector<std::string> parts;
  for (const Column& column : kTroubles) {
    uint64_t total = 0;
    for (const FlowSummary& flow : traffic.flows) total += column.count(flow);
    if (total > 0) parts.push_back(fmt::format("{} {}", column.title, format_count(total)));
  }
  if (traffic.flows.empty()) return;
  page.line(parts.empty() ? "No resend, NAK or congestion signal."
                          : fmt::format("In all: {}.", list_some(parts, parts.size())));
}

}  // namespace

void write_flows(std::span<const xdp::Traffic> sources, std::span<const xdp::CapturePoint> points,
                 size_t most_flows, Page& page) {
  for (size_t i = 0; i < sources.size(); ++i) {
    if (i > 0) page.blank_line();
    page.line(headline(sources[i]), Tone::strong);
    if (std::ranges::any_of(sources[i].flows, &FlowSummary::makes_reliable_requests)) {
      page.line(fmt::format("Captured {}. Times are medians.", points[i].description()));
    }
    write_troubles(sources[i], page);
    std::vector<Ranked> flows;
    for (const FlowSummary& flow : sources[i].flows) {
      flows.push_back({&flow, static_cast<double>(flow.counts.bytes)});
    }
    write_table(std::move(flows), most_flows, "Bytes", "B", page);
  }
  const std::vector<std::string> remarks = remarks_on(sources);
  if (!remarks.empty()) page.heading("Notes");
  for (const std::string& remark : remarks) page.item("  - ", remark);
}

void write_live_flows(const xdp::Traffic& now, const xdp::Traffic& before, size_t lines,
                      Page& page) {
  constexpr size_t kLinesAroundTheFlows = 7;
  absl::flat_hash_map<xdp::FlowKey, uint64_t, xdp::FlowKeyHash> bytes_before;
  for (const FlowSummary& flow : before.flows) bytes_before[flow.key] = flow.counts.bytes;
  const double seconds = std::max(now.duration_s - before.duration_s, 1e-3);
  std::vector<Ranked> flows;
  for (const FlowSummary& flow : now.flows) {
    const uint64_t bytes = flow.counts.bytes - std::min(flow.counts.bytes, bytes_before[flow.key]);
    flows.push_back({&flow, 8 * static_cast<double>(bytes) / seconds});
  }

  page.line(headline(now), Tone::strong);
  write_troubles(now, page);
  page.line(
      fmt::format("PFC frames {}, pause frames {}, packets beyond the flow table {}",
                  format_count(now.frames.kinds[xdp::kPfc]),
                  format_count(now.frames.kinds[xdp::kPause]), format_count(now.frames.untracked)),
      now.frames.untracked > 0 ? Tone::bad : Tone::faint);
  write_table(std::move(flows), std::max(lines, kLinesAroundTheFlows + 1) - kLinesAroundTheFlows,
              "Rate", "bit/s", page);
}

}  // namespace graylink::cli
