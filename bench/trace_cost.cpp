// The two halves of bench/trace_cost.py.
//   trace_cost pair     times every RDMA call with an fentry and an fexit, until its input ends
//   trace_cost DEVICE   for each number that it reads, times so many batches of each kind of call
#include <algorithm>
#include <functional>
#include <iostream>

#include <fmt/core.h>
#include <trace_cost.skel.h>

#include "base/bpf.hpp"
#include "tests/tracer/misuse/connection.hpp"

namespace graylink::misuse {
namespace {

constexpr int kBatch = 20;

// The tenth percentile of the batches: whatever else the machine does only adds time.
double nanoseconds_each(int batches, int calls, const std::function<bool()>& action) {
  std::vector<double> times;
  for (int batch = 0; batch < batches; ++batch) {
    const auto began = std::chrono::steady_clock::now();
    for (int i = 0; i < kBatch; ++i) must(action(), "make a call");
    const std::chrono::duration<double, std::nano> took = std::chrono::steady_clock::now() - began;
    times.push_back(took.count() / kBatch / calls);
  }
  std::ranges::sort(times);
  return times[times.size() / 10];
}

void time_calls(const char* device) {
  Connection it(device);
  ibv_gid gid{};
  ibv_qp_attr attributes{.qp_state = IBV_QPS_RTS, .min_rnr_timer = 1};
  std::vector<char> memory(64);
  const auto arm = [&] { return ibv_req_notify_cq(it.cq, 0) == 0; };
  const auto query = [&] { return ibv_query_gid(it.context, 1, 1, &gid) == 0; };
  const auto modify = [&] {
    return ibv_modify_qp(it.sender, &attributes, IBV_QP_STATE | IBV_QP_MIN_RNR_TIMER) == 0;
  };
  const auto pin = [&] {
    ibv_mr* region = ibv_reg_mr(it.pd, memory.data(), memory.size(), Connection::kAccess);
    return region != nullptr && ibv_dereg_mr(region) == 0;
  };
  for (int batches = 0; std::cin >> batches && batches > 0;) {
    fmt::print(
        R"({{"req_notify_cq": {}, "query_gid": {}, "modify_qp": {}, "reg_mr, dereg_mr": {}}})"
        "\n",
        nanoseconds_each(batches, 1, arm), nanoseconds_each(batches, 1, query),
        nanoseconds_each(batches, 1, modify), nanoseconds_each(batches, 2, pin));
    std::fflush(stdout);
  }
}

void time_with_a_pair() {
  bpf::Skeleton<trace_cost_bpf> pair;
  if (const int error = pair.load()) bpf::fail(error, "load the pair", "CAP_SYS_ADMIN");
  if (const int error = pair.attach()) bpf::fail(error, "attach the pair", "CAP_SYS_ADMIN");
  std::fputs("attached\n", stderr);
  while (std::getchar() != EOF) continue;
}

}  // namespace
}  // namespace graylink::misuse

int main(int argc, char** argv) try {
  if (argc != 2) throw std::runtime_error("usage: trace_cost pair|DEVICE");
  if (std::string_view(argv[1]) == "pair") {
    graylink::misuse::time_with_a_pair();
  } else {
    graylink::misuse::time_calls(argv[1]);
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
