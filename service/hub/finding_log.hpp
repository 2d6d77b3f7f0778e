#pragma once

#include <vector>

#include "core/monitor.hpp"
#include "core/topology/link_name.hpp"
#include "service/store/store.hpp"

namespace graylink::service {

// What the hub keeps of the findings that its Monitor opens and closes: their times in Unix
// seconds, whether they were announced, and the last ones that closed.
class FindingLog {
 public:
  struct Entry {
    Finding finding;
    bool announced = false;  // to the webhook
  };

  struct State {
    uint64_t last_id = 0;
    std::vector<Entry> open;
    std::vector<Finding> closed;  // the most recent, newest first
  };

  struct News {
    std::vector<Finding> opened;
    std::vector<Entry> closed;
  };

  static constexpr size_t kClosedKept = 100;
  static constexpr size_t kUnmeasuredKept = 1000;  // besides those

  explicit FindingLog(State state) : state_(std::move(state)) {}

  // Gives a monitor the findings that were open when the hub last stopped.
  void restore(Monitor& monitor, double uptime) const;

  // Turns the times of the update's verdict into Unix seconds.
  News update(Monitor::Update& update, const Stamp& now);

  const State& state() const { return state_; }
  std::vector<Entry>& open() { return state_.open; }

 private:
  State state_;
};

}  // namespace graylink::service
