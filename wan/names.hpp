#pragma once

#include <chrono>
#include <string>
#include <string_view>
#include <unordered_map>

#include "base/process.hpp"
#include "wan/bpf/shared.h"
#include "wan/flow.hpp"

namespace graylink::wan {

// What the ids in the kernel's keys stand for, according to its notes.
class Names {
 public:
  explicit Names(JobRules rules) : rules_(std::move(rules)) {}

  // Takes the bytes of a WanNote.
  void learn(std::string_view note);

  Flow flow_of(const WanKey& key);

  // Forgets what has not been reported or used for a long time.
  void tidy();

 private:
  using Clock = std::chrono::steady_clock;

  struct Entry {
    Flow names;
    Clock::time_point used;
  };

  Flow file_of(const WanNote& note, std::vector<std::string> levels);
  const Flow& recall(uint64_t id);

  JobRules rules_;
  std::unordered_map<uint64_t, Entry> entries_;
  std::unordered_map<uint64_t, std::string> environments_;  // whose process's note is to come
  std::unordered_map<uint32_t, std::string> users_;
  std::unordered_map<uint32_t, std::string> mount_tables_;  // by device
};

// Where the text of /proc/PID/mountinfo has this remote file mounted; empty if nowhere.
std::string mount_point_in(std::string_view mountinfo, uint32_t kernel_device,
                           std::string_view remote_file);

}  // namespace graylink::wan
