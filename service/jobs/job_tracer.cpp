#include "service/jobs/job_tracer.hpp"

#include <array>
#include <cstring>
#include <utility>

#include <linux/errqueue.h>
#include <netdb.h>
#include <netinet/in.h>

#include "base/log.hpp"

namespace graylink::service {
namespace {

using namespace std::chrono_literals;
using verbs::PathTracer;
using verbs::Time;

constexpr const char* kTraceroutePort = "33434";
constexpr int kFirstTtl = 64;  // of a Linux host's answers
constexpr auto kAnswerTimeout = 250ms;
constexpr auto kBetweenRounds = 1s;
constexpr int kQuickTries = 3;
constexpr size_t kMaxCountsPerRound = 16;

using Address = std::unique_ptr<addrinfo, decltype(&freeaddrinfo)>;

Address socket_address(const std::string& ip, const char* port) {
  const addrinfo hints{.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_DGRAM};
  addrinfo* found = nullptr;
  return {getaddrinfo(ip.c_str(), port, &hints, &found) == 0 ? found : nullptr, freeaddrinfo};
}

// The peer's kernel refuses the datagram, and its refusal loses one of its TTL at each router.
std::optional<uint8_t> routers_in_refusal(int fd) {
  alignas(cmsghdr) std::array<char, 256> control{};
  msghdr message{.msg_control = control.data(), .msg_controllen = control.size()};
  if (recvmsg(fd, &message, MSG_ERRQUEUE) < 0) return std::nullopt;
  sock_extended_err error{};
  int ttl = 0;
  for (cmsghdr* part = CMSG_FIRSTHDR(&message); part != nullptr;
       part = CMSG_NXTHDR(&message, part)) {
    const bool is_v6 = part->cmsg_level == IPPROTO_IPV6;
    if (part->cmsg_type == (is_v6 ? IPV6_RECVERR : IP_RECVERR))
      std::memcpy(&error, CMSG_DATA(part), sizeof(error));
    if (part->cmsg_type == (is_v6 ? IPV6_HOPLIMIT : IP_TTL))
      std::memcpy(&ttl, CMSG_DATA(part), sizeof(ttl));
  }
  const int routers = kFirstTtl - ttl;
  if (error.ee_errno != ECONNREFUSED || routers < 0 || routers > PathTracer::kMaxHops)
    return std::nullopt;
  return static_cast<uint8_t>(routers);
}

std::optional<uint8_t> count_routers(const verbs::FlowHeaders& flow) {
  const Address from = socket_address(flow.src, "0");
  const Address to = socket_address(flow.dst, kTraceroutePort);
  if (!from || !to) return std::nullopt;
  const Fd fd(socket(to->ai_family, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!fd) return std::nullopt;
  const bool is_v6 = to->ai_family == AF_INET6;
  const auto enable = [&](int v4, int v6) {
    const int on = 1;
    return setsockopt(fd.get(), is_v6 ? IPPROTO_IPV6 : IPPROTO_IP, is_v6 ? v6 : v4, &on,
                      sizeof(on)) == 0;
  };
  if (!enable(IP_RECVERR, IPV6_RECVERR) || !enable(IP_RECVTTL, IPV6_RECVHOPLIMIT) ||
      setsockopt(fd.get(), SOL_SOCKET, SO_BINDTODEVICE, flow.interface.data(),
                 static_cast<socklen_t>(flow.interface.size())) != 0 ||
      bind(fd.get(), from->ai_addr, from->ai_addrlen) != 0 ||
      sendto(fd.get(), "", 0, 0, to->ai_addr, to->ai_addrlen) != 0) {
    return std::nullopt;
  }
  std::array fds{pollfd{.fd = fd.get()}};
  poll_until(fds, verbs::Clock::now() + kAnswerTimeout);
  return routers_in_refusal(fd.get());
}

}  // namespace

JobTracer::JobTracer()
    : thread_([this](const std::stop_token& stop) {
        try {
          run(stop);
        } catch (const std::exception& error) {
          log::warn("the paths of jobs are no longer traced: {}", error.what());
        }
      }) {}

std::optional<Path> JobTracer::path_of(const verbs::FlowHeaders& flow) {
  const FlowKey key(flow.src, flow.dst, flow.sport);
  const std::scoped_lock lock(mutex_);
  if (!flows_.contains(key)) {
    if (flows_.size() == kMaxFlows) return std::nullopt;
    wakeup_.ring();
  }
  Flow& known = flows_[key];
  known.headers = flow;
  known.asked = verbs::Clock::now();
  return known.path;
}

bool JobTracer::is_settled() const {
  const std::scoped_lock lock(mutex_);
  return std::ranges::all_of(
      flows_, [](const auto& it) { return it.second.path || it.second.is_untraceable; });
}

void JobTracer::watch_flows(Time now, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  std::erase_if(flows_,
                [&](const auto& it) { return now - it.second.asked > PathTracer::kRefresh; });
  std::vector<verbs::FlowHeaders> flows;
  flows.reserve(flows_.size());
  for (const auto& [key, flow] : flows_) flows.push_back(flow.headers);
  lock.unlock();

  std::map<Ends, Distance> before = std::exchange(distances_, {});
  size_t counts = 0;
  for (const verbs::FlowHeaders& flow : flows) {
    const Ends ends(flow.src, flow.dst);
    Distance& distance = distances_.try_emplace(ends, before[ends]).first->second;
    if (now >= distance.next_try && ++counts <= kMaxCountsPerRound && !stop.stop_requested()) {
      const auto routers = count_routers(flow);
      if (routers) distance.routers = routers;
      distance.failures = routers ? 0 : distance.failures + 1;
      const bool is_soon = !routers && distance.failures < kQuickTries;
      distance.next_try = now + (is_soon ? kBetweenRounds : PathTracer::kRefresh);
    }
    if (distance.routers) tracers_[flow.src].watch(flow, distance.routers, now);
    const std::scoped_lock marking(mutex_);
    flows_[{flow.src, flow.dst, flow.sport}].is_untraceable =
        !distance.routers && distance.failures > 0;
  }
  const std::chrono::duration<double> gap(seconds_per_flow_ * static_cast<double>(flows.size()));
  for (auto& [source, tracer] : tracers_)
    tracer.set_gap(std::chrono::duration_cast<verbs::Clock::duration>(gap));
}

Time JobTracer::step(Time now, std::vector<pollfd>& fds) {
  Time next = now + PathTracer::kRefresh;
  std::vector<Observation> paths;
  for (auto& [source, tracer] : tracers_) {
    next = std::min(next, tracer.step(now));
    tracer.take(paths);
    for (const int fd : tracer.descriptors()) fds.push_back({.fd = fd, .events = POLLIN});
  }
  const std::scoped_lock lock(mutex_);
  for (Observation& path : paths) {
    const auto flow = flows_.find({path.src, path.dst, path.sport.value_or(0)});
    if (flow != flows_.end()) flow->second.path = std::move(path.path);
  }
  return next;
}

void JobTracer::run(const std::stop_token& stop) {
  const std::stop_callback wake(stop, [this] { wakeup_.ring(); });
  Time next_round;
  while (!stop.stop_requested()) {
    if (verbs::Clock::now() >= next_round) {
      wakeup_.silence();
      watch_flows(verbs::Clock::now(), stop);
      next_round =
          verbs::Clock::now() + (distances_.empty() ? PathTracer::kRefresh : kBetweenRounds);
    }
    std::vector<pollfd> fds{wakeup_.watch()};
    const Time next = step(verbs::Clock::now(), fds);
    if (!stop.stop_requested()) poll_until(fds, std::min(next, next_round));
    if (fds.front().revents != 0) next_round = {};
  }
}

}  // namespace graylink::service
