#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <vector>

#include "service/hub/counts.hpp"

namespace graylink::service {

// Posts JSON bodies in order, on a thread of its own, trying each until it is taken or refused.
class Webhook {
 public:
  static constexpr size_t kMaxWaiting = 1000;  // past that, the oldest go

  Webhook(const Url& url, const std::string& authority, Counts& counts);

  void send(std::string body);
  std::vector<std::string> unsent() const;

 private:
  void run(const std::stop_token& stop);
  bool is_settled(const std::string& body);

  Url url_;
  HttpClient client_;
  Counts& counts_;
  bool failing_ = false;
  mutable std::mutex mutex_;
  std::condition_variable_any queued_;
  std::deque<std::string> waiting_;
  std::jthread thread_;
};

}  // namespace graylink::service
