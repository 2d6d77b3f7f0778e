#include "verbs/tracer/tracer.hpp"

#include <cstring>
#include <fstream>
#include <future>
#include <numeric>
#include <ranges>
#include <thread>
#include <utility>

#include <bpf/libbpf.h>

#include "base/poll.hpp"
#include "verbs/tracer/auditor.hpp"
#include "verbs/tracer/hangs.hpp"
#include "verbs/tracer/names.hpp"
#include "verbs/tracer/process_cache.hpp"
#include "verbs/tracer/refusals.hpp"
#include "verbs/tracer/retries.hpp"
#include "verbs/tracer/support.hpp"

namespace graylink::tracer {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;  // the kernel's CLOCK_MONOTONIC
using Event = DriverRecord::Event;

constexpr Clock::duration kTick = 500ms;
constexpr Clock::duration kSoon = 100ms;
constexpr Clock::duration kLongestDumpPeriod = 60s;
constexpr Clock::duration kLastDumps = 5s;
// A dump queries the driver for every QP. Idling for these multiples of its duration keeps dumps at
// 1% of the time, or at 20% while an event waits for one.
constexpr int kIdleFactor = 100;
constexpr int kUrgentIdleFactor = 4;
constexpr int kMaxAlike = 16;    // events of one kind about one process, from one dump
constexpr int kMaxStates = 256;  // the first of them counts all that the process holds

uint64_t ns_of(Clock::duration time) {
  return std::chrono::nanoseconds(time).count();
}

uint64_t now_ns() {
  return ns_of(Clock::now().time_since_epoch());
}

Epoch present_epoch() {
  const auto wall = std::chrono::system_clock::now().time_since_epoch();
  return {std::chrono::duration<double>(wall - Clock::now().time_since_epoch()).count()};
}

bool has_exited(uint32_t pid, uint32_t tid) {
  std::string status;
  std::getline(std::ifstream(fmt::format("/proc/{}/task/{}/stat", pid, tid)), status, '\0');
  const size_t name_end = status.rfind(')');
  return name_end == std::string::npos || status.compare(name_end, 3, ") Z") == 0;
}

template <class Message>
Message copy_of(const void* bytes) {
  Message message;
  std::memcpy(&message, bytes, sizeof message);
  return message;
}

// A dump on a thread of its own. It can hang with the driver, just when hangs need reporting, so
// nothing ever waits for that thread.
struct Dump {
  Snapshot snapshot;
  Clock::time_point began = Clock::now();
  std::future<std::optional<KernelView>> view;
  bool is_reported = false;

  void start(std::set<GidSlot> slots, std::shared_ptr<EventFd> done) {
    std::packaged_task task([slots = std::move(slots)] { return read_kernel_view(slots); });
    view = task.get_future();
    std::thread([task = std::move(task), done = std::move(done)]() mutable {
      task();
      done->ring();
    }).detach();
  }
};

HookSettings hook_settings(const TracerSettings& settings) {
  require_support();
  HookSettings hooks = settings.hooks;
  hooks.records_calls = settings.on_call != nullptr;
  return hooks;
}

}  // namespace

class Tracer::Impl {
 public:
  explicit Impl(TracerSettings settings)
      : settings_(std::move(settings)),
        hooks_(hook_settings(settings_)),
        tables_(hooks_.tables()),
        ring_(ring_buffer__new(tables_.events, receive, this, nullptr), ring_buffer__free),
        auditor_(settings_.hooks.ancestor == 0),
        hangs_(ns_of(settings_.hang_after)) {
    if (!ring_) bpf::fail(errno, "map the tracer's ring", "CAP_BPF");
    hooks_.follow_modules();
  }

  void run_for(Clock::duration time, int fd) {
    const Clock::time_point end = Clock::now() + time;
    for (bool is_over = false; !is_over;) {
      if (Clock::now() >= next_tick_) tick();
      if (!dump_ && Clock::now() >= next_dump_) start_dump(false);
      is_over =
          wait(std::min({end, next_tick_, dump_ ? end : next_dump_}), fd) || Clock::now() >= end;
    }
  }

  void finish() {
    drain();
    release_failures(UINT64_MAX, kLastDumps);
    const Clock::time_point end = Clock::now() + kLastDumps;
    while (dump_ && Clock::now() < end) wait(end, -1);
    for (int round = 0; !dump_ && round < 2 && (round == 0 || wants_dump_); ++round) {
      start_dump(true);
      while (dump_ && Clock::now() < end) wait(end, -1);
    }
    drain();
    release_failures(UINT64_MAX, 0s);
    report_suppressed();
  }

