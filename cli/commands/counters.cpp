#include <algorithm>
#include <array>
#include <cstdio>
#include <set>

#include <sys/ioctl.h>
#include <unistd.h>

#include "base/input_file.hpp"
#include "base/log.hpp"
#include "base/os_error.hpp"
#include "base/output_file.hpp"
#include "base/signals.hpp"
#include "base/sleep.hpp"
#include "cli/inputs/counter_dumps.hpp"
#include "cli/inputs/duplicates.hpp"
#include "cli/options/command.hpp"
#include "cli/render/counters_view.hpp"
#include "core/records/record_json.hpp"
#include "core/util/error.hpp"
#include "core/util/text.hpp"
#include "counters/collector.hpp"
#include "counters/settings.hpp"
#include "counters/switch_poller.hpp"
#include "service/http/prometheus_client.hpp"

namespace graylink::cli {
namespace {

using namespace std::chrono_literals;
using namespace counters;
using std::chrono::milliseconds;

constexpr milliseconds kNicPatience = 2s;
constexpr milliseconds kSwitchPatience = 30s;

std::string local_host() {
  std::array<char, kMaxNameBytes + 1> name{};
  gethostname(name.data(), kMaxNameBytes);
  return name.data();
}

void print_now(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) < text.size() || std::fflush(stdout) != 0) {
    throw OsError(errno, "write to standard output", "free some space or send it elsewhere");
  }
}

// Draws over the last page on a terminal, as far as it fits. Elsewhere pages follow each other.
void redraw(std::string_view text) {
  winsize size{};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0 || size.ws_row == 0) {
    print_now(std::string(text) + '\n');
    return;
  }
  size_t end = 0;
  for (int row = 1; row < size.ws_row && end < text.size(); ++row) end = text.find('\n', end) + 1;
  // Long lines are cut and not wrapped, so that the anomalies stay on the screen.
  print_now(fmt::format("\x1b[H\x1b[J\x1b[?7l{}\x1b[?7h", text.substr(0, end)));
}

// Writes observations to a file, or to standard output for "-".
class Recorder {
 public:
  explicit Recorder(const std::string& path) {
    if (path != "-") file_.emplace(path);
  }

  void write(const std::vector<Record>& records) {
    std::string lines = std::exchange(started_, true) ? "" : to_line(RecordingHeader());
    for (const Record& record : records) lines += to_line(record);
    file_ ? file_->write(lines) : print_now(lines);
  }

  void write(const Sweep& before, const Sweep& after, const std::string& host) {
    std::vector<Record> records;
    std::vector<PortRecord> ports = port_records(before, after, host);
    for (const PortTotals& port : after.ports) {
      const NicRecord nic = nic_record(port.id, host);
      if (port.id.kind == Node::Kind::nic &&
          std::ranges::count(ports, nic.name, &PortRecord::node) > 0 &&
          introduced_.insert(to_line(nic)).second) {
        records.emplace_back(nic);
      }
    }
    if (!settings_) settings_.emplace(host);
    std::ranges::move(settings_->take(after), std::back_inserter(records));
    std::ranges::move(ports, std::back_inserter(records));
    write(records);
  }

 private:
  std::optional<OutputFile> file_;
  std::optional<SettingsWatcher> settings_;
  bool started_ = false;
  std::set<std::string> introduced_;
};

// This host's ports and the switches', as one.
class Sensors {
 public:
  Sensors(const CollectorOptions& options, const std::string& switches) : collector_(options) {
    if (!switches.empty()) poller_.emplace(switches, service::connect_prometheus);
  }

  Sweep sweep(milliseconds most) {
    const Clock::time_point began = Clock::now();
    if (poller_) poller_->start();
    Sweep sweep = collector_.sweep(std::min(most, kNicPatience));
    if (!poller_) return sweep;
    const auto left = most - std::chrono::duration_cast<milliseconds>(Clock::now() - began);
    std::ranges::move(poller_->collect(left).ports, std::back_inserter(sweep.ports));
    return sweep;
  }

  std::vector<SwitchStatus> switches() const {
    return poller_ ? poller_->statuses() : std::vector<SwitchStatus>();
  }

