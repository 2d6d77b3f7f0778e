#include "cli/commands/flows_live.hpp"

#include <algorithm>
#include <cstdio>

#include <absl/strings/str_join.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/log.hpp"
#include "base/signals.hpp"
#include "base/sleep.hpp"
#include "cli/render/flows_report.hpp"
#include "xdp/attachment.hpp"

namespace graylink::cli {
namespace {

using Clock = std::chrono::steady_clock;

// The terminal's alternate screen, which leaves what was on it before untouched.
class Screen {
 public:
  Screen() { send("\x1b[?1049h"); }
  Screen(const Screen&) = delete;
  Screen& operator=(const Screen&) = delete;
  ~Screen() { send("\x1b[?1049l"); }

  bool is_due() const { return Clock::now() >= due_at_; }

  void draw(xdp::Traffic traffic) {
    winsize size{};
    const bool knows_size = ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row > 0;
    Page page = Page::for_stdout();
    write_live_flows(traffic, shown_, knows_size ? size.ws_row : 24, page);
    // Long lines are cut and not wrapped, so that the top of the table stays on the screen.
    send("\x1b[H\x1b[J\x1b[?7l" + page.text() + "\x1b[?7h");
    shown_ = std::move(traffic);
    due_at_ = Clock::now() + std::chrono::seconds(1);
  }

 private:
  static void send(const std::string& text) {
    std::fputs(text.c_str(), stdout);
    std::fflush(stdout);
  }

  xdp::Traffic shown_;
  Clock::time_point due_at_;
};

std::vector<xdp::Interface> find_interfaces(const Watch& watch) {
  std::vector<xdp::Interface> interfaces;
  for (const std::string& name : watch.interfaces) {
    const xdp::Interface interface = xdp::Interface::named(name);
    if (std::ranges::count(interfaces, interface.index, &xdp::Interface::index) != 0) continue;
    if (const auto device = interface.hardware_rdma_device(watch.sysfs)) {
      log::warn(
          "{} belongs to the RDMA NIC {}, which handles its own RoCE in hardware, so XDP will see "
          "none of it. Read a switch's mirror port, or `tcpdump -i {} -w FILE`, or run `graylink "
          "check`",
          name, *device, *device);
    }
    if (!interface.is_up()) log::warn("{} is down, and will show nothing until it is up", name);
    interfaces.push_back(interface);
  }
  return interfaces;
}

std::vector<xdp::Attachment> attach(const std::vector<xdp::Interface>& interfaces, int program_fd) {
  std::vector<xdp::Attachment> attachments;
  std::vector<std::string> modes;
  for (const xdp::Interface& interface : interfaces) {
    const xdp::Attachment& attachment = attachments.emplace_back(interface, program_fd);
    if (!attachment.is_promiscuous()) {
      log::warn("cannot make {} promiscuous, so it may miss a mirror's frames; grant CAP_NET_RAW",
                interface.name);
    }
    modes.push_back(
        fmt::format("{} ({} XDP)", interface.name, attachment.is_native() ? "native" : "generic"));
  }
  log::info("watching {}", absl::StrJoin(modes, ", "));
  return attachments;
}

}  // namespace

std::string Watch::name() const {
  return absl::StrJoin(interfaces, ",");
}

xdp::Traffic watch_interfaces(const Watch& watch) {
  const std::stop_token stop = stop_on_signal();
  const std::vector<xdp::Interface> interfaces = find_interfaces(watch);
  xdp::LiveFlows flows(watch.table);
  {
    const std::vector<xdp::Attachment> attachments = attach(interfaces, flows.program_fd());
    const Clock::time_point end =
        watch.duration.count() > 0 ? Clock::now() + watch.duration : Clock::time_point::max();
    std::optional<Screen> screen;
    if (watch.shows_screen) screen.emplace();
    while (!stop.stop_requested() && Clock::now() < end) {
      flows.poll();
      if (screen && screen->is_due()) screen->draw(flows.traffic(watch.name()));
      sleep_for(std::min<Clock::duration>(end - Clock::now(), xdp::LiveFlows::kPollInterval), stop);
    }
  }
  for (const xdp::Interface& interface : interfaces) {
    if (!interface.exists()) log::warn("{} disappeared while it was watched", interface.name);
  }
  return flows.traffic(watch.name());
}

}  // namespace graylink::cli