  TraceCounts counts() {
    TraceCounts counts = counts_;
    for (uint32_t verb = 0; verb < kVerbs; ++verb) {
      const VerbCounts it = tables_.read_verb(verb);
      const std::vector<uint64_t> buckets(std::begin(it.buckets), std::end(it.buckets));
      const uint64_t calls = std::reduce(buckets.begin(), buckets.end());
      if (calls > 0)
        counts.verbs.push_back(
            {verb_name(verb), calls, static_cast<double>(it.total_ns) / 1e9, buckets});
    }
    Retries::Counts waiting = retries_.waiting();
    Retries::Counts questions = retries_.questions();
    for (const auto& [key, count] : tables_.read_errors()) {
      const TraceCounts::Triple kind{device_name(key.node), verb_name(key.verb),
                                     errno_name(key.error)};
      if (!watches(std::get<0>(kind))) continue;
      const Retries::Counts::key_type call{key.node, key.verb, key.error};
      const uint64_t probes = key.is_probe != 0 ? count : std::min(count, questions[call]);
      if (probes > 0) counts.probes[kind] += probes;
      if (count > probes + waiting[call]) counts.errors[kind] += count - probes - waiting[call];
    }
    for (const HookState& it : hooks_.states()) {
      counts.hooks.push_back({it.module, it.function, std::string(name_of(it.method)),
                              it.fired ? static_cast<int64_t>(*it.fired) : -1});
    }
    counts.suppressed = suppressed();
    counts.unrecorded = tables_.totals->unrecorded;
    counts.overflows = tables_.totals->overflows;
    return counts;
  }

 private:
  // No exception may pass through libbpf, so messages are only copied here.
  static int receive(void* context, void* bytes, size_t /*size*/) {
    auto& self = *static_cast<Impl*>(context);
    ++self.counts_.messages;
    switch (copy_of<uint32_t>(bytes)) {
      case kCallMessage:
        self.calls_.push_back(copy_of<CallEvent>(bytes));
        break;
      case kFailureMessage:
      case kRetryMessage:
        self.failures_.push_back(copy_of<Failure>(bytes));
        break;
      default:
        self.auditor_.add(copy_of<Notice>(bytes));
        self.request_dump();
    }
    constexpr size_t kMaxAtOnce = 16384;
    return self.calls_.size() < kMaxAtOnce ? 0 : -EAGAIN;
  }

  // True if `fd` can be read.
  bool wait(Clock::time_point until, int fd) {
    std::array fds{pollfd{fd, POLLIN}, pollfd{tables_.events, POLLIN}, dump_done_->watch()};
    poll_until(fds, until);
    if (fds[2].revents != 0) dump_done_->silence();
    drain();
    if (dump_ && dump_->view.wait_for(0s) == std::future_status::ready) end_dump(std::move(*dump_));
    return fds[0].revents != 0;
  }

  void drain() {
    ring_buffer__consume(ring_.get());
    for (const CallEvent& event : std::exchange(calls_, {})) record(event);
    if (failures_.empty()) return;
    const std::vector<ThreadState> threads = tables_.read_threads();
    for (const Failure& failure : std::exchange(failures_, {})) {
      if (failure.event.message == kRetryMessage) {
        retries_.answer(failure);
      } else {
        take_failure(failure, threads);
      }
    }
  }

  std::vector<FailedFunction> inner_of(const InnerFailures& inner_failures) const {
    std::vector<FailedFunction> inner;
    for (const InnerFailure& it :
         std::span(inner_failures.failures) | std::views::take(inner_failures.count)) {
      const HookState& hook = hooks_.watched(it.hook);
      inner.push_back({hook.module, hook.function, it.error});
    }
    return inner;
  }

  void record(const CallEvent& event) {
    RecordedCall call = recorded_call(event, epoch_);
    const auto known = device_names_.find(event.call.node);
    call.device = known != device_names_.end() ? known->second : device_name(event.call.node);
    const std::vector<FailedFunction> inner = inner_of(event.inner_failures);
    const FailedFunction* first =
        event.call.error == 0 ? nullptr : root_cause(inner, event.call.error);
    if (first != nullptr) call.function = first->name;
    if (watches(call.device)) settings_.on_call(call);
  }

