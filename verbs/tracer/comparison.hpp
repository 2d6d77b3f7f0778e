#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "verbs/tracer/recording.hpp"

// Finds where two runs of one program diverge. Threads interleave differently each time, so each is
// compared with its counterpart. Pids, handles, times and successful doorbells are ignored.
namespace graylink::tracer {

class Run {
 public:
  static constexpr size_t kMaxCalls = 20'000'000;

  struct Step {
    double t = 0;
    uint32_t call = 0;  // an index of the texts
  };
  struct Thread {
    uint32_t pid = 0;
    uint32_t tid = 0;
    std::string program;
    std::vector<Step> steps;
  };

  explicit Run(LineReader& lines);

  const RecordingFacts& facts() const { return facts_; }
  const std::vector<Thread>& threads() const { return threads_; }
  const std::vector<DriverRecord>& events() const { return events_; }  // hangs and mismatches
  size_t calls() const { return calls_; }
  double began() const { return began_; }

  const std::string& text_of(const Step& step) const { return texts_[step.call].shown; }
  // Omits the inner function, which the tracer may be able to hook on only one of two kernels.
  const std::string& comparable_text(const Step& step) const {
    return texts_[step.call].comparable;
  }

 private:
  struct Text {
    std::string shown;
    std::string comparable;
  };

  RecordingFacts facts_;
  std::vector<Thread> threads_;
  std::vector<Text> texts_;
  std::vector<DriverRecord> events_;
  size_t calls_ = 0;
  double began_ = 0;
};

struct Divergence {
  std::string program;
  uint32_t pid = 0;                 // in the bad run, if it has the thread
  size_t index = 0;                 // of the call in its thread, from 0
  double seconds = 0;               // into the run
  std::vector<std::string> before;  // the last calls that both made
  std::string good;                 // empty where a run has nothing
  std::string bad;
};

std::optional<Divergence> first_divergence(const Run& good, const Run& bad);

}  // namespace graylink::tracer
