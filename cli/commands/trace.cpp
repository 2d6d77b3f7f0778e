#include <algorithm>
#include <future>

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/utsname.h>
#include <sys/wait.h>

#include "base/child.hpp"
#include "base/input_file.hpp"
#include "base/log.hpp"
#include "base/output_file.hpp"
#include "base/poll.hpp"
#include "base/signals.hpp"
#include "cli/options/command.hpp"
#include "cli/render/rank_file.hpp"
#include "cli/render/trace_report.hpp"
#include "core/util/error.hpp"
#include "core/util/text.hpp"
#include "verbs/tracer/kernel_view.hpp"
#include "verbs/tracer/tracer.hpp"

namespace graylink::cli {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kForEver = std::chrono::years(100);

// A file, or standard output, written in large pieces.
class Sink {
 public:
  explicit Sink(const std::string& path) {
    if (!path.empty() && path != "-") file_.emplace(path);
  }

  bool is_stdout() const { return !file_; }
  Page page() const { return file_ ? Page(false, 100) : Page::for_stdout(); }

  void add(std::string_view text) {
    pending_ += text;
    if (pending_.size() > size_t{1} << 16) flush();
  }

  void flush() {
    if (file_) {
      file_->write(pending_);
    } else {
      fmt::print("{}", pending_);
      std::fflush(stdout);
    }
    pending_.clear();
  }

 private:
  std::optional<OutputFile> file_;
  std::string pending_;
};

tracer::Method method_named(const std::string& name) {
  using enum tracer::Method;
  for (const tracer::Method method : {fexit, kprobe, tracepoint}) {
    if (equal_ignoring_case(name, name_of(method))) return method;
  }
  throw Error("--hooks cannot be {}; give fexit, kprobe or tracepoint", quote(name));
}

tracer::RecordingStart describe_host() {
  utsname system{};
  uname(&system);
  tracer::RecordingStart start{.host = system.nodename, .kernel = system.release};
  for (const tracer::DeviceView& device : tracer::list_devices().value_or(tracer::KernelView())) {
    if (!device.firmware.empty())
      start.firmware += (start.firmware.empty() ? "" : ", ") + device.name + " " + device.firmware;
  }
  return start;
}

void warn_of_gaps(const tracer::RecordingFacts& facts) {
  if (!facts.is_whole) log::warn("{} was cut off, and lacks the end of its run", facts.name);
  if (facts.lost_calls > 0)
    log::warn("{} lacks {} that came too fast", facts.name, count_of(facts.lost_calls, "call"));
}

tracer::Run read_run(const std::string& path) {
  InputFile file(path);
  LineReader lines(file, file.name());
  tracer::Run run(lines);
  warn_of_gaps(run.facts());
  return run;
}

std::unique_ptr<Child> start(const std::vector<std::string>& command, bool moves_output) {
  // The tracer knows the command's processes by their ancestors, so it adopts the orphans.
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  if (!moves_output) return std::make_unique<Child>(command);
  const Fd saved(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0));
  dup2(STDERR_FILENO, STDOUT_FILENO);
  auto child = std::make_unique<Child>(command);
  dup2(saved.get(), STDOUT_FILENO);
  return child;
}

void reap_orphans(pid_t child) {
  siginfo_t ended{};
  while (waitid(P_ALL, 0, &ended, WEXITED | WNOHANG | WNOWAIT) == 0 && ended.si_pid != 0 &&
         ended.si_pid != child) {
    waitpid(std::exchange(ended.si_pid, 0), nullptr, 0);
  }
}

