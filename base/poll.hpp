#pragma once

#include <algorithm>
#include <chrono>
#include <span>

#include <poll.h>
#include <sys/eventfd.h>

#include "base/fd.hpp"
#include "base/os_error.hpp"

namespace graylink {

// Sleeps until a descriptor is ready, the deadline passes or a signal arrives.
inline void poll_until(std::span<pollfd> fds, std::chrono::steady_clock::time_point deadline) {
  const std::chrono::nanoseconds left = deadline - std::chrono::steady_clock::now();
  const int64_t nanoseconds = std::max<int64_t>(left.count(), 0);
  const timespec timeout{nanoseconds / 1'000'000'000, nanoseconds % 1'000'000'000};
  if (ppoll(fds.data(), fds.size(), &timeout, nullptr) < 0 && errno != EINTR) {
    throw OsError(errno, "wait for events", "raise the limit on open files");
  }
}

// Wakes a thread out of poll_until().
class EventFd {
 public:
  EventFd() : fd_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
    if (!fd_) throw OsError(errno, "create an eventfd", "raise the limit on open files");
  }

  pollfd watch() const { return {.fd = fd_.get(), .events = POLLIN}; }
  void ring() const { eventfd_write(fd_.get(), 1); }
  void silence() const {
    eventfd_t rings = 0;
    eventfd_read(fd_.get(), &rings);
  }

 private:
  Fd fd_;
};

}  // namespace graylink
