#pragma once

#include <functional>
#include <memory>
#include <vector>

namespace graylink::counters {

// Runs jobs that may never return. One thread runs them all while they are quick, and another takes
// over the queue whenever a job lasts 2 ms. Threads are never joined, so a job must own all that it
// uses.
class Workers {
 public:
  Workers();
  ~Workers();
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;

  void run(std::vector<std::function<void()>> jobs);

 private:
  struct Pool;
  std::shared_ptr<Pool> pool_;
};

}  // namespace graylink::counters