class Trace final : public Command {
 public:
  Usage usage() override {
    return {
        .name = "trace",
        .summary =
            "Explain RDMA calls that fail or hang, and where a process and the kernel disagree",
        .options = {{"CMD", "", "Trace only this command and its children (default: the host)",
                     &words_},
                    {"--json", "", "Print one JSON object for each event", &json_},
                    {"--output", "FILE", "Write to this file (default: standard output)", &output_},
                    {"--duration", "TIME",
                     "How long to trace the host (default: until interrupted)", &duration_},
                    {"--device", "DEVICE", "Report on this device; may be repeated (default: all)",
                     &devices_},
                    {"--summary", "", "End with the counts by verb, and the hooks", &summary_},
                    {"--hang-after", "TIME", "Report a call that takes this long (default: 10s)",
                     &settings_.hang_after},
                    {"--function", "[MODULE:]PATTERN",
                     "Also watch these functions for failure; may be repeated",
                     &settings_.hooks.functions},
                    {"--hooks", "METHOD",
                     "Use none better than fexit (the default), kprobe or tracepoint", &hooks_},
                    {"--record", "FILE", "Keep every call in this file", &record_},
                    {"--compare", "", "Show where two recordings, GOOD and BAD, first differ",
                     &compare_},
                    {"--join", "", "Tell how connections failed, from recordings of their two ends",
                     &join_},
                    {"--export", "RECORDING",
                     "Write a recording as Chrome trace JSON, for Perfetto", &export_}},
        .footer = R"(Examples:
  graylink trace
  graylink trace --json --output events.jsonl -- ./train
  graylink trace --function 'mlx5_ib:*_qp*' --record bad.jsonl -- ./train
  graylink trace --compare good.jsonl bad.jsonl
  graylink trace --join client.jsonl server.jsonl
  graylink trace --export bad.jsonl --output bad.json)"};
  }

  int run() override {
    if (std::ranges::count(std::array{compare_, join_, !export_.empty(), !record_.empty()}, true) >
        1)
      throw Error("--record, --compare, --join and --export are separate steps; give one of them");
    if (compare_) return compare();
    if (join_) return join();
    if (!export_.empty()) return export_recording();
    if (!words_.empty() && duration_ != kForEver)
      throw Error("--duration is for tracing the host; to limit a command, run it under `timeout`");
    return trace();
  }

 private:
  void refuse_to_overwrite(const std::string& input) const {
    if (is_same_file(input, output_))
      throw Error("--output would overwrite {}; name another file", input);
  }

  int compare() const {
    if (words_.size() != 2)
      throw Error("--compare takes two recordings; give GOOD BAD, as `--record` wrote them");
    for (const std::string& path : words_) refuse_to_overwrite(path);
    const tracer::Run good = read_run(words_[0]);
    const tracer::Run bad = read_run(words_[1]);
    Sink out(output_);
    Page page = out.page();
    if (!json_) write_comparison(good, bad, page);
    out.add(json_ ? comparison_json(good, bad) : page.text());
    out.flush();
    return kExitOk;
  }

  int join() const {
    if (words_.size() != 2)
      throw Error("--join takes two recordings; give one of each end, as `--record` wrote them");
    std::vector<tracer::RecordedEnd> ends;
    for (const std::string& path : words_) {
      refuse_to_overwrite(path);
      InputFile file(path);
      LineReader lines(file, file.name());
      warn_of_gaps(ends.emplace_back(lines).facts);
    }
    const tracer::Joined joined = tracer::join(ends[0], ends[1]);
    Sink out(output_);
    Page page = out.page();
    if (!json_) write_accounts(joined, page);
    out.add(json_ ? accounts_json(joined) : page.text());
    out.flush();
    return kExitOk;
  }

  int export_recording() const {
    if (!words_.empty()) throw Error("--export takes one recording; name the result with --output");
    refuse_to_overwrite(export_);
    InputFile file(export_);
    LineReader lines(file, file.name());
    Sink out(output_);
    warn_of_gaps(tracer::export_recording(lines, [&](std::string_view text) { out.add(text); }));
    out.flush();
    return kExitOk;
  }

  void configure(const std::string& host) {
    settings_.host = host;
    settings_.hooks.best = method_named(hooks_);
    std::ranges::for_each(settings_.hooks.functions, tracer::check_function_pattern);
    if (!words_.empty()) settings_.hooks.ancestor = getpid();
    settings_.watches = [this](const std::string& device) {
      return devices_.empty() || std::ranges::count(devices_, device) > 0;
    };
    settings_.on_event = [this](const DriverRecord& event) {
      Page page = out_->page();
      if (!json_) write_event(event, page);
      out_->add(json_ ? tracer::line_of(event) : page.text());
      out_->flush();
      if (recording_) recording_->add(tracer::line_of(event));
    };
    settings_.on_twin = [this](const DriverRecord& error) {
      if (json_) out_->add(tracer::line_of(error));
      if (recording_) recording_->add(tracer::line_of(error));
    };
    if (record_.empty()) return;
    settings_.on_call = [this](const tracer::RecordedCall& call) {
      recording_->add(line_of(call));
    };
  }

