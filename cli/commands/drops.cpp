#include "base/log.hpp"
#include "base/signals.hpp"
#include "base/sleep.hpp"
#include "cli/options/command.hpp"
#include "cli/render/terminal.hpp"
#include "core/util/json_writer.hpp"
#include "core/util/text.hpp"
#include "xdp/drop_counter.hpp"

namespace graylink::cli {
namespace {

Json to_json(const xdp::DropReport& report) {
  Json drops = Json::array();
  for (const xdp::Drop& drop : report.drops) {
    Json& row = drops.emplace_back(
        Json{{"function", drop.function}, {"reason", drop.reason}, {"packets", drop.packets}});
    set_known(row, "module", drop.module);
    set_known(row, "interfaces", drop.interfaces);
  }
  return {{"drops", drops}, {"consumed", report.consumed}, {"overflows", report.overflows}};
}

void write_drops(const xdp::DropReport& report, Page& page) {
  if (report.drops.empty()) {
    page.line("The kernel dropped no RoCE packet. It cannot see what a NIC or a switch drops.");
    return;
  }
  std::vector<Row> rows(1);
  for (const char* title : {"Packets", "Reason", "Function", "Interfaces"}) {
    rows[0].push_back({{title, Tone::strong}});
  }
  for (const xdp::Drop& drop : report.drops) {
    rows.push_back(
        {{{format_count(drop.packets)}},
         {{drop.reason, Tone::bad}},
         {{drop.function}, {drop.module.empty() ? "" : " [" + drop.module + "]", Tone::faint}},
         {{list_some({drop.interfaces.begin(), drop.interfaces.end()}, 3)}}});
  }
  page.table(rows);
  if (report.overflows > 0) {
    page.line(fmt::format("The table of places was full, and lacks {}.",
                          count_of(report.overflows, "drop")),
              Tone::warning);
  }
}

class Drops final : public Command {
 public:
  Usage usage() override {
    return {
        .name = "drops",
        .summary = "Count the RoCE packets that this host's kernel drops, by function and reason",
        .options = {{"--duration", "TIME", "How long to count (default: until interrupted)",
                     &duration_},
                    {"--json", "", "Print the drops as JSON", &json_}},
        .footer = R"(Example:
  graylink drops --duration 10s)"};
  }

  int run() override {
    const std::stop_token stop = stop_on_signal();
    const xdp::DropCounter counter;
    log::info("watching for dropped RoCE packets");
    sleep_for(duration_, stop);

    if (json_) {
      fmt::print("{}\n", dump(to_json(counter.report()), 2));
    } else {
      Page page = Page::for_stdout();
      write_drops(counter.report(), page);
      fmt::print("{}", page.text());
    }
    return kExitOk;
  }

 private:
  std::chrono::milliseconds duration_ = std::chrono::years(100);
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_drops() {
  return std::make_unique<Drops>();
}

}  // namespace graylink::cli
