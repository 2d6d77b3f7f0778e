#include <csignal>
#include <cstdlib>

#include <unistd.h>

#include "base/log.hpp"
#include "base/output_file.hpp"
#include "cli/commands/flows_live.hpp"
#include "cli/inputs/capture_places.hpp"
#include "cli/inputs/duplicates.hpp"
#include "cli/options/command.hpp"
#include "cli/render/flows_report.hpp"
#include "core/records/record_json.hpp"
#include "core/util/error.hpp"
#include "core/util/text.hpp"
#include "xdp/observations.hpp"
#include "xdp/read_capture.hpp"

namespace graylink::cli {
namespace {

constexpr int64_t kDefaultTop = 20;

bool can_redraw() {
  const char* terminal = std::getenv("TERM");
  return isatty(STDOUT_FILENO) && terminal != nullptr && std::string_view(terminal) != "dumb";
}

// Ctrl-C reaches a whole pipeline. Letting the first one pass lets tcpdump end, and so the input.
void outlive_first_interrupt() {
  struct sigaction once{};
  once.sa_handler = [](int /*number*/) {};
  once.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  sigaction(SIGINT, &once, nullptr);
}

class Flows final : public Command {
 public:
  Usage usage() override {
    return {
        .name = "flows",
        .summary = "Show the RoCE flows in captures, or live on a mirror port",
        .options =
            {{"FILE", "", "pcap or pcapng, gzipped or not; - is standard input", &files_},
             {"--interface", "IF", "Watch this interface through XDP; repeat for several",
              &watch_.interfaces},
             {"--duration", "TIME", "How long to watch (default: until interrupted)",
              &watch_.duration},
             {"--mirror-only", "",
              "The interfaces carry nothing but a mirror, so drop each packet once counted",
              &watch_.table.drops_packets},
             {"--max-flows", "N", "The most flows to follow (default: 32768 live, 1048576 a file)",
              Bounded{&max_flows_, 1, xdp::LiveFlows::kMaxFlows}},
             places_.option(),
             {"--record", "FILE", "Also write observations, for `graylink diagnose`", &record_},
             {"--top", "N", "The most flows in the table (default: 20); JSON has them all",
              Bounded{&top_, 1, xdp::LiveFlows::kMaxFlows}},
             {"--path.sysfs", "DIR", "Where sysfs is mounted (default: /sys)", &watch_.sysfs},
             {"--json", "", "Print the flows as JSON", &json_}},
        .footer = R"(Examples:
  graylink flows gpu1.pcap.gz
  tcpdump -i mlx5_0 -s 160 -c 100000 -w - | graylink flows -
  graylink flows --interface eth2 --mirror-only
  graylink flows --interface eth2 --duration 10s --record mirror.jsonl)"};
  }

  int run() override {
    check_options();
    std::optional<AtomicFile> recording;
    if (!record_.empty()) recording.emplace(record_);

    const std::vector<xdp::Traffic> sources = files_.empty() ? watch() : read_files();
    const std::vector<xdp::CapturePoint> points = places_.locate(sources);
    if (recording) record(xdp::to_observations(sources, points), *recording);
    if (json_) {
      print_flows_json(sources, points);
    } else {
      Page page = Page::for_stdout();
      write_flows(sources, points, top_.value_or(kDefaultTop), page);
      fmt::print("{}", page.text());
    }
    return kExitOk;
  }

 private:
  void check_options() const {
    if (files_.empty() == watch_.interfaces.empty()) {
      throw Error("flows reads either files or interfaces; give FILE... or --interface IF");
    }
    if (!files_.empty() && (watch_.duration.count() > 0 || watch_.table.drops_packets)) {
      throw Error("--duration and --mirror-only are for --interface; leave them out for files");
    }
    // A mistaken place should not come to light only after a long watch.
    if (files_.empty()) places_.locate(std::vector{xdp::Traffic{.source = watch_.name()}});
  }

  std::vector<xdp::Traffic> watch() {
    watch_.table.max_flows =
        static_cast<uint32_t>(max_flows_.value_or(xdp::LiveFlows::kDefaultMaxFlows));
    watch_.shows_screen = !json_ && can_redraw();
    return {watch_interfaces(watch_)};
  }

  std::vector<xdp::Traffic> read_files() const {
    std::vector<xdp::Traffic> sources;
    for (const std::string& path : without_duplicates(files_)) {
      if (path == "-" && !isatty(STDIN_FILENO)) outlive_first_interrupt();
      InputFile file(path);
      sources.push_back(
          xdp::read_capture(file, max_flows_.value_or(xdp::FlowTracker::kDefaultMaxFlows)));
    }
    return sources;
  }

  void record(const xdp::CaptureObservations& captured, AtomicFile& file) const {
    file.write(to_line(RecordingHeader{}));
    for (const Observation& observation : captured.observations) file.write(to_line(observation));
    file.commit();
    log::info("wrote {} to {}", count_of(captured.observations.size(), "observation"), record_);
    for (const std::string& caveat : captured.caveats) log::warn("{}", caveat);
  }

  std::vector<std::string> files_;
  Watch watch_;
  CapturePlaces places_;
  std::optional<int64_t> max_flows_;
  std::optional<int64_t> top_;
  std::string record_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_flows() {
  return std::make_unique<Flows>();
}

}  // namespace graylink::cli
