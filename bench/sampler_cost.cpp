// What the sampler adds to a post and its poll, against a provider that does nothing. One device is
// opened through the sampler and one past it, and their rounds alternate.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <vector>

#include <dlfcn.h>

#include "tests/sampler/programs/null_verbs.hpp"

namespace {

constexpr int kDefaultRounds = 2001;
constexpr int kPostsPerRound = 20'000;

struct Queues {
  Queues(void* library, int qp_count) {
    const auto open =
        reinterpret_cast<decltype(&ibv_open_device)>(dlsym(library, "ibv_open_device"));
    const auto modify = reinterpret_cast<decltype(&ibv_modify_qp)>(dlsym(library, "ibv_modify_qp"));
    ibv_context* context = open(nullptr);
    ibv_cq_init_attr_ex cq_attributes{};
    cq = ibv_create_cq_ex(context, &cq_attributes);
    for (int i = 0; i < qp_count; ++i) {
      ibv_qp_init_attr_ex attributes{.send_cq = ibv_cq_ex_to_cq(cq)};
      qps.push_back(ibv_qp_to_qp_ex(ibv_create_qp_ex(context, &attributes)));
      null_verbs::connect(&qps.back()->qp_base, modify);
    }
  }

  ibv_cq_ex* cq;
  std::vector<ibv_qp_ex*> qps;
};

template <null_verbs::Order Order>
void classic(ibv_qp_ex* qp, ibv_cq_ex* cq) {
  static ibv_sge piece{.length = 4096};
  static ibv_send_wr wr{.sg_list = &piece, .num_sge = 1, .send_flags = IBV_SEND_SIGNALED};
  static std::array<ibv_wc, 4> completions;
  ibv_send_wr* refused = nullptr;
  wr.wr.rdma.rkey = Order;
  ibv_post_send(&qp->qp_base, &wr, &refused);
  ibv_poll_cq(ibv_cq_ex_to_cq(cq), completions.size(), completions.data());
}

void extended(ibv_qp_ex* qp, ibv_cq_ex* cq) {
  ibv_wr_start(qp);
  qp->wr_flags = IBV_SEND_SIGNALED;
  ibv_wr_rdma_write(qp, null_verbs::kComplete, 0);
  ibv_wr_set_sge(qp, 0, 0, 4096);
  ibv_wr_complete(qp);
  ibv_poll_cq_attr plain{};
  if (ibv_start_poll(cq, &plain) == 0) ibv_end_poll(cq);
}

template <auto Exchange>
double nanoseconds_each(const Queues& queues) {
  const size_t mask = queues.qps.size() - 1;
  const auto began = std::chrono::steady_clock::now();
  for (size_t i = 0; i < kPostsPerRound; ++i) Exchange(queues.qps[i & mask], queues.cq);
  const std::chrono::duration<double, std::nano> took = std::chrono::steady_clock::now() - began;
  return took.count() / kPostsPerRound;
}

template <auto Exchange>
void compare(const char* name, int qp_count, int rounds) {
  const Queues bare(dlopen("libnull_verbs.so", RTLD_NOW | RTLD_NOLOAD), qp_count);
  const Queues sampled(dlopen("libgraylink-sampler.so", RTLD_NOW | RTLD_NOLOAD), qp_count);
  if (bare.cq->start_poll == sampled.cq->start_poll) {
    std::fputs("sampler_cost: the sampler has not taken up its device\n", stderr);
    std::exit(1);
  }
  std::vector<double> without;
  std::vector<double> with;
  for (int round = 0; round < rounds; ++round) {
    without.push_back(nanoseconds_each<Exchange>(bare));
    with.push_back(nanoseconds_each<Exchange>(sampled));
  }
  std::ranges::sort(without);
  std::ranges::sort(with);
  // Whatever else shares the core slows the median round, and spares the fastest.
  std::printf("%-44s", name);
  for (const int rank : {0, rounds / 2})
    std::printf(" %12.1f %6.1f %6.2f", without[rank], with[rank] - without[rank],
                with[rank] / without[rank]);
  std::puts("");
}

}  // namespace

int main(int argc, char** argv) {
  const int rounds =
      argc == 2 ? static_cast<int>(std::strtol(argv[1], nullptr, 10)) : kDefaultRounds;
  if (argc > 2 || rounds < 1) {
    std::fputs("usage: sampler_cost [ROUNDS]\n", stderr);
    return 2;
  }
  std::array directory = std::to_array("/dev/shm/sampler_cost.XXXXXX");
  if (mkdtemp(directory.data()) == nullptr) return 1;
  setenv("GRAYLINK_SAMPLES", directory.data(), 1);
  // A linker drops a library that supplies no symbol, so call the provider and the sampler once.
  null_hold_completions(false);
  ibv_open_device(nullptr);
  std::printf("%-44s fastest bare  added  ratio  median bare  added  ratio\n", "ns");
  compare<classic<null_verbs::kComplete>>("ibv_post_send and ibv_poll_cq, 1 QP", 1, rounds);
  compare<classic<null_verbs::kComplete>>("the same over 64 QPs", 64, rounds);
  compare<classic<null_verbs::kAlsoReceive>>("the same, 1 QP, with a receive in each poll", 1,
                                             rounds);
  compare<extended>("ibv_wr_* and ibv_start_poll, 1 QP", 1, rounds);
  std::error_code ignored;
  std::filesystem::remove_all(directory.data(), ignored);
}
