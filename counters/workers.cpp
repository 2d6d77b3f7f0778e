#include "counters/workers.hpp"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>

namespace graylink::counters {

struct Workers::Pool : std::enable_shared_from_this<Pool> {
  using Clock = std::chrono::steady_clock;

  static constexpr auto kHeadStart = std::chrono::milliseconds(2);
  static constexpr size_t kMaxThreads = 256;
  static constexpr size_t kMaxIdle = 2;

  // Makes sure that a free thread is watching the queue.
  void call_standby() {
    if (threads > busy) {
      wake.notify_one();
    } else if (threads < kMaxThreads) {
      try {
        std::thread([pool = shared_from_this()] { pool->work(); }).detach();
        ++threads;
      } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): the jobs show as late
      }
    }
  }

  void work() {
    std::unique_lock lock(mutex);
    bool standing_by = true;
    while (!closed) {
      if (jobs.empty()) {
        if (threads - busy > kMaxIdle) break;
        standing_by = true;
        wake.wait(lock);
      } else if (standing_by && busy > 0 && Clock::now() < last_start + kHeadStart) {
        wake.wait_until(lock, last_start + kHeadStart);
      } else {
        std::function<void()> job = std::move(jobs.front());
        jobs.pop_front();
        last_start = Clock::now();
        ++busy;
        if (std::exchange(standing_by, false) && !jobs.empty()) call_standby();
        lock.unlock();
        std::exchange(job, nullptr)();
        lock.lock();
        --busy;
      }
    }
    --threads;
  }

  std::mutex mutex;
  std::condition_variable wake;
  std::deque<std::function<void()>> jobs;
  Clock::time_point last_start;
  size_t threads = 0;
  size_t busy = 0;
  bool closed = false;
};

Workers::Workers() : pool_(std::make_shared<Pool>()) {}

Workers::~Workers() {
  const std::scoped_lock lock(pool_->mutex);
  pool_->closed = true;
  pool_->jobs.clear();
  pool_->wake.notify_all();
}

void Workers::run(std::vector<std::function<void()>> jobs) {
  const std::scoped_lock lock(pool_->mutex);
  std::ranges::move(jobs, std::back_inserter(pool_->jobs));
  if (!pool_->jobs.empty()) pool_->call_standby();
}

}  // namespace graylink::counters
