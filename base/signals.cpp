#include "base/signals.hpp"

#include <csignal>
#include <thread>

#include <semaphore.h>

namespace graylink {
namespace {

sem_t signalled;

// A stop_source is not async-signal-safe, so the handler wakes a thread that requests the stop.
void on_signal(int /*number*/) {
  std::signal(SIGINT, SIG_DFL);
  std::signal(SIGTERM, SIG_DFL);
  sem_post(&signalled);
}

std::stop_token install() {
  std::stop_source source;
  sem_init(&signalled, 0, 0);
  std::thread([source]() mutable {
    while (sem_wait(&signalled) != 0) continue;
    source.request_stop();
  }).detach();
  std::signal(SIGINT, on_signal);
  std::signal(SIGTERM, on_signal);
  return source.get_token();
}

}  // namespace

std::stop_token stop_on_signal() {
  static const std::stop_token token = install();
  return token;
}

}  // namespace graylink
