// What PyTorch, its launcher, Slurm and mpirun say of ranks and their collectives.
#include <array>

#include <fmt/core.h>

#include "core/util/document.hpp"
#include "postmortem/readers/origin.hpp"
#include "postmortem/readers/reader.hpp"

namespace graylink::postmortem {
namespace {

class ProcessReader final : public Reader {
 public:
  using Reader::Reader;

  std::span<const Wording> wordings() const override {
    using enum Event::What;
    static constexpr auto kWordings = std::to_array<Wording>({
        {watchdog,
         R"(collective operation timeout: WorkNCCL\((?:SeqNum=(?P<number>\d+), )?OpType=(?P<collective>\w+))"},
        {watchdog, R"(Timed out waiting \d+~ms for (?P<collective>\w+) operation)"},
        {kProgress,
         R"(last enqueued (?:NCCL )?work: (?P<entered>-?\d+),.* last completed (?:NCCL )?work: (?P<finished>-?\d+))"},
        {absent, R"(Ranks? {rank}(?P<more>(?:, \d+)*) failed to pass monitoredBarrier)"},
        {crash, R"((?P<why>(?:CUDA|HIP) out of memory))"},
        {crash,
         R"((?P<why>(?:CUDA|HIP) (?:error:|failure)[\s\d']*(?:an )?(?:illegal|unspecified launch|uncorrectable|device-side assert|misaligned|out of memory|the launch timed out|unknown error)[\w\s]*))"},
        {kTask,
         R"(srun: error: {host}: tasks? (?P<task>\d+)\S*: (?P<why>Killed|Segmentation fault|Bus error|Out Of Memory|Illegal instruction|Floating point exception|Exited with exit code \d+))"},
        {crash,
         R"(process rank {rank} with PID \d+ on node {host} (?P<why>exited on signal (?:4|7|8|9|11) \([\w\s]+\)))"},
        {crash, R"((?P<why>Detected \d+ oom.kill event))"},
        {node_lost, R"(error: (?P<why>Node failure) on {host})"},
        {cancelled,
         R"(\*\*\* (?:JOB|STEP) (?P<job>\d+)\S* ON \S+ (?P<why>CANCELLED)(?: AT \S+ DUE TO (?P<reason>\w[\w\s]*\w))?)"},
        {kNothing,
         R"(Connection (?:closed|reset) by|remote process exited|ncclRemoteError|Broken pipe|SignalException|ChildFailedError|KeyboardInterrupt|Got completion)"},
        {aborted,
         R"((?P<why>nccl(?:System|Internal|UnhandledCuda)Error|Dist(?:Backend|Network|Store)Error|NCCL communicator was aborted))"},
        {aborted,
         R"(\[rank\d+\]:~(?P<why>[\w.]*Error:.*(?:NCCL|gloo|c10d|socket|connect|timeout|timed out).*))"},
        {crash, R"(\[rank\d+\]:~(?P<why>[\w.]*[a-z](?-i:Error|Exception)(?::.*|$)))"},
        // The first block of torchrun's summary.
        {kRootCause, R"(Root Cause \(first observed failure\))"},
        {kRootField,
         R"(\b(?:time\s+: (?P<time>20\S+)|host\s\s+: {host}|rank\s+: {rank} \(local_rank|exitcode\s+: (?P<code>-?\d+)))"},
        {kLauncher, R"(torch[./]distributed[./](?:elastic|run|launch))"},
        {kRank, R"(comm 0x\w+ rank {rank} nranks (?P<ranks>\d+) cudaDev)"},
    });
    return kWordings;
  }

  bool take(const Line& line) override {
    switch (line.meaning) {
      case kNothing:
        return false;
      case kProgress:
        take_progress(line);
        break;
      case kTask:
        take_task(line);
        break;
      case kRootCause:
        root_ = line.event(Event::What::crash);
        account().has_launcher = true;
        break;
      case kRootField:
        return take_root_field(line);
      case kLauncher:
        account().has_launcher = true;
        return false;
      case kRank:
        take_rank(line);
        break;
      default:
        take_event(line);
    }
    return true;
  }

  void end_file() override { root_.reset(); }

  // A task is a rank unless it is a launcher of ranks.
  void end_all() override {
    for (auto& [event, task] : std::exchange(tasks_, {})) {
      const std::string host = account().host_of(task);
      if (!account().has_launcher && (host.empty() || host == event.origin.host))
        event.origin.rank = task;
      account().add(std::move(event));
    }
  }

 private:
  enum : int { kNothing = -7, kProgress, kTask, kRootCause, kRootField, kLauncher, kRank };

