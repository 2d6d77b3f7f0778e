#pragma once

#include <atomic>
#include <cerrno>
#include <cstdint>
#include <ctime>
#include <type_traits>

// Small tools for code that runs on a job's own threads.
namespace graylink::sampler {

template <class T>
T load(const T& value, std::memory_order order = std::memory_order_relaxed) {
  return std::atomic_ref(const_cast<T&>(value)).load(order);
}

template <class T>
void store(T& value, std::type_identity_t<T> next,
           std::memory_order order = std::memory_order_relaxed) {
  std::atomic_ref(value).store(next, order);
}

template <class T>
T fetch_add(T& value, std::type_identity_t<T> more) {
  return std::atomic_ref(value).fetch_add(more, std::memory_order_relaxed);
}

// Compare-and-swap. Returns whether this thread changed `value` from `from`.
template <class T>
bool change(T& value, std::type_identity_t<T> from, std::type_identity_t<T> to) {
  return std::atomic_ref(value).compare_exchange_strong(from, to, std::memory_order_acq_rel);
}

// The vDSO answers this without entering the kernel.
inline uint64_t now_ns() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  return static_cast<uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec;
}

// Another thread may have stamped `earlier` after this one read the clock.
inline uint64_t since(uint64_t earlier, uint64_t now) {
  return now > earlier ? now - earlier : 0;
}

inline uint32_t saturated(uint64_t value) {
  return value > UINT32_MAX ? UINT32_MAX : static_cast<uint32_t>(value);
}

// Leaves errno as it was found.
class KeepErrno {
 public:
  KeepErrno() = default;
  KeepErrno(const KeepErrno&) = delete;
  KeepErrno& operator=(const KeepErrno&) = delete;
  ~KeepErrno() { errno = saved_; }

 private:
  int saved_ = errno;
};

}  // namespace graylink::sampler
