#include "service/export/otlp_channel.hpp"

#include <algorithm>

#include <absl/strings/numbers.h>

#include "base/log.hpp"
#include "base/sleep.hpp"
#include "core/util/time_text.hpp"
#include "service/http/gzip.hpp"

namespace graylink::service {
namespace {

using namespace std::chrono_literals;
using std::chrono::steady_clock;

constexpr auto kFirstBackoff = 500ms;
constexpr unsigned kMaxDoublings = 6;
constexpr std::chrono::seconds kMaxRetryAfter = 1h;
constexpr std::chrono::milliseconds kTimeoutWhenStopping = 1s;

bool is_retryable(unsigned status) {
  return status == 429 || status == 502 || status == 503 || status == 504;
}

}  // namespace

double unix_seconds() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

bool wait_until(steady_clock::time_point then, const std::stop_token& stop) {
  sleep_for(then - steady_clock::now(), stop);
  return !stop.stop_requested();
}

std::optional<std::chrono::seconds> retry_after(const std::string& header, double now) {
  int64_t seconds = 0;
  if (!absl::SimpleAtoi(header, &seconds)) {
    const std::optional<double> date = parse_printed_date(header);
    if (!date) return std::nullopt;
    seconds = static_cast<int64_t>(*date) - static_cast<int64_t>(now);
  }
  return std::clamp(std::chrono::seconds(seconds), 0s, kMaxRetryAfter);
}

OtlpChannel::OtlpChannel(std::string signal, OtlpTarget target, OtlpPost post)
    : signal_(std::move(signal)), target_(std::move(target)), post_(std::move(post)) {}

void OtlpChannel::deliver(const OtlpPayload& payload, Time deadline, const std::stop_token& stop) {
  OtlpRequest request = target_.request;
  request.body = target_.gzip ? gzip(payload.body) : payload.body;
  request.stop = stop;
  while (next_try_ <= deadline && wait_until(next_try_, stop)) {
    if (send_once(request, payload.items)) return;
  }
  if (stop.stop_requested() && !gave_up_ && steady_clock::now() >= throttled_until_) {
    request.stop = {};
    request.timeout = std::min(request.timeout, kTimeoutWhenStopping);
    if (send_once(request, payload.items)) return;
    gave_up_ = true;
  }
  counts_.dropped += payload.items;
}

// Tries once. Returns false if the request should be sent again.
bool OtlpChannel::send_once(const OtlpRequest& request, size_t items) {
  OtlpReply reply;
  try {
    reply = post_(request);
  } catch (const std::exception& error) {
    if (!request.stop.stop_requested()) back_off(error.what(), std::nullopt);
    return false;
  }
  const bool accepted = reply.status / 100 == 2;
  const OtlpResponse response = read_response(target_.encoding, accepted, reply.body);
  const std::string said = response.message.empty() ? "" : ": " + response.message;
  if (is_retryable(reply.status)) {
    back_off(fmt::format("HTTP {}{}", reply.status, said),
             retry_after(reply.retry_after, unix_seconds()));
    return false;
  }
  failures_ = 0;
  const uint64_t rejected = accepted ? std::min<uint64_t>(response.rejected, items) : items;
  counts_.accepted += items - rejected;
  counts_.rejected += rejected;
  if (!accepted) {
    ++counts_.failed_requests;
    warn_once(fmt::format("refused with HTTP {}{}; check the endpoint and the headers",
                          reply.status, said));
  } else if (rejected > 0 || !said.empty()) {
    warn_once(fmt::format("the receiver {}{}", rejected > 0 ? "rejected a part" : "warns", said));
  } else if (!std::exchange(problem_, "").empty()) {
    log::info("OTLP {}: the receiver accepts them again", signal_);
  }
  return true;
}

void OtlpChannel::back_off(const std::string& problem, std::optional<std::chrono::seconds> asked) {
  ++counts_.failed_requests;
  warn_once(problem + "; trying again");
  const auto backoff = kFirstBackoff * (1U << std::min(failures_++, kMaxDoublings));
  const auto percent = std::uniform_int_distribution(50, 100)(jitter_);
  const Time now = steady_clock::now();
  throttled_until_ = now + asked.value_or(0s);
  next_try_ = std::max<Time>(throttled_until_, now + backoff * percent / 100);
}

void OtlpChannel::warn_once(const std::string& problem) {
  if (std::exchange(problem_, problem) != problem) log::warn("OTLP {}: {}", signal_, problem);
}

}  // namespace graylink::service
