#include "verbs/path_tracer.hpp"

#include <algorithm>

#include "base/log.hpp"
#include "base/os_error.hpp"
#include "core/util/random.hpp"

namespace graylink::verbs {

namespace {

double share_of_gap(const FlowHeaders& flow) {
  return Random(mix(std::hash<std::string>()(flow.src + flow.dst) + flow.sport)).fraction();
}

}  // namespace

void PathTracer::resize(Traceroute& trace, uint8_t hops, Time now) {
  if (trace.sized && trace.path.size() == hops) return;
  if (!trace.sized) {
    trace.last_pass = now;
    trace.next_gap = share_of_gap(trace.flow);
  }
  trace.path.assign(hops, {});
  trace.sized = true;
  trace.hop = 0;
  trace.sent.reset();
  trace.due = trace.refresh_due = now;
}

void PathTracer::watch(const FlowHeaders& flow, std::optional<uint8_t> hops, Time now) {
  const std::pair key(flow.dst, flow.sport);
  if (!open_socket_ || (traces_.size() == kMaxFlows && !traces_.contains(key))) return;
  Traceroute& trace = traces_[key];
  trace.flow = flow;
  trace.last_used = now;
  for (auto other = traces_.lower_bound({flow.dst, 0});
       !hops && !trace.sized && other != traces_.end() && other->first.first == flow.dst; ++other) {
    if (other->second.sized) hops = other->second.path.size();
  }
  if (hops && *hops <= kMaxHops) resize(trace, *hops, now);
}

void PathTracer::retrace(Time now) {
  for (auto& [key, trace] : traces_) {
    // They are spread over the gap, as first traces are, unless one is overdue anyway.
    if (trace.refresh_due > now && now - trace.last_pass > gap_) {
      trace.last_pass = now;
      trace.next_gap = share_of_gap(trace.flow);
    }
    trace.due = trace.refresh_due = now;
  }
}

Time PathTracer::step(Time now) {
  std::erase_if(traces_, [&](const auto& entry) {
    return !entry.second.socket && now - entry.second.last_used > kRefresh;
  });
  Time next = now + kRefresh;
  for (auto& [key, trace] : traces_) {
    if (!trace.sized) continue;
    if (!trace.socket && now >= next_pass(trace) && open_sockets_ < kMaxOpenSockets)
      begin_pass(trace, now);
    if (trace.socket) continue_pass(trace, now);
    if (trace.socket) {
      next = std::min(next, trace.sent ? *trace.sent + kAnswerTimeout : next_packet_);
    } else {
      next = std::min(next, std::max(next_pass(trace), now + kPace));
    }
  }
  return next;
}

Time PathTracer::next_pass(const Traceroute& trace) const {
  const auto wait = std::chrono::duration_cast<Clock::duration>(gap_ * trace.next_gap);
  return std::max(trace.due, trace.last_pass + wait);
}

void PathTracer::begin_pass(Traceroute& trace, Time now) {
  trace.last_pass = now;
  trace.next_gap = 1;
  if (now >= trace.refresh_due) {
    std::ranges::fill(trace.path, Hop{});
    trace.refresh_due = now + kRefresh;
    trace.retry = kFirstRetry;
  }
  trace.hop = 0;
  try {
    if (!trace.path.empty()) trace.socket = open_socket_(trace.flow);
  } catch (const OsError& error) {
    // Another program may hold the source port for a while. Any other error is logged once.
    if (error.code() != EADDRINUSE && !std::exchange(warned_, true)) log::warn("{}", error.what());
  }
  if (trace.socket) {
    ++open_sockets_;
  } else {
    end_pass(trace, now);
  }
}

void PathTracer::continue_pass(Traceroute& trace, Time now) {
  while (const auto answer = trace.socket->receive()) {
    if (!answer->ttl && !trace.sent) continue;
    const size_t hop = answer->ttl ? *answer->ttl - size_t{1} : trace.hop;
    if (hop < trace.path.size()) trace.path[hop] = {answer->router, answer->port};
  }
  if (trace.sent) {
    if (trace.path[trace.hop].name.empty() && now < *trace.sent + kAnswerTimeout) return;
    trace.sent.reset();
    ++trace.hop;
  }
  while (trace.hop < trace.path.size() && !trace.path[trace.hop].name.empty()) ++trace.hop;
  if (trace.hop == trace.path.size()) {
    trace.socket.reset();
    --open_sockets_;
    end_pass(trace, now);
  } else if (now >= next_packet_) {
    trace.socket->send(static_cast<uint8_t>(trace.hop + 1));
    trace.sent = now;
    next_packet_ = now + kPace;
  }
}

void PathTracer::end_pass(Traceroute& trace, Time now) {
  const bool complete = std::ranges::count(trace.path, Hop{}) == 0;
  trace.due = complete ? trace.refresh_due : std::min(now + trace.retry, trace.refresh_due);
  trace.retry *= 2;
  if (trace.reported == trace.path) return;
  trace.reported = trace.path;
  changed_.push_back({.src = trace.flow.src,
                      .dst = trace.flow.dst,
                      .sport = trace.flow.sport,
                      .path = trace.path});
}

std::vector<int> PathTracer::descriptors() const {
  std::vector<int> fds;
  for (const auto& [key, trace] : traces_) {
    if (trace.socket) fds.push_back(trace.socket->fd());
  }
  return fds;
}

void PathTracer::take(std::vector<Observation>& out) {
  std::ranges::move(changed_, std::back_inserter(out));
  changed_.clear();
}

std::vector<Observation> PathTracer::known() const {
  std::vector<Observation> paths;
  for (const auto& [key, trace] : traces_) {
    if (!trace.reported) continue;
    paths.push_back(
        {.src = trace.flow.src, .dst = key.first, .sport = key.second, .path = trace.reported});
  }
  return paths;
}

}  // namespace graylink::verbs
