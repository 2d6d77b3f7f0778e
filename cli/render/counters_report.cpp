#include <algorithm>
#include <array>
#include <cmath>

#include <fmt/format.h>

#include "cli/render/counters_view.hpp"
#include "core/util/text.hpp"
#include "counters/meanings.hpp"
#include "counters/words.hpp"

namespace graylink::cli {
namespace {

using namespace counters;

Cell cell(std::string text, Tone tone = Tone::plain) {
  return text.empty() ? Cell() : Cell{{std::move(text), tone}};
}

// "12.3 Gb/s"
std::string scaled(double value, std::string_view unit) {
  constexpr std::array kPrefixes{"", "k", "M", "G", "T", "P", "E"};
  size_t step = 0;
  for (; value >= 999.5 && step + 1 < kPrefixes.size(); ++step) value /= 1000;
  return fmt::format("{:.3g} {}{}", value, kPrefixes.at(step), unit);
}

// Adds rows under a row of titles, without the columns that are empty.
void write_table(const std::vector<std::string>& titles, std::vector<Row> rows, Page& page) {
  Row& heading = *rows.emplace(rows.begin());
  for (const std::string& title : titles) heading.push_back(cell(title, Tone::strong));
  for (size_t column = titles.size(); column-- > 0;) {
    const auto blank = [&](const Row& row) { return row[column].empty(); };
    if (!std::all_of(rows.begin() + 1, rows.end(), blank)) continue;
    for (Row& row : rows) row.erase(row.begin() + static_cast<ptrdiff_t>(column));
  }
  page.table(rows);
}

Cell state_cell(const PortState& state) {
  if (!state.up) return {};
  if (*state.up) return cell("up", Tone::good);
  std::string text = state.logical.empty() ? "down" : name_key(state.logical);
  if (!state.physical.empty()) text += " (" + state.physical + ')';
  return cell(text, Tone::warning);
}

Cell light_cell(const std::optional<Light>& light) {
  if (!light) return {};
  return cell(light->dbm <= Light::kDarkDbm ? "dark" : fmt::format("{:.2f} dBm", light->dbm));
}

Cell traffic_cell(const PortView& view, Count count) {
  const auto counts = view.increments ? view.increments->counts : view.port->meanings();
  const bool packets = !counts.contains(count);  // Soft-RoCE counts no bytes
  if (packets) count = count == Count::tx_bytes ? Count::tx_packets : Count::rx_packets;
  if (!counts.contains(count)) return {};
  const auto amount = static_cast<double>(counts.at(count));
  if (!view.increments || !view.seconds) {
    return cell((view.increments ? "+" : "") + scaled(amount, packets ? "pkt" : "B"));
  }
  return cell(packets ? scaled(amount / *view.seconds, "pkt/s")
                      : scaled(8 * amount / *view.seconds, "b/s"));
}

Row port_row(const PortView& view) {
  const PortState state = view.port->state();
  const PortRecord record = view.record();
  const PortIdentity& id = view.port->id;
  std::string interface = id.interface == id.name ? "" : id.interface;
  if (id.members.size() > 1) interface += fmt::format(" ({})", fmt::join(id.members, ", "));
  return {cell(view.name()),
          cell(interface),
          state_cell(state),
          cell(record.rate_gbps ? fmt::format("{:g} Gb/s", *record.rate_gbps) : ""),
          cell(state.pcie ? fmt::format("{:g} GT/s x{}", state.pcie->gts, state.pcie->width) : ""),
          cell(state.fec),
          cell(state.module),
          light_cell(record.tx_light),
          light_cell(record.rx_light),
          traffic_cell(view, Count::tx_bytes),
          traffic_cell(view, Count::rx_bytes)};
}

std::optional<Count> meaning_of(const Total& total) {
  const Layout& layout = *total.reading->layout;
  for (const Layout::Term& term : layout.terms) {
    if (&layout.counters[term.counter] == total.counter && !term.subtracted) {
      return rules()[term.rule].count;
    }
  }
  return std::nullopt;
}

// Empty if the counter is not worth a row.
Row counter_row(const PortView& view, const Total& total, const Rise* rise, bool all) {
  const std::optional<Count> meaning = meaning_of(total);
  const bool moved = rise != nullptr ? rise->by.value_or(0) > 0 || rise->fell
                                     : !view.increments && total.value.value_or(0) > 0;
  // Between two dumps, any counter that moved is worth showing. On a live port hundreds always do.
  const bool telling = meaning ? !is_traffic(*meaning)
                               : view.from_dumps && rise != nullptr && !total.counter->per_queue;
  if (!all && !(moved && telling)) return {};

  std::string name = total.counter->name;
  if (view.port->id.members.size() > 1 && !total.reading->interface.empty()) {
    name = total.reading->interface + '/' + name;
  }
  Row row{cell(view.name()), cell(name),
          cell(meaning ? std::string(name_of(*meaning)) : "", Tone::faint),
          total.value ? cell(format_count(*total.value) + (total.saturated() ? " (saturated)" : ""))
                      : cell("unavailable", Tone::faint)};
  const uint64_t by = rise != nullptr ? rise->by.value_or(0) : 0;
  row.push_back(by > 0 ? cell('+' + format_count(by), meaning ? tone_of(*meaning) : Tone::plain)
                       : cell(moved && rise != nullptr ? "cleared" : ""));
  const double rate = static_cast<double>(by) / view.seconds.value_or(HUGE_VAL);
  row.push_back(cell(rate > 0 ? std::string(trim(scaled(rate, ""))) : ""));
  return row;
}

void add_counter_rows(const PortView& view, bool all, std::vector<Row>& rows) {
  std::map<std::pair<const Reading*, const Counter*>, const Rise*> rises;
  if (view.increments) {
    for (const Rise& rise : view.increments->rises) {
      rises[{rise.total.reading, rise.total.counter}] = &rise;
    }
  }
  for (const Total& total : view.port->totals()) {
    Row row = counter_row(view, total, rises[{total.reading, total.counter}], all);
    if (!row.empty()) rows.push_back(std::move(row));
  }
  for (const Reading& reading : view.port->readings) {
    for (const QpSet& set : reading.qp_sets) {
      const std::string name = fmt::format("{} QP set {}", view.name(), set.id);
      for (const auto& [counter, value] : set.counters) {
        if (!all && value == 0) continue;
        rows.push_back({cell(name), cell(counter), {}, cell(format_count(value)), {}, {}});
      }
    }
  }
}

bool counts_trouble(const PortTotals& port) {
  return std::ranges::any_of(port.totals(), [](const Total& total) {
    const std::optional<Count> meaning = meaning_of(total);
    return total.value && meaning && !is_traffic(*meaning);
  });
}

int urgency(const PortView* view) {
  if (view->anomalies.empty()) return 0;
  return view->anomalies.front().tone == Tone::bad ? 2 : 1;
}

}  // namespace

void write_ports(const std::vector<PortView>& views, bool all, Page& page) {
  if (views.empty()) return;
  std::vector<const PortView*> ordered(views.size());
  std::ranges::transform(views, ordered.begin(), [](const PortView& view) { return &view; });
  std::ranges::stable_sort(ordered, std::greater(), urgency);

  std::vector<Row> anomalies;
  std::vector<Row> ports;
  std::vector<Row> counters;
  for (const PortView* view : ordered) {
    for (const Anomaly& anomaly : view->anomalies) {
      anomalies.push_back({cell(view->name()), cell(anomaly.text, anomaly.tone)});
    }
    ports.push_back(port_row(*view));
    add_counter_rows(*view, all, counters);
  }

  if (!anomalies.empty()) {
    page.line("Worth a look", Tone::strong);
    page.table(anomalies);
    page.blank_line();
  }
  page.line("Ports", Tone::strong);
  write_table({"Port", "Interface", "State", "Rate", "PCIe", "FEC", "Module", "Light out",
               "Light in", "Sent", "Received"},
              std::move(ports), page);

  const bool compared = std::ranges::any_of(views, [](auto& view) { return !!view.increments; });
  std::vector<std::string> unknown;
  for (const PortView* view : ordered) {
    if (!counts_trouble(*view->port)) unknown.push_back(view->name());
  }
  if (counters.empty() && !unknown.empty()) {
    page.blank_line();
    page.line(fmt::format("No counter of errors is known for {}. --all lists every counter.",
                          list_some(unknown, 4)));
    return;
  }
  if (counters.empty()) {
    page.blank_line();
    page.line(compared ? "No counter of errors or congestion rose. --all lists every counter."
                       : "No errors or congestion are counted. --all lists every counter.");
    return;
  }
  if (all) {
    page.heading("Counters");
  } else {
    page.heading(compared
                     ? "Counters that moved"
                     : "Errors and congestion since the driver started, which may be long past");
  }
  write_table({"Port", "Counter", "Meaning", "Total", "Rise", "A second"}, std::move(counters),
              page);
}

}  // namespace graylink::cli