 private:
  Collector collector_;
  std::optional<SwitchPoller> poller_;
};

std::vector<PortView> views_of(const Sweep& before, const Sweep& after) {
  std::map<std::pair<std::string_view, uint32_t>, const PortTotals*> earlier;
  for (const PortTotals& port : before.ports) earlier[{port.id.device, port.id.number}] = &port;
  const double seconds = std::chrono::duration<double>(after.at - before.at).count();
  std::vector<PortView> views;
  for (const PortTotals& port : after.ports) {
    PortView& view = views.emplace_back(PortView{.port = &port});
    if (const PortTotals* then = earlier[{port.id.device, port.id.number}]) {
      view.seconds = seconds_between(*then, port, seconds);
      if (view.seconds <= 0) view.seconds = seconds;  // it has not been scraped since
      view.increments = increments(*then, port, view.seconds);
    }
  }
  return views;
}

class Counters final : public Command {
 public:
  Usage usage() override {
    return {
        .name = "counters",
        .summary = "Show, watch or record the counters of RDMA ports and switches, or saved dumps",
        .options =
            {{"DUMP", "",
              "Saved output of ethtool, rdma, mlxlink, InfiniBand's tools or a switch; - is "
              "standard input",
              &dumps_},
             {"--device", "DEVICE",
              "Only this DEVICE or DEVICE:PORT; may be repeated. Also names the port of a dump "
              "that does not",
              &options_.devices},
             {"--switches", "FILE",
              "Also poll the switches that FILE lists, by SNMP or from Prometheus", &switches_},
             {"--watch", "", "Show rates after each interval, anomalies first", &watch_},
             {"--record", "FILE",
              "Write observations for `graylink diagnose`; - is standard output", &record_},
             {"--interval", "TIME",
              "Between readings (default: 1s, or 10s with --switches), or between two dumps",
              &interval_},
             {"--duration", "TIME", "Stop after this long, and show what rose in it", &duration_},
             {"--name", "HOST", "The host's name in observations (default: its own)", &name_},
             {"--all", "", "List every counter", &all_},
             {"--path.sysfs", "DIR", "Where sysfs is mounted (default: /sys)", &options_.sysfs},
             {"--json", "", "Print JSON; with --watch, a line each interval", &json_}},
        .footer = R"(Examples:
  graylink counters
  graylink counters --watch
  graylink counters --duration 1m --record "$(hostname).jsonl"
  graylink counters --switches switches.yaml --duration 1m
  graylink counters before.txt after.txt)"};
  }

  int run() override {
    if (record_ == "-" && (json_ || watch_)) {
      throw Error("--record - takes standard output; give it a file, or drop --json and --watch");
    }
    if (name_.size() > kMaxNameBytes / 2) throw Error("--name is too long; give a host's name");
    dumps_.empty() ? read_ports() : read_files();
    return kExitOk;
  }

 private:
  std::string render(std::vector<PortView> views, std::optional<double> t = {},
                     const std::vector<SwitchStatus>& switches = {}) const {
    find_anomalies(views);
    if (json_) return ports_json(views, switches, t, watch_ ? -1 : 2);
    Page page = Page::for_stdout();
    write_ports(views, all_, page);
    return page.text();
  }

  std::string render(const Sensors& sensors, const Sweep& before, const Sweep& after) const {
    return render(views_of(before, after), after.t, sensors.switches());
  }

  bool is_chosen(const PortIdentity& port) const {
    return options_.devices.empty() ||
           std::ranges::any_of(options_.devices, [&](const std::string& wanted) {
             return names_port(wanted, port) || wanted == port.interface;
           });
  }

  void require_devices(const std::vector<PortView>& views) const {
    for (const std::string& wanted : options_.devices) {
      if (std::ranges::any_of(views, [&](const PortView& view) {
            return names_port(wanted, view.port->id) || wanted == view.port->id.interface;
          })) {
        continue;
      }
      throw Error("there is no port {}; leave out --device to list them", quote(wanted));
    }
  }

