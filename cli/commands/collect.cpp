#include <deque>
#include <filesystem>
#include <thread>

#include "base/log.hpp"
#include "base/os_error.hpp"
#include "base/output_file.hpp"
#include "cli/commands/bundle.hpp"
#include "cli/options/service_options.hpp"
#include "core/records/record_json.hpp"
#include "core/util/text.hpp"
#include "counters/collector.hpp"
#include "counters/increments.hpp"
#include "counters/settings.hpp"
#include "postmortem/readers/logs.hpp"
#include "service/agent/sensors/kernel_log.hpp"
#include "service/agent/sensors/lldp.hpp"

namespace graylink::cli {
namespace {

using namespace std::chrono_literals;

constexpr size_t kMaxKernelLines = 5000;  // the latest

class Collect final : public Command {
 public:
  Usage usage() override {
    return {.name = "collect",
            .summary = "Save all that this host can tell of its NICs, for `graylink diagnose`",
            .options = {{"--output", "PATH",
                         "A file, a folder to write HOST.jsonl in, or - (default: this folder)",
                         &output_},
                        {"--duration", "TIME", "How long to count for (default: 2s)", &duration_},
                        {"--name", "HOST", "The host's name (default: its own)", &name_},
                        {"--path.sysfs", "DIR", "Where sysfs is mounted (default: /sys)", &sysfs_}},
            .footer = R"(Only root can read the kernel's log on most distributions.

Examples:
  srun --ntasks-per-node=1 graylink collect --output hosts/
  pdsh -w 'gpu[1-64]' sudo graylink collect --output /shared/hosts/
  graylink diagnose slurm-4211.out hosts/)"};
  }

  int run() override {
    const std::string host = name_or_hostname(name_);
    const std::string path = path_for(host);
    std::optional<AtomicFile> file;
    if (path != "-") file.emplace(path);

    counters::Collector collector({.sysfs = sysfs_, .settings = true});
    const counters::Sweep before = collector.sweep(2s);
    std::this_thread::sleep_for(duration_);
    const counters::Sweep after = collector.sweep(2s);

    Json header = to_json(RecordingHeader{.is_of_collect = true});
    header["host"] = describe_host(sysfs_);
    std::string lines = dump(header) + '\n' + service::ask_lldpd(after, host);
    for (const counters::PortTotals& port : after.ports)
      lines += to_line(counters::nic_record(port.id, host));
    for (const Record& record : counters::SettingsWatcher(host).take(after))
      lines += to_line(record);
    for (const PortRecord& port : counters::port_records(before, after, host))
      lines += to_line(port);
    for (const std::string& line : kernel_lines(host, after)) lines += line;
    if (!file) {
      fmt::print("{}", lines);
      return kExitOk;
    }
    file->write(lines);
    file->commit();
    log::info("wrote {}, with {}", path, count_of(after.ports.size(), "RDMA port"));
    return kExitOk;
  }

 private:
  std::string path_for(std::string host) const {
    std::error_code error;
    if (output_.ends_with('/') && !std::filesystem::create_directories(output_, error) && error)
      throw OsError(error.value(), "make " + output_,
                    "give --output a place that this user may write");
    if (!std::filesystem::is_directory(output_, error)) return output_;
    std::ranges::replace(host, '/', '_');
    return std::filesystem::path(output_) / (host + ".jsonl");
  }

  // Only the lines that `diagnose` understands are kept, since others may tell of users and their
  // work.
  std::deque<std::string> kernel_lines(const std::string& host,
                                       const counters::Sweep& sweep) const {
    std::deque<std::string> kept;
    try {
      service::KernelLog log(sysfs_, service::KernelLog::Start::boot);
      for (auto lines = log.read(host, sweep.ports); !lines.empty();
           lines = log.read(host, sweep.ports)) {
        postmortem::Account account;
        postmortem::Logs logs(account);
        logs.begin_file("");
        for (EventRecord& line : lines) {
          if (logs.read_line(line.text, {})) kept.push_back(to_line(boxed(std::move(line))));
          if (kept.size() > kMaxKernelLines) kept.pop_front();
        }
      }
    } catch (const OsError& error) {
      log::warn("leaving out the kernel's log: {}", error.what());
    }
    return kept;
  }

  std::string output_ = ".";
  std::string name_;
  std::string sysfs_ = "/sys";
  std::chrono::milliseconds duration_ = 2s;
};

}  // namespace

std::unique_ptr<Command> make_collect() {
  return std::make_unique<Collect>();
}

}  // namespace graylink::cli
