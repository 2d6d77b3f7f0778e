#pragma once

#include <array>

#include "verbs/sampler/atomics.hpp"

namespace graylink::sampler {

// A fixed hash table that any thread reads without a lock, while one at a time changes it.
template <class T, int Bits>
class Index {
 public:
  // Checks only the key's first bucket, without probing further.
  T* find_at_once(uint64_t key) const {
    const Entry& entry = entries_[home_of(key)];
    return load(entry.key, std::memory_order_acquire) == key ? load(entry.value) : nullptr;
  }

  [[gnu::always_inline]] T* find(uint64_t key) const {
    if (T* value = find_at_once(key)) [[likely]]
      return value;
    const Entry* entry = entry_of(key);
    return entry != nullptr ? load(entry->value) : nullptr;
  }

  // The key must be absent, and above 1. Fails if its neighbourhood is full.
  bool insert(uint64_t key, T* value) {
    for (size_t step = 0; step < kMaxSteps; ++step) {
      Entry& entry = entries_[home_of(key) + step];
      if (load(entry.key) > kErased) continue;
      store(entry.value, value);
      store(entry.key, key, std::memory_order_release);
      return true;
    }
    return false;
  }

  void erase(uint64_t key) {
    if (const Entry* entry = entry_of(key)) store(const_cast<Entry*>(entry)->key, kErased);
  }

 private:
  static constexpr uint64_t kEmpty = 0;
  static constexpr uint64_t kErased = 1;
  static constexpr size_t kMaxSteps = 32;

  struct Entry {
    uint64_t key;
    T* value;
  };

  static size_t home_of(uint64_t key) { return key * 0x9E37'79B9'7F4A'7C15 >> (64 - Bits); }

  [[gnu::noinline]] const Entry* entry_of(uint64_t key) const {
    const Entry* entry = &entries_[home_of(key)];
    for (const Entry* end = entry + kMaxSteps; entry != end; ++entry) {
      const uint64_t found = load(entry->key, std::memory_order_acquire);
      if (found == key) [[likely]]
        return entry;
      if (found == kEmpty) break;
    }
    return nullptr;
  }

  std::array<Entry, (size_t{1} << Bits) + kMaxSteps> entries_{};
};

inline uint64_t key_of(const void* object) {
  return reinterpret_cast<uintptr_t>(object);
}

}  // namespace graylink::sampler
