#include "verbs/self_test.hpp"

#include <set>
#include <thread>

#include "core/util/error.hpp"
#include "core/util/statistics.hpp"
#include "core/util/text.hpp"
#include "verbs/prober.hpp"
#include "verbs/trials.hpp"

namespace graylink::verbs {
namespace {

using namespace std::chrono_literals;
using Outcome = Trial::Outcome;

constexpr uint16_t kTestFlows = 8;
constexpr double kTestPacketsPerSecond = 600;
constexpr auto kTestTime = 3s;
constexpr uint8_t kUsualLosslessClass = 106;  // DSCP 26, with ECN
constexpr double kMaxTestLoss = 0.01;

// What the first port saw of its probes to the second.
struct Exchange {
  Observation sum;
  std::vector<double> small_us;
  std::vector<Path> paths;
};

Exchange probe_between(const PortInfo& from, const PortInfo& to, ServiceClass service) {
  Prober sender(from);
  const Prober responder(to, PathTracer(nullptr));
  std::vector<ProbeTask> tasks;
  tasks.reserve(kTestFlows);
  for (uint16_t slot = 0; slot < kTestFlows; ++slot) {
    tasks.push_back({.id = slot,
                     .src = from.name,
                     .dst = to.name,
                     .peer = responder.endpoint().address,
                     .service = service,
                     .port_slot = slot,
                     .return_slot = slot,
                     .large_size = std::min(sender.endpoint().mtu, responder.endpoint().mtu)});
  }
  sender.assign(std::move(tasks), kTestPacketsPerSecond);
  std::this_thread::sleep_for(kTestTime);
  sender.finish();
  while (!sender.finished()) std::this_thread::sleep_for(50ms);

  Exchange seen;
  for (const Observation& it : sender.take().probes) {
    seen.sum.sent += it.sent;
    seen.sum.lost += it.lost;
    if (!it.rtt_us.empty()) seen.sum.clock = it.clock;
    if (it.size == kMessageBytes) std::ranges::copy(it.rtt_us, std::back_inserter(seen.small_us));
    std::ranges::copy(it.train_us, std::back_inserter(seen.sum.train_us));
    seen.sum.size = std::max(seen.sum.size, it.size);
  }
  for (const Observation& it : sender.paths()) seen.paths.push_back(it.path.value_or(Path()));
  return seen;
}

Trial try_probes(const Exchange& seen, const PortInfo& from, const PortInfo& to) {
  const uint64_t answered = seen.sum.sent - seen.sum.lost;
  const std::string count = fmt::format("{} of {} from {} to {} were answered", answered,
                                        count_of(seen.sum.sent, "probe"), from.name, to.name);
  if (answered > 0 &&
      static_cast<double>(seen.sum.lost) <= kMaxTestLoss * static_cast<double>(answered))
    return {"probes", Outcome::passed, count};
  return {
      "probes", Outcome::failed,
      count + "; choose two ports that reach each other with --device, or run `graylink check`"};
}

Trial try_timestamps(const Exchange& seen, std::span<const PortInfo> ports) {
  for (const PortInfo& port : ports) {
    if (!clock_keeps_time(port).value_or(true)) {
      return {
          "timestamps", Outcome::failed,
          fmt::format("those of {} do not keep time, so software will time its probes", port.name)};
    }
  }
  if (seen.small_us.empty()) return {"timestamps", Outcome::untried, "no probe was timed"};
  const Spread spread = spread_of(seen.small_us);
  const std::string figures =
      fmt::format("a round trip takes {}, with {} of noise", format_microseconds(spread.centre),
                  format_microseconds(spread.scale));
  if (seen.sum.clock == Observation::Clock::hardware)
    return {"timestamps", Outcome::passed, "by the NICs' clocks " + figures};
  return {"timestamps", Outcome::untried, "a NIC has none; by software " + figures};
}

Trial try_trains(const Exchange& seen) {
  const double us = median(seen.sum.train_us);
  if (us <= 0) return {"trains", Outcome::untried, "none came back whole"};
  return {"trains", Outcome::passed,
          fmt::format("they arrive at {:.3g} Gb/s", 8e-3 * seen.sum.size.value_or(0) / us)};
}

Trial try_traceroutes(const Exchange& seen) {
  if (seen.paths.empty())
    return {"traceroutes", Outcome::untried, "this port's paths are not traced"};
  if (seen.paths.front().empty())
    return {"traceroutes", Outcome::untried,
            "no router is between these ports; try two on different subnets"};
  const auto silent = std::ranges::count_if(
      seen.paths, [](const Path& path) { return std::ranges::count(path, Hop{}) > 0; });
  if (silent == 0) {
    return {
        "traceroutes", Outcome::passed,
        fmt::format("every router answered, and {} take {}", count_of(seen.paths.size(), "flow"),
                    count_of(std::set(seen.paths.begin(), seen.paths.end()).size(), "path"))};
  }
  return {"traceroutes", Outcome::failed,
          fmt::format("a router did not answer on {} of {}, and such hops stay unknown; let the "
                      "switches send ICMP time exceeded, or give a topology",
                      silent, count_of(seen.paths.size(), "path"))};
}

Trial try_source_port(const PortInfo& port, const std::string& router) {
  const auto is_known = source_port_is_known(port, router, open_traceroute_socket);
  if (!is_known)
    return {"source port", Outcome::untried,
            router + " does not refuse datagrams, which would show it"};
  if (*is_known)
    return {"source port", Outcome::passed, router + " saw the one that a traceroute uses"};
  return {
      "source port", Outcome::failed,
      router + " saw another than a traceroute uses, so no path will be traced; give a topology"};
}

// The first router of a traceroute toward the other port.
std::string first_router(const PortInfo& from, const PortInfo& to) {
  const auto socket =
      open_traceroute_socket({.interface = from.interface, .src = from.ip, .dst = to.ip});
  socket->send(1);
  std::this_thread::sleep_for(PathTracer::kAnswerTimeout);
  return socket->receive().value_or(TracerouteSocket::Answer()).router;
}

Trial try_class(const PortInfo& from, const PortInfo& to, ServiceClass service) {
  if (from.network == Network::infiniband)
    return {"traffic class", Outcome::untried, "InfiniBand has service levels instead"};
  if (service.tclass == 0) service.tclass = kUsualLosslessClass;
  const std::optional<uint8_t> arrived = class_on_arrival(from, to, service);
  if (arrived && *arrived >> 2 == service.tclass >> 2)
    return {"traffic class", Outcome::passed,
            fmt::format("{} arrives as it was sent", service.tclass)};
  return {"traffic class", Outcome::failed,
          fmt::format("{} {}; check the NIC's own traffic_class, and the switches' trust of DSCP",
                      service.tclass,
                      arrived ? fmt::format("arrives as {}", *arrived) : "does not arrive")};
}

}  // namespace

std::vector<Trial> test_ports(const PortChoice& choice) {
  std::vector<PortInfo> ports = find_ports(choice);
  if (ports.empty()) throw Error("{}", explain_no_ports(choice));
  const auto unusable =
      std::ranges::stable_partition(ports, [](const PortInfo& it) { return it.problem.empty(); });
  if (ports.size() - unusable.size() < 2) {
    throw Error("the self-test needs two ports that can probe; {}",
                unusable.empty() ? "run it on a host that has two"
                                 : unusable.front().name + ": " + unusable.front().problem);
  }
  const PortInfo& from = ports[0];
  const PortInfo& to = ports[1];
  const ServiceClass service = class_in(choice.nccl).value_or(ClassHint()).service;
  const Exchange seen = probe_between(from, to, service);
  std::vector trials{try_probes(seen, from, to)};
  if (seen.sum.sent == seen.sum.lost) return trials;

  // A prober whose source port is wrong gives up its paths, and then tells nothing of the routers.
  const bool may_be_routed =
      (from.steering == Steering::flow_label || from.steering == Steering::source_qp) &&
      (seen.paths.empty() || !seen.paths.front().empty());
  const std::string router = may_be_routed ? first_router(from, to) : "";
  trials.insert(
      trials.end(),
      {try_timestamps(seen, std::span(ports).first(2)), try_trains(seen), try_traceroutes(seen),
       router.empty() ? Trial{"source port", Outcome::untried, "it takes a router that answers"}
                      : try_source_port(from, router),
       try_class(from, to, service)});
  return trials;
}

}  // namespace graylink::verbs
