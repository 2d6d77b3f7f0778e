// NICs that are not what their drivers' source says.
#include "verbs/trials.hpp"

#include <atomic>
#include <thread>

#include <gmock/gmock.h>

#include "tests/support/fake_verbs.hpp"
#include "verbs/traceroute_thread.hpp"

namespace graylink::verbs {
namespace {

using namespace std::chrono_literals;
using fake::connectx;

std::optional<std::chrono::nanoseconds> at_once(const fake::Packet& /*packet*/) {
  return 500ns;
}

// A router's refusal finds the socket whose port the datagram came from.
class RouterSocket final : public TracerouteSocket {
 public:
  RouterSocket(FlowHeaders flow, bool refuses) : flow_(std::move(flow)), refuses_(refuses) {}
  int fd() const override { return -1; }
  void send(uint8_t /*ttl*/) override { has_sent_ = true; }
  std::optional<Answer> receive() override { return std::nullopt; }
  bool was_refused() override {
    return refuses_ &&
           (has_sent_ || fake::Hardware::last_sport_to("::ffff:" + flow_.dst) == flow_.sport);
  }

 private:
  FlowHeaders flow_;
  bool refuses_;
  bool has_sent_ = false;
};

TEST(Trials, AClockMustKeepTheTimeThatItStates) {
  std::vector devices{connectx("a", "192.0.2.1"), connectx("b", "192.0.2.2"),
                      connectx("c", "192.0.2.3")};
  devices[1].clock_speed = 0.156;
  devices[2].clock_khz = 0;
  const fake::Hardware hardware(devices, at_once);
  EXPECT_EQ(clock_keeps_time(find_ports({}).at(0)), true);
  EXPECT_EQ(clock_keeps_time(find_ports({}).at(1)), false);
  EXPECT_EQ(clock_keeps_time(find_ports({}).at(2)), std::nullopt);
}

TEST(Trials, ARoutersRefusalShowsTheSourcePort) {
  std::vector devices{connectx("a", "192.0.2.1"), connectx("b", "192.0.2.2")};
  devices[1].ignores_flow_label = true;
  const fake::Hardware hardware(devices, at_once);
  const auto is_known = [](size_t port, bool refuses) {
    return source_port_is_known(
        find_ports({}).at(port), "192.0.2.254",
        [&](const FlowHeaders& flow) { return std::make_unique<RouterSocket>(flow, refuses); });
  };
  EXPECT_EQ(is_known(0, true), true);
  EXPECT_EQ(is_known(1, true), false);
  EXPECT_EQ(is_known(1, false), std::nullopt);
}

// It stands between the two NICs, and answers traces too.
class TracedSocket final : public TracerouteSocket {
 public:
  TracedSocket(const FlowHeaders& flow, std::atomic<int>& trials) : router_(flow, true) {
    trials += flow.dst == "192.0.2.254" ? 1 : 0;
  }
  int fd() const override { return -1; }
  void send(uint8_t ttl) override {
    router_.send(ttl);
    answer_ = {"192.0.2.254", ttl};
  }
  std::optional<Answer> receive() override { return std::exchange(answer_, std::nullopt); }
  bool was_refused() override { return router_.was_refused(); }

 private:
  RouterSocket router_;
  std::optional<Answer> answer_;
};

TEST(Trials, APortWhoseSourcePortIsWrongReportsNoPath) {
  for (const bool is_wrong : {false, true}) {
    fake::Device device = connectx("a", "192.0.2.1");
    device.ignores_flow_label = is_wrong;
    const fake::Hardware hardware({device}, at_once);
    const DatagramPort port(find_ports({}).at(0));
    std::atomic<int> trials = 0;
    TracerouteThread tracing(port, PathTracer([&](const FlowHeaders& flow) {
                               return std::make_unique<TracedSocket>(flow, trials);
                             }));
    tracing.watch({.ip = "192.0.2.9"}, 0, {}, 1);
    for (const Time end = Clock::now() + 60s; trials == 0 && Clock::now() < end;)
      std::this_thread::sleep_for(10ms);
    ASSERT_GT(trials, 0);
    EXPECT_EQ(tracing.known().size(), is_wrong ? 0 : 1);  // which waits for the trial's end
    std::vector<Observation> paths;
    tracing.take(paths);
    EXPECT_EQ(paths.size(), is_wrong ? 0 : 1);
  }
}

}  // namespace
}  // namespace graylink::verbs
