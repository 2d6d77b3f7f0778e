#pragma once

#include <atomic>
#include <chrono>
#include <optional>
#include <random>
#include <stop_token>
#include <string>

#include "service/export/otlp_payloads.hpp"

namespace graylink::service {

// Waits until then, and returns false if a stop was requested.
bool wait_until(std::chrono::steady_clock::time_point then, const std::stop_token& stop);

// A Retry-After header, in seconds or as a date, as the time to wait from Unix time `now`.
std::optional<std::chrono::seconds> retry_after(const std::string& header, double now);

// Delivers one signal's requests by OTLP's rules. One thread sends; any may read the counts.
class OtlpChannel {
 public:
  using Time = std::chrono::steady_clock::time_point;

  struct Counts {
    std::atomic<uint64_t> accepted;  // items
    std::atomic<uint64_t> rejected;
    std::atomic<uint64_t> dropped;
    std::atomic<uint64_t> failed_requests;
  };

  OtlpChannel(std::string signal, OtlpTarget target, OtlpPost post);

  // Tries until the receiver has answered for good, or the next try would be after `deadline`.
  // Once a stop is requested it makes one brief try, and none after one of those has failed.
  void deliver(const OtlpPayload& payload, Time deadline, const std::stop_token& stop);

  const std::string& signal() const { return signal_; }
  OtlpEncoding encoding() const { return target_.encoding; }
  Counts& counts() { return counts_; }

 private:
  bool send_once(const OtlpRequest& request, size_t items);
  void back_off(const std::string& problem, std::optional<std::chrono::seconds> asked);
  void warn_once(const std::string& problem);

  std::string signal_;
  OtlpTarget target_;
  OtlpPost post_;
  Counts counts_;
  Time next_try_;
  Time throttled_until_;
  unsigned failures_ = 0;
  bool gave_up_ = false;
  std::string problem_;  // the one that was logged last
  std::minstd_rand jitter_{std::random_device()()};
};

double unix_seconds();

}  // namespace graylink::service
