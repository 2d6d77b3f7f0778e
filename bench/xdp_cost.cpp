// Measures what the XDP program costs a packet, beside one that only counts and passes.
// Needs root. Exits 1 if their ratio is over its target, which is higher for flows in an order that
// defeats the CPU's prefetcher.
#include <array>
#include <ctime>

#include <bpf/bpf.h>
#include <fmt/core.h>
#include <sched.h>
#include <xdp_cost.skel.h>

#include "base/bpf.hpp"
#include "core/util/error.hpp"
#include "core/util/statistics.hpp"
#include "xdp/live_flows.hpp"

namespace graylink {
namespace {

constexpr int kRounds = 41;
constexpr int kPacketsARound = 250'000;

// Ethernet, IPv4, UDP and an RC write of 1,024 bytes. The driver fills in the rest.
constexpr std::array<uint8_t, 1098> kFrame{
    2,    0,    0,    0,    0, 2,    2,    0, 0,  0,  0, 1, 8, 0,                    //
    0x45, 0,    4,    0x3c, 0, 0,    0x40, 0, 64, 17, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,  //
    0xc0, 0x01, 0x12, 0xb7, 4, 0x28, 0,    0};

struct Scenario {
  const char* name;
  uint32_t connections;
  bool at_random = false;
  uint32_t requests_per_ack = 0;

  double target() const { return at_random ? 2.5 : 2.0; }
  size_t flows() const { return size_t{connections} * (requests_per_ack == 0 ? 1 : 2); }
};

double cpu_ns() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) * 1e9 + static_cast<double>(now.tv_nsec);
}

class Driver {
 public:
  Driver(const Scenario& scenario, int measured_fd) {
    program_->rodata->connections = scenario.connections;
    program_->rodata->at_random = scenario.at_random;
    program_->rodata->requests_per_ack = scenario.requests_per_ack;
    if (const int error = program_.load()) bpf::fail(error, "load the driver", "CAP_BPF");
    const std::array fds{bpf_program__fd(program_->progs.count_and_pass), measured_fd};
    for (uint32_t i = 0; i < fds.size(); ++i) {
      if (bpf_map_update_elem(bpf_map__fd(program_->maps.targets), &i, &fds.at(i), BPF_ANY) != 0) {
        bpf::fail(errno, "chain the programs", "CAP_BPF");
      }
    }
  }

  double ns_a_packet(uint32_t target) {
    program_->bss->target = target;
    bpf_test_run_opts run{.sz = sizeof run,
                          .data_in = kFrame.data(),
                          .data_size_in = kFrame.size(),
                          .repeat = kPacketsARound};
    const double start = cpu_ns();
    if (bpf_prog_test_run_opts(bpf_program__fd(program_->progs.drive), &run) != 0) {
      bpf::fail(errno, "run the driver", "CAP_BPF");
    }
    if (run.retval != XDP_PASS) throw Error("the driver did not reach its target");
    return (cpu_ns() - start) / kPacketsARound;
  }

 private:
  bpf::Skeleton<xdp_cost_bpf> program_;
};

// A figure means nothing unless every packet took the path of a healthy flow.
void check_counts(const Scenario& scenario, const xdp::Traffic& traffic) {
  uint64_t in_sequence = 0;
  for (const xdp::FlowSummary& flow : traffic.flows) {
    in_sequence += flow.counts.requests + flow.counts.acks;
  }
  if (traffic.flows.size() != scenario.flows() ||
      in_sequence != uint64_t{kRounds} * kPacketsARound) {
    throw Error("{}: the program followed {} packets in {} flows", scenario.name, in_sequence,
                traffic.flows.size());
  }
}

bool measure(const Scenario& scenario) {
  xdp::LiveFlows flows({});
  Driver driver(scenario, flows.program_fd());
  std::vector<double> bare;
  std::vector<double> full;
  std::vector<double> ratio;
  for (int round = 0; round < kRounds; ++round) {
    bare.push_back(driver.ns_a_packet(0));
    full.push_back(driver.ns_a_packet(1));
    ratio.push_back(full.back() / bare.back());
    flows.poll();
  }
  check_counts(scenario, flows.traffic("driver"));
  const bool is_over = median(ratio) > scenario.target();
  fmt::print("{:<48}{:>14.1f}{:>10.1f}{:>12.2f}{}\n", scenario.name, median(bare), median(full),
             median(ratio), is_over ? "  over its target" : "");
  return !is_over;
}

}  // namespace
}  // namespace graylink

int main() {
  using namespace graylink;
  cpu_set_t one{};  // as a NIC's queue is served
  CPU_SET(sched_getcpu(), &one);
  sched_setaffinity(0, sizeof one, &one);
  try {
    fmt::print("{:<48}{:>14}{:>10}{:>12}\n", "ns a packet, with the driver's own", "count and pass",
               "graylink", "ratio");
    bool within_budget = true;
    for (const Scenario& scenario :
         {Scenario{"1 flow", 1},
          {"10,000 flows in turn", 10'000},
          {"10,000 flows at random", 10'000, true},
          {"2 flows, an ACK to 16 requests", 1, true, 16},
          {"10,000 flows at random, an ACK to 16 requests", 5'000, true, 16}}) {
      within_budget = measure(scenario) && within_budget;
    }
    return within_budget ? 0 : 1;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 2;
  }
}
