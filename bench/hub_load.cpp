// Plays the agents of a simulated fabric against a real hub on loopback, for bench/hub_scale.py.
//
//   hub_load SHAPE        prints the topology, as a record
//   hub_load SHAPE PORT   reports as every host does, and prints a line of JSON each second
//
// Each agent has a connection of its own and speaks the real protocol, at the rate that the hub
// orders. SIGUSR1 adds a delay to one link between switches.
#include <csignal>
#include <set>

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/resource.h>

#include "base/fd.hpp"
#include "base/os_error.hpp"
#include "core/records/record_json.hpp"
#include "core/util/random.hpp"
#include "service/protocol/protocol.hpp"
#include "sim/forwarding.hpp"

namespace graylink::service {
namespace {

using namespace std::chrono_literals;

constexpr float kFaultUs = 20;
constexpr uint16_t kPortSlots = 32;
constexpr double kPacketsPerProbe = 3;  // with NIC timestamps
constexpr uint64_t kReportsPerSweep = 5;

volatile std::sig_atomic_t is_faulty = 0;

void require(bool succeeded, std::string_view action) {
  if (!succeeded) throw OsError(errno, action, "check that the hub is running");
}

uint16_t sport_of(NodeId nic, uint16_t port_slot) {
  return static_cast<uint16_t>(0xC000 + (mix(nic) + uint64_t{port_slot} * 257) % 0x4000);
}

struct Flow {
  uint32_t task = 0;
  float per_second = 0;  // of each size
  std::array<float, 2> round_trip_us{};
  bool crosses_fault = false;
  float owed = 0;
};

using Leg = std::tuple<NodeId, NodeId, uint16_t>;

struct Host {
  const sim::Host* host = nullptr;
  Fd socket;
  AgentReport report;
  std::vector<Flow> flows;
  std::set<Leg> legs;
  std::vector<Leg> untold;
  bool must_introduce = true;
  std::optional<Time> sent;
  std::string answer;
};

struct Second {
  uint64_t answered = 0;
  uint64_t failed = 0;  // refused, or still unanswered when the next was due
  uint64_t tallies = 0;
  uint64_t bytes = 0;
  double slowest_s = 0;
};

class Load {
 public:
  Load(const sim::Fabric& fabric, uint16_t port) : fabric_(fabric), forwarding_(fabric) {
    for (fault_ = fabric.topology.link_count() / 2; fabric.touches_nic(fault_);) {
      fault_ = (fault_ + 1) % fabric.topology.link_count();
    }
    const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    hosts_.reserve(fabric.hosts.size());
    for (const sim::Host& it : fabric.hosts) {
      Host& host = hosts_.emplace_back(Host{&it, Fd(socket(AF_INET, SOCK_STREAM, 0))});
      host.report = {.host = it.name, .instance = random_.next(), .interval_s = 1};
      const int fd = host.socket.get();
      const int yes = 1;
      epoll_event event{EPOLLIN, {.ptr = &host}};
      require(connect(fd, reinterpret_cast<const sockaddr*>(&address), sizeof(address)) == 0 &&
                  setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &yes, sizeof(yes)) == 0 &&
                  epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &event) == 0,
              "connect");
    }
  }

