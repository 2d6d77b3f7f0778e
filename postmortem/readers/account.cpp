#include "postmortem/readers/account.hpp"

#include <cmath>

#include <fmt/core.h>

#include "core/util/text.hpp"

namespace graylink::postmortem {

void Event::set_status(uint32_t value) {
  constexpr uint32_t kFlushError = 5;
  status = value;
  what = status == kFlushError ? What::flush : What::failed_completion;
  if (status == kRetriesExceeded) what = What::timeout;
}

std::string Event::who() const {
  const std::string& nic = device.empty() ? address : device;
  if (!origin.host.empty() && !device.empty()) return origin.host + '/' + device;
  if (origin.rank && nic.empty()) return Suspect::of_rank(*origin.rank, origin.host).label();
  return origin.host.empty() ? nic : origin.host;
}

void Account::add(Event event) {
  // The words of a NIC's events hold counters and addresses, and those of a connection's are known.
  const bool goes_by_words = event.what > Event::What::fatal_error;
  const decltype(index)::key_type key{
      event.what, event.file, event.origin.rank,
      fmt::format("{} {} {} {} {} {} {}", event.origin.host, event.device, event.address,
                  event.peer, event.peer_nic, event.status, goes_by_words ? event.detail : "")};
  if (const auto known = index.find(key); known != index.end()) {
    ++events[known->second].count;
    events[known->second].last_line = event.line;
  } else if (events.size() < kMaxEvents) {
    index.emplace(key, events.size());
    event.last_line = event.line;
    events.push_back(std::move(event));
    if (events.size() == kMaxEvents) {
      notes.push_back(
          fmt::format("Only the first {} different events were kept.", format_count(kMaxEvents)));
    }
  }
}

bool Account::precedes(const Event& first, const Event& second) {
  // Many logs give only whole seconds.
  if (first.origin.t && second.origin.t && std::abs(*first.origin.t - *second.origin.t) >= 1)
    return *first.origin.t < *second.origin.t;
  return first.file == second.file && first.line < second.line;
}

std::string Account::source_of(const Event& event) const {
  return fmt::format("{}:{}", files[event.file].name, event.line);
}

std::string Account::host_of(uint32_t rank) const {
  const auto known = rank_hosts.find(rank);
  return known == rank_hosts.end() ? "" : known->second;
}

bool Account::empty() const {
  return events.empty() && ranks.empty() && stragglers.empty() && runs.empty() && !has_logs;
}

}  // namespace graylink::postmortem