  DumpFile read_file(const std::string& path) const {
    InputFile input(path);
    DumpFile file = read_dump_file(input, name_);
    for (Dump& dump : file.dumps) {
      if (dump.device.empty() && dump.interface.empty() && options_.devices.size() == 1) {
        dump.device = options_.devices.front();
      }
    }
    return file;
  }

  void read_files() {
    if (watch_ || duration_ != 0s || !switches_.empty()) {
      throw Error("saved dumps do not change; leave out --watch, --duration and --switches");
    }
    std::vector<DumpFile> files;
    files.reserve(dumps_.size());
    for (const std::string& path : without_duplicates(dumps_)) files.push_back(read_file(path));
    DumpedPorts dumped = gather_ports(std::move(files));
    for (const std::string& warning : dumped.warnings) log::warn("{}", warning);

    std::vector<PortView> views;
    std::vector<Record> records;
    for (DumpedPort& port : dumped.ports) {
      if (!is_chosen(port.last.id)) continue;
      if (interval_ != 0s) port.seconds = std::chrono::duration<double>(interval_).count();
      views.push_back({port.host, &port.last, port.increments(), port.seconds, true});
      std::ranges::move(records_of(port), std::back_inserter(records));
    }
    require_devices(views);
    if (!record_.empty()) Recorder(record_).write(records);
    if (record_ != "-") print_now(render(std::move(views)));
  }

  void read_ports() {
    if (access((options_.sysfs + "/.").c_str(), X_OK) != 0) {
      const int code = errno;
      throw OsError(code, "read " + options_.sysfs,
                    "give --path.sysfs the folder that holds class/");
    }
    const bool continues = watch_ || duration_ != 0s || !record_.empty();
    if (interval_ != 0s && !continues) {
      throw Error("--interval needs --watch, --duration or --record; add one, or leave it out");
    }
    options_.per_queue = all_ || (json_ && !continues);
    options_.qp_sets = true;
    options_.settings = !record_.empty();
    Sensors sensors(options_, switches_);
    const std::stop_token stop = continues ? stop_on_signal() : std::stop_token();
    const Sweep first = sensors.sweep(kSwitchPatience);
    require_devices(views_of({}, first));
    if (continues) {
      follow(sensors, first, stop);
    } else {
      print_now(render(sensors, {}, first));
    }
  }

  void follow(Sensors& sensors, const Sweep& first, const std::stop_token& stop) {
    if (interval_ == 0s) interval_ = switches_.empty() ? 1s : 10s;
    const Clock::time_point end =
        first.at + (duration_ != 0s ? duration_ : std::chrono::years(100));
    const std::string host = name_.empty() ? local_host() : name_;
    std::optional<Recorder> recorder;
    if (!record_.empty()) recorder.emplace(record_).write({}, first, host);
    if (watch_ && !json_) redraw(render(sensors, {}, first));
    if (!watch_) {
      log::info("counting on {}{}", count_of(first.ports.size(), "port"),
                duration_ != 0s ? "" : " until interrupted");
    }

    Sweep before = first;
    for (bool last = false; !last;) {
      // Slow readings must not leave a sliver of an interval at the end.
      const Clock::time_point next = before.at + interval_;
      const Clock::time_point due = end - next < interval_ / 2 ? end : next;
      sleep_for(due - Clock::now(), stop);
      last = stop.stop_requested() || Clock::now() >= end;
      Sweep now = sensors.sweep(last ? std::max(interval_, kNicPatience) : interval_ / 2);
      if (recorder) recorder->write(before, now, host);
      if (watch_) {
        const std::string page = render(sensors, before, now);
        json_ ? print_now(page) : redraw(page);
      }
      before = std::move(now);
    }
    const auto& last = before;
    if (!watch_ && record_ != "-") print_now(render(sensors, first, last));
  }

  std::vector<std::string> dumps_;
  CollectorOptions options_;
  std::string switches_;
  std::string record_;
  std::string name_;
  milliseconds interval_{};
  milliseconds duration_{};
  bool watch_ = false;
  bool all_ = false;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_counters() {
  return std::make_unique<Counters>();
}

}  // namespace graylink::cli