  // The agents' turns are spread evenly over each second.
  [[noreturn]] void run() {
    const Time start = Clock::now();
    for (uint64_t turn = 0;; ++turn) {
      const Time due = start + std::chrono::nanoseconds(turn * 1'000'000'000 / hosts_.size());
      while (Clock::now() < due) listen(1);
      if (turn % 64 == 0) listen(0);
      if (turn > 0 && turn % hosts_.size() == 0) print_second();
      send(hosts_[turn % hosts_.size()]);
    }
  }

 private:
  void print_second() {
    size_t flows = 0;
    for (const Host& host : hosts_) flows += host.flows.size();
    const Second it = std::exchange(second_, {});
    fmt::print(R"({{"agents": {}, "flows": {}, "answered": {}, "failed": {}, "tallies": {}, )"
               R"("bytes": {}, "slowest_s": {:.3f}, "fault": ["{}", "{}"]}})"
               "\n",
               hosts_.size(), flows, it.answered, it.failed, it.tallies, it.bytes, it.slowest_s,
               fabric_.name(fabric_.from(fault_)), fabric_.name(fabric_.to(fault_)));
    std::fflush(stdout);
  }

  NicIdentity identity_of(NodeId nic) const {
    const Node& node = fabric_.topology.node(nic);
    return {node.host, node.name.substr(node.name.find('/') + 1),
            node.addresses.empty() ? "" : node.addresses.front()};
  }

  Introduction introduction_of(const Host& host) const {
    Introduction introduction{.release = "simulated"};
    for (const NodeId nic : host.host->nics) {
      const NicIdentity& identity = introduction.counted.emplace_back(identity_of(nic));
      verbs::Endpoint& endpoint = introduction.nics.emplace_back(verbs::Endpoint{
          .device = identity.device, .address = {.ip = identity.ip, .key = nic}, .mtu = 4096});
      for (uint16_t port_slot = 0; port_slot < kPortSlots; ++port_slot)
        endpoint.port_slots.push_back(sport_of(nic, port_slot));
    }
    return introduction;
  }

  sim::Route route_of(const Leg& leg) const {
    const auto [src, dst, sport] = leg;
    return forwarding_.route(src, dst, mix(mix(uint64_t{src} << 32 | dst) + sport));
  }

  Observation path_of(const Leg& leg) const {
    Observation traced{.src = fabric_.name(get<0>(leg)),
                       .dst = fabric_.name(get<1>(leg)),
                       .sport = get<2>(leg),
                       .path = Path()};
    for (const LinkId link : route_of(leg)) {
      if (!fabric_.is_nic(fabric_.to(link)))
        traced.path->push_back({fabric_.name(fabric_.to(link))});
    }
    return traced;
  }

  void measure(Flow& flow, std::vector<TaskTally>& tallies) {
    const float sent = std::floor(flow.owed += flow.per_second);
    flow.owed -= sent;
    for (size_t size = 0; size < 2 && sent > 0; ++size) {
      const auto noise = static_cast<float>(random_.fraction());
      const float fault = flow.crosses_fault && is_faulty != 0 ? kFaultUs : 0;
      tallies.push_back({flow.task,
                         size == 1,
                         {.sent = sent,
                          .timed = sent,
                          .low_us = flow.round_trip_us.at(size) + fault + noise / 10,
                          .spread_us = 0.02F + noise / 20,
                          .responder_us = 6 + noise,
                          .prober_us = 9 + noise}});
    }
  }

  PortRecord counters_of(NodeId nic) const {
    PortRecord port{.interval_s = kReportsPerSweep,
                    .node = identity_of(nic).default_name(),
                    .model = "MT4129",
                    .up = true,
                    .rate_gbps = fabric_.lines[fabric_.uplink(nic)].gbps,
                    .pcie = {{32, 16}}};
    for (size_t kind = 0; kind < 24; ++kind) {
      port.counts[static_cast<Count>(kind)] = kind < 4 ? 1'000'000 : 0;  // traffic, and no errors
    }
    return port;
  }

  void send(Host& host) {
    if (host.sent) {
      ++second_.failed;
      return;
    }
    ++host.report.sequence;
    AgentReport report = host.report;
    if (std::exchange(host.must_introduce, false)) {
      report.introduction = introduction_of(host);
      host.untold.assign(host.legs.begin(), host.legs.end());
    }
    for (const Leg& leg : std::exchange(host.untold, {}))
      report.observations.push_back(path_of(leg));
    report.tallies.reserve(2 * host.flows.size());
    for (Flow& flow : host.flows) measure(flow, report.tallies);
    if ((report.sequence + report.instance) % kReportsPerSweep == 0) {
      for (const NodeId nic : host.host->nics) report.ports.push_back(counters_of(nic));
    }
    const std::string body = encode(report);
    const std::string request =
        fmt::format("POST {} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {}\r\n\r\n{}",
                    kSyncPath, body.size(), body);
    require(write(host.socket.get(), request.data(), request.size()) == std::ssize(request),
            "send");
    host.sent = Clock::now();
    second_.tallies += report.tallies.size();
    second_.bytes += request.size();
  }

  // Each end traces its own direction.
  void add_leg(const Leg& leg, Flow& flow) {
    Host& sender = hosts_[fabric_.host_of[get<0>(leg)]];
    if (sender.legs.insert(leg).second) sender.untold.push_back(leg);
    for (const LinkId link : route_of(leg)) {
      const sim::Line& line = fabric_.lines[link];
      flow.crosses_fault = flow.crosses_fault || link == fault_;
      for (size_t size = 0; size < 2; ++size) {
        flow.round_trip_us.at(size) += line.fixed_us + static_cast<float>(sim::serialisation_us(
                                                           sim::kSizes.at(size), line.gbps));
      }
    }
  }

  void obey(Host& host, const HubOrders& orders) {
    host.must_introduce = orders.introduce;
    if (!orders.assignments) return;
    host.report.tasks_version = orders.tasks_version;
    host.flows.clear();
    std::map<uint64_t, double> flows_of;
    for (const Assignment& it : *orders.assignments) ++flows_of[it.prober];
    for (const auto& [prober, task] : *orders.assignments) {
      const double share = orders.packets_per_second / kPacketsPerProbe / flows_of[prober];
      Flow flow{task.id, static_cast<float>(share + task.extra_rate) / 2, {0.6F, 0.7F}};
      const auto src = static_cast<NodeId>(prober);
      const auto dst = static_cast<NodeId>(task.peer.key);
      add_leg({src, dst, sport_of(src, task.port_slot)}, flow);
      add_leg({dst, src, sport_of(dst, task.return_slot)}, flow);
      host.flows.push_back(flow);
    }
  }

  void receive(Host& host) {
    const ssize_t count = read(host.socket.get(), buffer_.data(), buffer_.size());
    require(count > 0, "receive");
    host.answer.append(buffer_.data(), count);
    const size_t head = host.answer.find("\r\n\r\n");
    if (head == std::string::npos) return;
    const size_t length = std::stoul(host.answer.substr(host.answer.find("Length: ") + 8, 12));
    if (host.answer.size() < head + 4 + length) return;

    const std::chrono::duration<double> took = Clock::now() - host.sent.value_or(Time());
    second_.slowest_s = std::max(second_.slowest_s, took.count());
    const bool taken = host.answer.starts_with("HTTP/1.1 200");
    ++(taken ? second_.answered : second_.failed);
    if (taken) obey(host, decode_orders(std::string_view(host.answer).substr(head + 4)));
    host.answer.clear();
    host.sent.reset();
  }

  void listen(int milliseconds) {
    std::array<epoll_event, 256> events{};
    const int count = epoll_wait(epoll_.get(), events.data(), events.size(), milliseconds);
    for (int i = 0; i < count; ++i) receive(*static_cast<Host*>(events.at(i).data.ptr));
  }

  const sim::Fabric& fabric_;
  sim::Forwarding forwarding_;
  LinkId fault_ = 0;
  Random random_{1};
  Fd epoll_{epoll_create1(0)};
  std::vector<Host> hosts_;
  std::array<char, 65'536> buffer_{};
  Second second_;
};

}  // namespace
}  // namespace graylink::service

int main(int argc, char** argv) try {
  using namespace graylink;
  if (argc < 2) throw std::runtime_error("usage: hub_load SHAPE [PORT]");
  const sim::Fabric fabric = sim::build_fabric({.shape = argv[1]}, 1);
  if (argc == 2) {
    fmt::print("{}", to_line(TopologyRecord{fabric.topology}));
    return 0;
  }
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
  std::signal(SIGUSR1, [](int) { service::is_faulty = 1; });
  service::Load(fabric, static_cast<uint16_t>(std::stoul(argv[2]))).run();
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 2;
}
