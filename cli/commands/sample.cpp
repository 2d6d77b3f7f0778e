#include <cmath>
#include <csignal>
#include <filesystem>
#include <utility>

#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/environment.hpp"
#include "base/log.hpp"
#include "base/os_error.hpp"
#include "base/output_file.hpp"
#include "cli/options/service_options.hpp"
#include "cli/render/rank_file.hpp"
#include "core/records/record_json.hpp"
#include "core/util/error.hpp"
#include "core/util/text.hpp"
#include "service/check/launcher.hpp"
#include "service/hub/coordinator_settings.hpp"
#include "service/jobs/job_collector.hpp"
#include "service/jobs/sample_directory.hpp"
#include "verbs/sampler/drop_box.hpp"

namespace graylink::cli {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

constexpr std::string_view kDefaultOutput = "graylink-samples.jsonl";
constexpr auto kPeriod = 500ms;
constexpr auto kLongestTracing = 3s;  // after the command has ended
constexpr int kExitCannotRun = 126;   // as a shell has them
constexpr int kExitNotFound = 127;
constexpr int kExitSignalled = 128;

// Beside the program, as in a build, or where it is installed.
std::string find_library(std::string_view name) {
  const fs::path folder = fs::read_symlink("/proc/self/exe").parent_path();
  for (const fs::path& place : {folder, folder.parent_path() / "lib/graylink"}) {
    if (fs::exists(place / name)) return place / name;
  }
  throw Error("cannot find {} in {} or ../lib/graylink; copy it from the build", name,
              folder.string());
}

void load_samplers() {
  const std::string sampler = find_library("libgraylink-sampler.so");
  if (sampler.find_first_of(": ") != std::string::npos)
    throw Error("LD_PRELOAD cannot hold {}; move it to a path without spaces or colons",
                quote(sampler));
  // Last, since a sanitizer's runtime insists on being first.
  const std::string others = environment("LD_PRELOAD");
  setenv("LD_PRELOAD", (others.empty() ? sampler : others + ":" + sampler).c_str(), 1);
  setenv("NCCL_PROFILER_PLUGIN", find_library("libnccl-profiler-graylink.so").c_str(), 0);
}

bool agent_is_running() {
  const std::string given = environment(sampler::kDirectoryVariable);
  sampler::DropBoxPath found{};
  if (given.empty() ? sampler::find_drop_box(found) : sampler::has_agent(given.c_str(), false))
    return true;
  if (service::is_agent_on_host()) {
    log::warn(
        "an agent runs on this host, but {} is not the one that it watches, as when Slurm or a "
        "container gives the job its own /dev/shm; give the agent --path.samples DIR outside that, "
        "and the job {}=DIR",
        given.empty() ? sampler::kAgentDirectory : given, sampler::kDirectoryVariable);
  }
  return false;
}

class Scratch {
 public:
  Scratch() {
    for (const std::string& parent : {std::string("/dev/shm"), environment("TMPDIR"), {"/tmp"}}) {
      path_ = parent + "/graylink-sample.XXXXXX";
      if (!parent.empty() && mkdtemp(path_.data()) != nullptr) return;
    }
    throw OsError(errno, "make a directory for the samples", "mount a tmpfs on /dev/shm");
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

// Writes what the collector finds. The command goes on whatever fails here.
class JobRecorder {
 public:
  JobRecorder(const std::string& path, service::JobCollector::Settings settings)
      : path_(path), file_(path), collector_(std::move(settings)) {
    // With no hub to say more, the flows of every rank may cross one switch.
    collector_.pace_traces(service::count_ranks(environment) /
                           service::CoordinatorSettings().trace_budget);
  }

  void record() {
    const auto seconds = [](auto time) {
      return std::round(std::chrono::duration<double>(time.time_since_epoch()).count() * 1e3) / 1e3;
    };
    try {
      const std::vector<Record> records = collector_.collect(
          seconds(std::chrono::steady_clock::now()), seconds(std::chrono::system_clock::now()));
      if (!std::exchange(has_begun_, true)) unwritten_ = to_line(RecordingHeader{});
      for (const Record& nic : service::nics_in(records, nics_)) unwritten_ += to_line(nic);
      for (const Record& record : records) {
        unwritten_ += to_line(record);
        count(*unbox<JobRecord>(record));
      }
    } catch (const std::exception& error) {
      fail(error);
    }
  }

  void flush() {
    try {
      if (!has_failed_) file_.write(unwritten_);
    } catch (const std::exception& error) {
      fail(error);
    }
    unwritten_.clear();
  }

  void finish() {
    const auto deadline = std::chrono::steady_clock::now() + kLongestTracing;
    record();
    while (!collector_.has_traced_all() && std::chrono::steady_clock::now() < deadline)
      usleep(20'000);
    record();
    flush();
    if (has_failed_) return;
    if (is_covered_.empty() && operations_ == 0) {
      log::warn(
          "nothing was sampled: the command connected no QP here, or it is linked statically, "
          "is setuid, or clears LD_PRELOAD");
      return;
    }
    const auto uncovered = std::ranges::count_if(is_covered_, [](auto& it) { return !it.second; });
    log::info("wrote {} and {} of {}{}{} to {}", count_of(completions_, "completion time"),
              count_of(bytes_, "byte"), count_of(is_covered_.size(), "QP"),
              uncovered > 0 ? fmt::format(", {} of them uncovered,", uncovered) : "",
              operations_ > 0 ? " and " + count_of(operations_, "NCCL send") : "", path_);
    if (completions_ > 0 || requests_ == 0) return;
    if (waits_ > 0) {
      log::warn("all {} may hold a wait for the receiver, and are in `rnr_us`; run it for longer",
                count_of(waits_, "time"));
    } else {
      log::warn(
          "none of its {} was timed: that takes one that is signalled, on a reliable QP, and "
          "whose completion the program polls",
          count_of(requests_, "request"));
    }
  }

 private:
  void count(const JobRecord& record) {
    if (const auto* nccl = std::get_if<NcclReport>(&record.report)) operations_ += nccl->operations;
    if (const auto* qp = std::get_if<QpReport>(&record.report); qp != nullptr && !qp->unlisted) {
      is_covered_[{record.process.pid, qp->device, qp->qpn}] = qp->uncovered.empty();
      completions_ += qp->completions.size();
      waits_ += qp->rnr_us.size();
      requests_ += qp->requests;
      bytes_ += qp->bytes;
    }
  }

  void fail(const std::exception& error) {
    if (!std::exchange(has_failed_, true)) log::warn("no longer recording: {}", error.what());
  }

  std::string path_;
  OutputFile file_;
  service::JobCollector collector_;
  std::string unwritten_;
  bool has_begun_ = false;
  bool has_failed_ = false;
  std::vector<std::string> nics_;
  std::map<std::tuple<uint32_t, std::string, uint32_t>, bool> is_covered_;
  uint64_t completions_ = 0;
  uint64_t waits_ = 0;
  uint64_t requests_ = 0;
  uint64_t bytes_ = 0;
  uint64_t operations_ = 0;
};

// Holds back the signals that are meant for the command, to pass them on.
class Signals {
 public:
  Signals() {
    sigemptyset(&held_);
    for (const int signal :
         {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGPIPE, SIGXFSZ}) {
      sigaddset(&held_, signal);
    }
    std::signal(SIGCHLD, SIG_DFL);
    pthread_sigmask(SIG_BLOCK, &held_, &before_);
  }

  const sigset_t& before() const { return before_; }

  void pass_on(pid_t child, std::chrono::nanoseconds longest) const {
    const timespec timeout{.tv_nsec = std::max<int64_t>(longest.count(), 0)};
    siginfo_t info{};
    const int signal = sigtimedwait(&held_, &info, &timeout);
    // What a terminal sends has reached the command already.
    const bool is_sent = info.si_code == SI_USER || info.si_code == SI_QUEUE;
    if (signal > 0 && signal != SIGCHLD && is_sent && info.si_pid != getpid()) kill(child, signal);
  }

 private:
  sigset_t held_{};
  sigset_t before_{};
};

class Sample final : public Command {
 public:
  Usage usage() override {
    return {.name = "sample",
            .summary = "Run a program and sample its RDMA completions and NCCL's sends",
            .options = {{"CMD", "", "The program and its arguments, after --", &command_, true},
                        {"--output", "FILE",
                         "Where to write observations (default: this host's agent, or else "
                         "graylink-samples.jsonl)",
                         &output_},
                        {"--name", "HOST", "This host's name (default: its hostname)", &host_},
                        {"--every", "N", "Time one post in N (default: about 250 a second a QP)",
                         Bounded{&every_, 1, 1'000'000}},
                        {"--[no-]trace", "", "Trace the QPs' paths (default: on)", &traces_},
                        {"--path.sysfs", "DIR", "Where sysfs is (default: /sys)", &sysfs_}},
            .footer = R"(The exit status is the program's.

Examples:
  graylink sample --output run.jsonl -- ib_write_bw -d mlx5_0 gpu2
  srun graylink sample -- python train.py
  graylink diagnose --topology fabric.json run.jsonl)"};
  }

  int run() override {
    load_samplers();
    if (every_) setenv(sampler::kEveryVariable, std::to_string(*every_).c_str(), 1);
    std::vector<char*> arguments;
    arguments.reserve(command_.size() + 1);
    for (std::string& word : command_) arguments.push_back(word.data());
    arguments.push_back(nullptr);
    if (output_.empty() && agent_is_running()) {
      execvp(arguments.front(), arguments.data());
      return cannot_run(errno);
    }

    const Signals signals;
    const Scratch scratch;
    setenv(sampler::kDirectoryVariable, scratch.path().c_str(), 1);
    const RankFile file(output_.empty() ? std::string(kDefaultOutput) : output_, output_.empty());
    JobRecorder recorder(file.path(),
                         {scratch.path(), name_or_hostname(host_), sysfs_, {}, traces_});
    recorder.record();

    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    posix_spawnattr_setsigmask(&attributes, &signals.before());
    pid_t child = 0;
    const int error =
        posix_spawnp(&child, arguments.front(), nullptr, &attributes, arguments.data(), environ);
    posix_spawnattr_destroy(&attributes);
    if (error != 0) return cannot_run(error);

    int status = 0;
    for (auto next = std::chrono::steady_clock::now() + kPeriod;
         waitpid(child, &status, WNOHANG) == 0;) {
      signals.pass_on(child, next - std::chrono::steady_clock::now());
      if (std::chrono::steady_clock::now() < next) continue;
      recorder.record();
      recorder.flush();
      next = std::chrono::steady_clock::now() + kPeriod;
    }
    recorder.finish();
    return WIFSIGNALED(status) ? kExitSignalled + WTERMSIG(status) : WEXITSTATUS(status);
  }

 private:
  int cannot_run(int error) const {
    log::write(log::Level::error,
               OsError(error, "run " + quote(command_.front()), "check its name and mode").what());
    return error == ENOENT ? kExitNotFound : kExitCannotRun;
  }

  std::vector<std::string> command_;
  std::string output_;
  std::string host_;
  std::string sysfs_ = "/sys";
  std::optional<int64_t> every_;
  bool traces_ = true;
};

}  // namespace

std::unique_ptr<Command> make_sample() {
  return std::make_unique<Sample>();
}

}  // namespace graylink::cli
