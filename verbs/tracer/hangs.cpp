#include "verbs/tracer/hangs.hpp"

#include <algorithm>
#include <fstream>

#include <fmt/core.h>

#include "verbs/tracer/failures.hpp"
#include "verbs/tracer/names.hpp"

namespace graylink::tracer {
namespace {

constexpr uint64_t kReminderNs = 60'000'000'000;
constexpr size_t kMaxFrames = 24;

std::string proc_line(const std::string& path) {
  std::string line;
  std::getline(std::ifstream(path), line);
  return line;
}

// Its lines read "[<0>] name+0x1c/0x40 [module]". It takes CAP_SYS_ADMIN.
std::vector<std::string> read_stack(const std::string& thread) {
  std::vector<std::string> frames;
  std::ifstream file(thread + "/stack");
  for (std::string line; frames.size() < kMaxFrames && std::getline(file, line);) {
    const size_t name = line.find(' ') + 1;
    frames.push_back(line.substr(name, line.find('+') - name));
  }
  return frames;
}

bool mentions(const std::vector<std::string>& stack, std::initializer_list<const char*> words) {
  return std::ranges::any_of(stack, [&](const std::string& frame) {
    return std::ranges::any_of(words,
                               [&](const char* it) { return frame.find(it) != std::string::npos; });
  });
}

Explanation explain_hang(uint32_t verb, const std::vector<std::string>& stack) {
  if (mentions(stack, {"handle_userfault"})) {
    return {"", Blame::application,
            "The call touched memory that the application fills on demand, and it has not.",
            "Look at the thread that serves its userfaultfd."};
  }
  if (verb == kRegMr || verb == kReregMr || verb == kDeregMr ||
      mentions(stack, {"page_fault", "handle_mm_fault"})) {
    return {"", Blame::unknown,
            "The call may be waiting for memory. Pinning a large region takes long, above all when "
            "the host must reclaim or read pages first.",
            "Check the size of the region and /proc/pressure/memory. If the stack stays in the "
            "driver, report it to the NIC's vendor."};
  }
  // If the thread has no kernel stack, the hook may just have missed its return.
  if (stack.empty()) {
    return {"", Blame::unknown,
            "The call has not been seen to return, and its thread shows no stack.",
            "Read the kernel log, and see with `perf top` whether the thread spins in the driver."};
  }
  return {"", Blame::driver, "The call is stuck in the kernel, on the NIC or on a lock.",
          kReportTheDriver};
}

}  // namespace

std::vector<std::pair<DriverRecord, uint32_t>> HangWatch::look(std::span<const ThreadState> threads,
                                                               uint64_t now_ns, Epoch epoch) {
  std::vector<std::pair<DriverRecord, uint32_t>> found;
  decltype(reported_ns_) still;
  for (const ThreadState& thread : threads) {
    const Call& call = thread.call;
    if (call.began_ns == 0 || call.verb == kCmGetEvent || call.began_ns + patience_ns_ > now_ns)
      continue;
    uint64_t& reported = still[{thread.tid, call.began_ns}] =
        reported_ns_[{thread.tid, call.began_ns}];
    if (reported != 0 && reported + kReminderNs > now_ns) continue;

    // A hook can miss a return, so the thread must be seen to be in the call.
    const std::string folder = fmt::format("{}/{}/task/{}", proc_root_, thread.pid, thread.tid);
    const std::string program = proc_line(folder + "/comm");
    const std::vector<std::string> stack = read_stack(folder);
    if (program.empty() || (!stack.empty() && !mentions(stack, {"uverbs", "ucma"}))) continue;
    reported = now_ns;

    DriverRecord record{.event = DriverRecord::Event::hang,
                        .t = epoch.at(now_ns),
                        .pid = thread.pid,
                        .tid = thread.tid};
    record.program = program;
    record.verb = verb_name(call.verb);
    record.seconds = rounded_seconds(now_ns - call.began_ns);
    record.stack = stack;
    if (!stack.empty()) record.function = stack.front();
    record.recent = calls_before(thread.recent, call.began_ns);
    explain_hang(call.verb, stack).add_to(record);
    found.emplace_back(std::move(record), call.node);
  }
  reported_ns_ = std::move(still);
  return found;
}

}  // namespace graylink::tracer