  void open_outputs(const tracer::RecordingStart& host) {
    const bool is_one_file =
        !record_.empty() && (record_ == output_ || is_same_file(record_, output_));
    if (!is_one_file) {
      for (std::string* path : {&output_, &record_}) *path = claims_.emplace_back(*path).path();
    }
    out_ = std::make_unique<Sink>(output_);
    if (!record_.empty()) {
      recording_ = std::make_unique<Sink>(record_);
      if ((recording_->is_stdout() && out_->is_stdout()) || is_same_file(record_, output_))
        throw Error("--record and the events would share one file; give --output another");
      recording_->add(line_of(host));
    }
    out_->flush();
  }

  int trace() {
    const tracer::RecordingStart host = describe_host();
    configure(host.host);
    const std::stop_token stop = stop_on_signal();
    auto tracer = std::make_unique<tracer::Tracer>(settings_);
    open_outputs(host);
    announce(tracer->counts());

    const EventFd done;
    if (words_.empty()) {
      const std::stop_callback wake(stop, [&] { done.ring(); });
      watch(*tracer, done, 0);
      return kExitOk;
    }
    const bool shares_stdout =
        (json_ && out_->is_stdout()) || (recording_ && recording_->is_stdout());
    const std::unique_ptr<Child> child = start(words_, shares_stdout);
    const pid_t pid = child->pid();
    std::future<int> status = std::async(std::launch::async, [&] {
      const int code = child->wait(stop).value_or(kExitBadInput);
      done.ring();
      return code;
    });
    try {
      watch(*tracer, done, pid);
    } catch (const std::runtime_error& error) {
      log::warn("the command goes on untraced: {}", error.what());
    }
    tracer.reset();
    return status.get();
  }

  static void announce(const tracer::TraceCounts& counts) {
    const auto entry =
        std::ranges::find(counts.hooks, "ib_uverbs_ioctl", &tracer::TraceCounts::Hook::function);
    if (entry == counts.hooks.end()) {
      log::info("tracing RDMA calls as soon as ib_uverbs is loaded");
    } else {
      log::info("tracing RDMA calls by {}, with {}", entry->method,
                count_of(counts.hooks.size(), "hook"));
    }
  }

  void watch(tracer::Tracer& tracer, const EventFd& done, pid_t child) {
    const Clock::time_point end = Clock::now() + duration_;
    for (std::array fds{done.watch()}; fds[0].revents == 0 && Clock::now() < end;) {
      const auto left = std::chrono::ceil<std::chrono::milliseconds>(end - Clock::now());
      tracer.run_for(std::min<std::chrono::milliseconds>(left, 500ms), fds[0].fd);
      if (recording_) recording_->flush();
      if (child != 0) reap_orphans(child);
      poll_until(fds, Clock::now());
    }
    tracer.finish();

    const tracer::TraceCounts counts = tracer.counts();
    if (recording_) {
      recording_->add(tracer::last_line(counts.unrecorded));
      recording_->flush();
      warn_of_gaps({.name = record_, .lost_calls = counts.unrecorded, .is_whole = true});
    }
    if (summary_) {
      Page page = out_->page();
      if (!json_) write_summary(counts, page);
      out_->add(json_ ? summary_line(counts) : page.text());
      out_->flush();
    }
    if (counts.overflows > 0)
      log::warn("the tracer's tables had no room {}", count_of(counts.overflows, "time"));
    log::info("{}", totals_of(counts));
  }

  std::vector<std::string> words_;
  std::vector<std::string> devices_;
  std::string output_;
  std::string record_;
  std::string export_;
  std::string hooks_ = "fexit";
  std::chrono::milliseconds duration_ = kForEver;
  bool json_ = false;
  bool summary_ = false;
  bool compare_ = false;
  bool join_ = false;

  tracer::TracerSettings settings_;
  std::vector<RankFile> claims_;
  std::unique_ptr<Sink> out_;
  std::unique_ptr<Sink> recording_;
};

}  // namespace

std::unique_ptr<Command> make_trace() {
  return std::make_unique<Trace>();
}

}  // namespace graylink::cli
