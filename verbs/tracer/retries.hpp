#pragma once

#include <deque>
#include <map>
#include <tuple>

#include "verbs/tracer/failures.hpp"

namespace graylink::tracer {

// Holds each failure for as long as its program may retry it. If that succeeds with other
// arguments, the failure was a question, and no error. bpf/search.h says what counts as a retry.
class Retries {
 public:
  using Counts = std::map<std::tuple<uint32_t, uint16_t, uint16_t>, uint64_t>;  // node, verb, errno

  struct Held {
    FailedCall call;
    std::vector<Call> others;  // of the process's other threads
  };

  void hold(Held failure) { held_.push_back(std::move(failure)); }
  void answer(const Failure& success);
  // Counts one that was released as a question after all.
  void excuse(const Call& call);
  // Those that were not retried in time.
  std::vector<Held> release(uint64_t now_ns);

  bool is_waiting() const { return !held_.empty(); }
  Counts waiting() const;
  const Counts& questions() const { return questions_; }
  // Those of the questions that the kernel counted as suppressed events.
  uint64_t unsent_questions() const { return unsent_; }

 private:
  std::deque<Held> held_;
  Counts questions_;
  uint64_t unsent_ = 0;
};

}  // namespace graylink::tracer
