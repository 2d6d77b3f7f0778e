#include "verbs/tracer/retries.hpp"

#include "verbs/tracer/arguments.hpp"

namespace graylink::tracer {
namespace {

constexpr uint64_t kRetryWaitNs = 1'500'000'000;

Retries::Counts::key_type kind_of(const Call& call) {
  return {call.node, call.verb, call.error};
}

}  // namespace

void Retries::answer(const Failure& success) {
  const std::string arguments = Arguments(success).text();
  std::optional<Call> question;
  std::erase_if(held_, [&](const Held& it) {
    const Failure& failure = it.call.failure;
    if (failure.event.tid != success.event.tid ||
        failure.search.first_ns != success.search.first_ns ||
        Arguments(failure).text() == arguments)
      return false;
    question = failure.event.call;
    ++questions_[kind_of(failure.event.call)];
    return true;
  });
  if (!question) return;
  questions_[kind_of(*question)] += success.search.suppressed;
  unsent_ += success.search.suppressed;
}

void Retries::excuse(const Call& call) {
  ++questions_[kind_of(call)];
}

std::vector<Retries::Held> Retries::release(uint64_t now_ns) {
  std::vector<Held> due;
  for (; !held_.empty(); held_.pop_front()) {
    const Call& call = held_.front().call.failure.event.call;
    if (call.began_ns + call.took_ns + kRetryWaitNs > now_ns) break;
    due.push_back(std::move(held_.front()));
  }
  return due;
}

Retries::Counts Retries::waiting() const {
  Counts counts;
  for (const Held& it : held_) ++counts[kind_of(it.call.failure.event.call)];
  return counts;
}

}  // namespace graylink::tracer