  void take_failure(const Failure& failure, const std::vector<ThreadState>& threads) {
    const CallEvent& event = failure.event;
    processes_.note({event.pid, failure.parent, failure.uid, text_of(event.program)}, now_ns());
    std::vector<Call> others;
    for (const ThreadState& thread : threads) {
      if (thread.pid == event.pid && thread.tid != event.tid)
        others.insert(others.end(), thread.recent.begin(), thread.recent.end());
    }
    FailedCall call{failure, inner_of(event.inner_failures), device_name(event.call.node)};
    // What the driver or the network does wrong is news, whatever the program does about it.
    if (const Blame blame = explain(call).blame;
        blame == Blame::driver || blame == Blame::network) {
      report(error_record(call, std::move(others), epoch_));
      return;
    }
    if (watches(call.device)) limits_.ask(call.device);
    retries_.hold({std::move(call), std::move(others)});
  }

  void release_failures(uint64_t until_ns, Clock::duration patience) {
    const Clock::time_point end = Clock::now() + patience;
    std::optional<AppViews> apps;
    for (auto& [call, others] : retries_.release(until_ns)) {
      if (call.failure.event.call.error == EBUSY) {
        if (!apps) apps = tables_.read_app_views();
        if (was_left_behind(call.failure, *apps)) {
          retries_.excuse(call.failure.event.call);
          continue;
        }
      }
      call.limits =
          limits_.of(call.device, std::chrono::ceil<std::chrono::milliseconds>(end - Clock::now()));
      const bool shows_mismatch = !explain(call).kind.empty();
      report(error_record(call, std::move(others), epoch_), shows_mismatch);
      if (!shows_mismatch) continue;
      auditor_.add(std::move(call));
      request_dump();
    }
  }

  // A device that has gone keeps its name.
  std::string device_name(uint32_t node) {
    std::string& known = device_names_[node];
    const std::string name = node == 0 ? "" : device_at(node);
    return name.empty() ? known : known = name;
  }

  bool watches(const std::string& device) const {
    return device.empty() || settings_.watches(device);
  }

  void report(DriverRecord record, bool is_twin = false) {
    if (!watches(record.device)) return;
    if (record.event == Event::hang) ++counts_.hangs;
    record.host = settings_.host;
    if (!record.device.empty()) record.ip = addresses_[record.device];
    processes_.describe(record, now_ns());
    (is_twin ? settings_.on_twin : settings_.on_event)(record);
  }

  uint64_t suppressed() const {
    return tables_.totals->suppressed + counts_.suppressed - retries_.unsent_questions();
  }

  void report_suppressed() {
    const uint64_t total = suppressed();
    // Those of a search that goes on may yet turn out to be questions.
    if (total <= told_suppressed_ || (retries_.is_waiting() && ticks_ % 16 != 0)) return;
    DriverRecord record{.event = Event::suppressed, .t = epoch_.at(now_ns())};
    record.count = total - std::exchange(told_suppressed_, total);
    report(std::move(record));
  }

  void tick() {
    next_tick_ = Clock::now() + kTick;
    epoch_ = settings_.on_call ? epoch_ : present_epoch();  // a recording keeps to one clock
    hooks_.follow_modules();
    drain();
    release_failures(now_ns(), kSoon);
    const std::vector<ThreadState> threads = tables_.read_threads();
    for (auto& [record, node] : hangs_.look(threads, now_ns(), epoch_)) {
      record.device = device_name(node);
      report(std::move(record));
    }
    if (dump_ && Clock::now() - dump_->began > kLongestDumpPeriod + settings_.hang_after &&
        !std::exchange(dump_->is_reported, true)) {
      report_hung_dump(Clock::now() - dump_->began);
    }
    if (++ticks_ % 2 == 0) report_suppressed();
    if (ticks_ % 16 != 0) return;
    for (const ThreadState& it : threads) {
      if (has_exited(it.pid, it.tid)) tables_.forget_thread(it.pid, it.tid);
    }
    processes_.forget_unseen(now_ns());
  }

  void report_hung_dump(Clock::duration waited) {
    DriverRecord record{.event = Event::hang, .t = epoch_.at(now_ns())};
    record.program = "graylink";
    record.verb = "a listing of the kernel's QPs";
    record.seconds = std::chrono::duration<double>(waited).count();
    Explanation{"", Blame::unknown, "A driver is not answering, or it has very many QPs.",
                "See whether `rdma resource show qp` returns, and read the kernel log."}
        .add_to(record);
    report(std::move(record));
  }

  void request_dump() {
    wants_dump_ = true;
    next_dump_ = std::min(next_dump_, std::max(Clock::now() + kSoon, earliest_dump_));
  }

