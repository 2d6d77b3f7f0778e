#include "service/hub/webhook.hpp"

#include <utility>

#include "base/log.hpp"
#include "base/sleep.hpp"

namespace graylink::service {

using namespace std::chrono_literals;

Webhook::Webhook(const Url& url, const std::string& authority, Counts& counts)
    : url_(url),
      client_(url, {.tls = {.authority = authority}}),
      counts_(counts),
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

void Webhook::send(std::string body) {
  const std::scoped_lock lock(mutex_);
  // The first may be on its way.
  if (waiting_.size() == kMaxWaiting) {
    waiting_.erase(waiting_.begin() + 1);
    log::warn("dropping the oldest of {} calls that wait for the webhook", kMaxWaiting);
    counts_.change([](HubCounts& counts) { ++counts.webhook_dropped; });
  }
  waiting_.push_back(std::move(body));
  queued_.notify_one();
}

std::vector<std::string> Webhook::unsent() const {
  const std::scoped_lock lock(mutex_);
  return {waiting_.begin(), waiting_.end()};
}

bool Webhook::is_settled(const std::string& body) {
  std::string problem;
  bool may_pass = true;
  const std::string key = fmt::format("{:016x}", std::hash<std::string>()(body));
  try {
    const unsigned status =
        client_
            .post(url_.target(), body,
                  {{"Content-Type", "application/json"}, {"Idempotency-Key", key}})
            .status;
    if (status / 100 != 2) problem = fmt::format("It answered {}", status);
    may_pass = status == 408 || status == 429 || status >= 500;
  } catch (const ConnectionError& error) {
    problem = error.what();
  }
  if (!std::exchange(failing_, !problem.empty()) && failing_) {
    log::warn("cannot call the webhook at {}: {}; check its URL", url_.origin(), problem);
  }
  counts_.change([&](HubCounts& counts) {
    counts.webhook_errors += failing_ ? 1 : 0;
    counts.webhook_dropped += failing_ && !may_pass ? 1 : 0;
  });
  return !failing_ || !may_pass;
}

void Webhook::run(const std::stop_token& stop) {
  const std::stop_callback halt(stop, [this] { client_.cancel(); });
  std::unique_lock lock(mutex_);
  while (queued_.wait(lock, stop, [&] { return !waiting_.empty(); })) {
    const std::string body = waiting_.front();
    lock.unlock();
    for (auto pause = 1s; !is_settled(body); pause = std::min(2 * pause, 60s)) {
      sleep_for(pause, stop);
      if (stop.stop_requested()) return;
    }
    lock.lock();
    waiting_.pop_front();
  }
}

}  // namespace graylink::service