  void take_event(const Line& line) {
    Event event = line.event(static_cast<Event::What>(line.meaning));
    event.detail = trim(line.field("why"));
    if (const std::string host = line.field("host"); !host.empty()) event.origin.host = host;
    if (const auto rank = line.match.number<uint32_t>("rank"); rank < Account::kMaxRanks && rank)
      event.origin.rank = rank;
    if (event.what == Event::What::cancelled) {
      account().job = line.field("job");
      event.detail = lower(line.field("reason"));
    } else if (event.what == Event::What::watchdog) {
      std::string collective = lower(line.field("collective"));
      if (collective.starts_with('_')) collective.erase(0, 1);
      if (collective.starts_with("all") && !collective.starts_with("all_"))
        collective.insert(3, "-");
      event.detail = trim(fmt::format("{} {}", collective, line.field("number")));
      if (event.origin.rank) account().ranks[*event.origin.rank].waits = true;
    } else if (event.what == Event::What::absent) {
      event.origin.host.clear();  // it is the host that waited
      event.detail = line.field("more");
    }
    account().add(std::move(event));
  }

  // Only a GUID names a group alike on all ranks, but the default group is always the first.
  void take_progress(const Line& line) {
    static const Pattern kGroup(R"(PG GUID (?P<it>\w+))");
    static const Pattern kPlace(R"(\[PG (?:ID )?(?P<group>\d+) .*?Rank {rank}\])");
    const Match place = kPlace.find(line.text);
    std::string group = kGroup(line.text);
    if (group.empty() && place.field("group") == "0") group = "0";
    const auto rank =
        line.origin.rank || group != "0" ? line.origin.rank : place.number<uint32_t>("rank");
    const int64_t entered = line.match.number<int64_t>("entered").value_or(-1);
    const int64_t finished = line.match.number<int64_t>("finished").value_or(-1);
    if (!rank || *rank >= Account::kMaxRanks) return;
    RankState& state = account().ranks[*rank];
    state.waits = state.waits || entered > finished;
    if (group.empty() || !state.dump.empty()) return;
    account().groups.try_emplace(group);
    Stand& stand = state.stands[group] = {entered, finished, std::nullopt, "collective"};
    if (entered > finished) stand.waits_in = finished + 1;
  }

  void take_task(const Line& line) {
    const std::string why = line.field("why");
    Event event =
        line.event(lower(why).starts_with("exited") ? Event::What::exited : Event::What::crash);
    event.origin.host = line.field("host");
    event.detail = why;
    const auto task = line.match.number<uint32_t>("task");
    if (task && *task < Account::kMaxRanks) tasks_.emplace_back(std::move(event), *task);
  }

  bool take_root_field(const Line& line) {
    if (!root_) return false;
    Origin& origin = root_->origin;
    if (const std::string time = line.field("time"); !time.empty())
      origin.t = origin_of(time, {}).t;
    if (const std::string host = line.field("host"); !host.empty()) origin.host = host;
    if (const auto rank = line.match.number<uint32_t>("rank"); rank && *rank < Account::kMaxRanks) {
      origin.rank = rank;
      account().rank_hosts[*rank] = origin.host;
    }
    const auto code = line.match.number<int>("code");
    if (!code) return true;
    // A rank is aborted by its watchdog, and terminated by its launcher.
    const bool is_own = *code == -4 || *code == -7 || *code == -8 || *code == -9 || *code == -11;
    root_->what = is_own ? Event::What::crash : Event::What::exited;
    root_->detail = *code < 0 ? fmt::format("killed by signal {}", -int64_t{*code})
                              : fmt::format("exited with exit code {}", *code);
    account().add(std::move(*root_));
    root_.reset();
    return true;
  }

  // Ranks have other numbers in the smaller communicators.
  void take_rank(const Line& line) {
    const uint32_t ranks = line.match.number<uint32_t>("ranks").value_or(0);
    const uint32_t rank = line.match.number<uint32_t>("rank").value_or(0);
    if (ranks < account().world_size || ranks > Account::kMaxRanks || rank >= ranks) return;
    if (std::exchange(account().world_size, ranks) != ranks) account().rank_hosts.clear();
    account().rank_hosts[rank] = line.origin.host;
  }

  std::optional<Event> root_;
  std::vector<std::pair<Event, uint32_t>> tasks_;
};

}  // namespace

std::unique_ptr<Reader> process_reader(Account& account) {
  return std::make_unique<ProcessReader>(account);
}

}  // namespace graylink::postmortem