  void start_dump(bool is_last) {
    wants_dump_ = false;
    Dump& dump = dump_.emplace();
    Snapshot& now = dump.snapshot;
    now = {.at_ns = now_ns(),
           .epoch = epoch_,
           .sees_closing = hooks_.sees_closing(),
           .is_last = is_last};
    std::set<uint32_t> calling;
    for (const ThreadState& thread : tables_.read_threads()) {
      if (thread.call.began_ns == 0 || thread.call.verb == kCmGetEvent) continue;
      if (!is_doorbell(thread.call.verb)) calling.insert(thread.pid);
      if (changes_app_view(thread.call.verb)) now.changing.insert(thread.pid);
    }
    // Before the objects are read, so that those of a dead process are the last that it had.
    if (!now.sees_closing) {
      now.dead = tables_.read_openers();
      std::erase_if(now.dead, [](uint32_t pid) { return !has_exited(pid, pid); });
    }
    now.app_views = tables_.read_app_views();
    std::set<GidSlot> slots;
    for (const auto& [context, objects] : now.app_views | std::views::values) {
      processes_.note({context.pid, context.parent, context.uid, text_of(context.program)},
                      now.at_ns, calling.contains(context.pid));
      for (const Object& it : objects | std::views::values) {
        if (it.has_gid != 0) slots.emplace(context.node, it.port, it.gid_index);
      }
    }
    dump.start(std::move(slots), dump_done_);
  }

  void end_dump(Dump dump) {
    dump_.reset();
    const Clock::duration took = Clock::now() - dump.began;
    earliest_dump_ = Clock::now() + std::min(kUrgentIdleFactor * took, kLongestDumpPeriod);
    // A dump that was slow only for lack of CPU says little about the next, so use the faster of
    // two.
    const Clock::duration usual = std::min(took, std::exchange(last_dump_took_, took));
    next_dump_ =
        Clock::now() + std::max<Clock::duration>(settings_.dump_period,
                                                 std::min(kIdleFactor * usual, kLongestDumpPeriod));
    if (wants_dump_) request_dump();
    std::optional<KernelView> view = dump.view.get();
    if (!view) return;
    dump.snapshot.kernel = std::move(*view);
    for (const DeviceView& device : dump.snapshot.kernel) {
      device_names_[device.node] = device.name;
      if (!device.address.empty()) addresses_[device.name] = device.address;
    }

    Auditor::Findings found = auditor_.audit(dump.snapshot);
    if (found.wants_another) request_dump();
    for (const uint32_t serial : found.finished)
      tables_.forget_context(serial, dump.snapshot.app_views.at(serial));
    std::map<std::pair<std::optional<uint32_t>, std::string>, int> alike;
    for (DriverRecord& record : found.records) {
      if (!watches(record.device)) continue;
      if (record.event == Event::mismatch)
        ++counts_.mismatches[{record.device, record.kind, std::string(name_of(record.blame))}];
      const bool is_state = record.event == Event::state;
      if (++alike[{record.pid, record.kind}] <= (is_state ? kMaxStates : kMaxAlike)) {
        report(std::move(record));
      } else if (!is_state) {
        ++counts_.suppressed;
      }
    }
  }

  TracerSettings settings_;
  Hooks hooks_;
  Tables tables_;
  std::unique_ptr<ring_buffer, decltype(&ring_buffer__free)> ring_;
  Auditor auditor_;
  HangWatch hangs_;
  Retries retries_;
  LimitsCache limits_;
  ProcessCache processes_;
  Epoch epoch_ = present_epoch();

  std::vector<CallEvent> calls_;
  std::vector<Failure> failures_;
  std::map<uint32_t, std::string> device_names_;  // by node
  std::map<std::string, std::string> addresses_;  // by device
  TraceCounts counts_;                            // what is counted here and not in the kernel
  uint64_t told_suppressed_ = 0;

  uint64_t ticks_ = 0;
  Clock::time_point next_tick_;
  std::optional<Dump> dump_;
  std::shared_ptr<EventFd> dump_done_ = std::make_shared<EventFd>();
  Clock::time_point next_dump_;
  Clock::time_point earliest_dump_;
  Clock::duration last_dump_took_{};
  bool wants_dump_ = false;
};

Tracer::Tracer(TracerSettings settings) : impl_(std::make_unique<Impl>(std::move(settings))) {}

Tracer::~Tracer() = default;

void Tracer::run_for(std::chrono::milliseconds time, int fd) {
  impl_->run_for(time, fd);
}

void Tracer::finish() {
  impl_->finish();
}

TraceCounts Tracer::counts() const {
  return impl_->counts();
}

}  // namespace graylink::tracer
