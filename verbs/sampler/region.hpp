#pragma once

#include <algorithm>
#include <cstring>

#include "verbs/sampler/layout.hpp"

// This process's file of samples, which is made when the first slot is asked for.
namespace graylink::sampler {

// Serialises all that is not on the hot path, and is safe across fork().
class ControlLock {
 public:
  ControlLock();
  ControlLock(const ControlLock&) = delete;
  ControlLock& operator=(const ControlLock&) = delete;
  ~ControlLock();

 private:
  int cancel_state_ = 0;
};

// A zeroed slot, or null if there is no room or no file. Its memory stays valid for ever. After a
// fork(), what the child writes to its parent's slots goes nowhere.
Slot* claim_slot(const ControlLock& held, SlotKind kind);

// Makes a slot visible to readers, after its write-once fields have been filled in.
void publish(const ControlLock& held, Slot& slot);

// Any thread may call this.
void add_sample(Slot& slot, const Sample& sample);

template <size_t N>
void copy_text(std::array<char, N>& to, const char* text) {
  if (text != nullptr) std::memcpy(to.data(), text, strnlen(text, N - 1));
}

}  // namespace graylink::sampler
