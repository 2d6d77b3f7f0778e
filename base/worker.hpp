#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

namespace graylink::service {

// Runs jobs in order on its own thread. Jobs that have not started at destruction are dropped.
class Worker {
 public:
  static constexpr size_t kMaxWaiting = 10'000;

  // Returns false, and does nothing, if too many are waiting. A job must not throw.
  [[nodiscard]] bool post(std::function<void()> job) {
    const std::scoped_lock lock(mutex_);
    if (jobs_.size() == kMaxWaiting) return false;
    jobs_.push_back(std::move(job));
    posted_.notify_one();
    return true;
  }

 private:
  void run(const std::stop_token& stop) {
    while (true) {
      std::unique_lock lock(mutex_);
      posted_.wait(lock, stop, [&] { return !jobs_.empty(); });
      if (stop.stop_requested()) return;
      const std::function<void()> job = std::move(jobs_.front());
      jobs_.pop_front();
      lock.unlock();
      job();
    }
  }

  std::mutex mutex_;
  std::condition_variable_any posted_;
  std::deque<std::function<void()>> jobs_;
  std::jthread thread_{[this](const std::stop_token& stop) { run(stop); }};
};

}  // namespace graylink::service
