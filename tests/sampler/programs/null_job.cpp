// Uses the null provider in the way that its argument names, and fails if a verb misbehaves.
#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <source_location>
#include <string>
#include <thread>
#include <vector>

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/sampler/programs/null_verbs.hpp"

namespace {

using namespace null_verbs;
using namespace std::chrono_literals;

void check(bool holds, std::source_location where = std::source_location::current()) {
  if (holds) return;
  std::fprintf(stderr, "null_job: the check at line %u failed\n", where.line());
  std::_Exit(70);
}

ibv_cq* new_cq() {
  static ibv_context* const context = ibv_open_device(nullptr);
  return ibv_create_cq(context, 4096, nullptr, nullptr, 0);
}

ibv_qp* new_qp(ibv_cq* cq, int signals_all = 0) {
  ibv_qp_init_attr attributes{.send_cq = cq, .sq_sig_all = signals_all};
  ibv_qp* qp = ibv_create_qp(nullptr, &attributes);
  errno = EXDEV;
  connect(qp, ibv_modify_qp);
  check(errno == EXDEV);
  check(std::ranges::all_of(own_fields_of(qp), [](uint8_t it) { return it == kOwnField; }));
  return qp;
}

struct Request {
  explicit Request(uint32_t bytes, unsigned flags = IBV_SEND_SIGNALED, Order order = kComplete)
      : piece{.length = bytes},
        wr{.wr_id = 7, .sg_list = &piece, .num_sge = 1, .send_flags = flags} {
    wr.wr.rdma.rkey = order;
  }

  int post(ibv_qp* qp) { return ibv_post_send(qp, &wr, &refused); }

  ibv_sge piece;
  ibv_send_wr wr;
  ibv_send_wr* refused = nullptr;
};

int poll(ibv_cq* cq) {
  std::array<ibv_wc, 8> completions{};
  return ibv_poll_cq(cq, completions.size(), completions.data());
}

void exchange(ibv_qp* qp, uint32_t bytes, int times) {
  for (int i = 0; i < times; ++i) check(Request(bytes).post(qp) == 0 && poll(qp->send_cq) == 1);
}

void spin(ibv_cq* cq, std::chrono::milliseconds time) {
  null_hold_completions(true);
  for (const auto end = std::chrono::steady_clock::now() + time;
       std::chrono::steady_clock::now() < end;)
    poll(cq);
  poll(cq);
  null_hold_completions(false);
}

// Five QPs on one CQ, each with a habit of its own.
void habits() {
  ibv_cq* cq = new_cq();
  ibv_qp* chains = new_qp(cq);
  for (int i = 0; i < 10; ++i) {
    Request first(100, 0);
    Request last(24);
    first.wr.next = &last.wr;
    check(Request(1000, 0).post(chains) == 0 && first.post(chains) == 0 && poll(cq) == 1);
    check(first.wr.send_flags == 0 && last.wr.wr_id == 7);
  }

  ibv_qp* signals_all = new_qp(cq, 1);
  check(Request(8, 0).post(signals_all) == 0 && poll(cq) == 1);

  ibv_qp* refuses = new_qp(cq);
  Request taken(10);
  Request refused(5000, IBV_SEND_SIGNALED, kRefuse);
  taken.wr.next = &refused.wr;
  check(taken.post(refuses) == ENOMEM && errno == ENOMEM && taken.refused == &refused.wr);
  check(poll(cq) == 1);
  exchange(refuses, 10, 2);

  ibv_qp* fails = new_qp(cq);
  check(Request(1, IBV_SEND_SIGNALED, kRunOutOfRetries).post(fails) == 0 && poll(cq) == 1);

  check(ibv_destroy_qp(new_qp(cq)) == 0);
}

// Completions that take 20 ms: one polled for, one slept through, and one that needs a receive.
void waits() {
  ibv_cq* cq = new_cq();
  Request(1).post(new_qp(cq));
  spin(cq, 20ms);
  check(poll(cq) == 1);

  Request(2).post(new_qp(cq));
  std::this_thread::sleep_for(20ms);
  check(poll(cq) == 1);

  Request send(3);
  send.wr.opcode = IBV_WR_SEND;
  send.post(new_qp(cq));
  spin(cq, 20ms);
  check(poll(cq) == 1);
}

// A program may ask for the interface before it connects the QP, or after.
template <bool AsksFirst>
void extended() {
  ibv_context* context = ibv_open_device(nullptr);
  ibv_cq_init_attr_ex cq_attributes{};
  ibv_cq_ex* cq = ibv_create_cq_ex(context, &cq_attributes);
  check(cq_attributes.wc_flags == 0);
  ibv_qp_init_attr_ex attributes{.send_cq = ibv_cq_ex_to_cq(cq)};
  ibv_qp* plain = ibv_create_qp_ex(context, &attributes);
  if (!AsksFirst) connect(plain, ibv_modify_qp);
  ibv_qp_ex* qp = ibv_qp_to_qp_ex(plain);
  if (AsksFirst) connect(plain, ibv_modify_qp);
  const std::array<ibv_sge, 2> pieces{{{.length = 20}, {.length = 300}}};
  for (uint64_t i = 0; i < 10; ++i) {
    ibv_wr_start(qp);
    ibv_wr_rdma_write(qp, kComplete, 0);
    ibv_wr_set_sge(qp, 0, 0, 999'999);
    ibv_wr_abort(qp);

    ibv_wr_start(qp);
    qp->wr_flags = 0;
    ibv_wr_rdma_write(qp, kComplete, 0);
    ibv_wr_set_inline_data(qp, nullptr, 1);
    qp->wr_flags = IBV_SEND_SIGNALED;
    ibv_wr_rdma_write(qp, kComplete, 0);
    ibv_wr_set_sge_list(qp, pieces.size(), pieces.data());
    qp->wr_id = i;
    ibv_wr_rdma_write(qp, kComplete, 0);
    ibv_wr_set_sge(qp, 0, 0, 4000);
    check(ibv_wr_complete(qp) == 0);

    ibv_poll_cq_attr none{};
    check(ibv_start_poll(cq, &none) == 0 && ibv_next_poll(cq) == 0 && cq->wr_id == i);
    check(ibv_next_poll(cq) == ENOENT);
    ibv_end_poll(cq);
  }
  check(ibv_destroy_qp(&qp->qp_base) == 0 && ibv_destroy_cq(ibv_cq_ex_to_cq(cq)) == 0);
}

// Eight threads post to a QP each and to one that they share, and all poll one CQ. Meanwhile they
// make and destroy others.
void threads() {
  null_use_locks();
  ibv_cq* cq = new_cq();
  ibv_qp* shared = new_qp(cq);
  std::vector<std::jthread> posters;
  posters.reserve(8);
  for (int thread = 0; thread < 8; ++thread) {
    posters.emplace_back([=] {
      ibv_qp* own = new_qp(cq);
      for (int i = 0; i < 20'000; ++i) {
        check(Request(1).post(own) == 0);
        check(Request(2, IBV_SEND_SIGNALED, kAlsoReceive).post(shared) == 0);
        while (poll(cq) > 0) continue;
        if (i % 5000 != 0) continue;
        ibv_cq* passing = new_cq();
        check(ibv_destroy_qp(new_qp(passing)) == 0 && ibv_destroy_cq(passing) == 0);
      }
    });
  }
}

void forks() {
  ibv_qp* inherited = new_qp(new_cq());
  exchange(inherited, 1, 10);
  const pid_t child = fork();
  if (child == 0) {
    exchange(inherited, 1000, 10);
    exchange(new_qp(new_cq()), 3, 10);
    std::_Exit(0);
  }
  int status = 1;
  check(waitpid(child, &status, 0) == child && status == 0);
  exchange(inherited, 1, 10);
}

// The kernel ends the process at any system call but these two. A lock that waits makes one, and so
// does a heap that grows. Where the vDSO cannot read the clock, the second is unavoidable.
void without_system_calls() {
  ibv_qp* qp = new_qp(new_cq());
  std::array<sock_filter, 5> rules{{{BPF_LD | BPF_W | BPF_ABS, 0, 0, 0},
                                    {BPF_JMP | BPF_JEQ | BPF_K, 2, 0, SYS_exit_group},
                                    {BPF_JMP | BPF_JEQ | BPF_K, 1, 0, SYS_clock_gettime},
                                    {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_KILL_PROCESS},
                                    {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ALLOW}}};
  const sock_fprog filter{rules.size(), rules.data()};
  check(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
  for (int i = 0; i < 100'000; ++i) {
    check(Request(1, IBV_SEND_SIGNALED, kAlsoReceive).post(qp) == 0 && poll(qp->send_cq) == 2);
    check(poll(qp->send_cq) == 0);
  }
  std::_Exit(0);
}

void too_many() {
  ibv_cq* cq = new_cq();
  for (int i = 0; i < 4100; ++i) exchange(new_qp(cq), 1, 1);
}

// Puts a file of its own at the sampler's descriptor, as a daemon that closes them all may.
void reuses_descriptors() {
  ibv_cq* cq = new_cq();
  exchange(new_qp(cq), 1, 1);
  const int own = fileno(std::tmpfile());
  for (int fd = own + 1; fd < 600; ++fd) check(dup2(own, fd) == fd);
  for (int i = 0; i < 100; ++i) exchange(new_qp(cq), 1, 1);
  struct stat status{};
  check(fstat(own, &status) == 0 && status.st_size == 0);
}

// Sleeps before each answer, and then waits longer for the next request, polling.
void dawdles() {
  ibv_qp* qp = new_qp(new_cq());
  for (int i = 0; i < 60; ++i) {
    Request(1, 0, kAlsoReceive).post(qp);
    spin(qp->send_cq, 40ms);
    check(poll(qp->send_cq) == 1);
    Request(1, 0).post(qp);
    std::this_thread::sleep_for(10ms);
  }
}

// Goes on until its input ends.
void steady() {
  ibv_qp* qp = new_qp(new_cq());
  check(fcntl(STDIN_FILENO, F_SETFL, O_NONBLOCK) == 0);
  for (char byte = 0; read(STDIN_FILENO, &byte, 1) != 0; std::this_thread::sleep_for(10ms))
    exchange(qp, 64, 1);
}

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string, void (*)()> uses{{"habits", habits},
                                               {"waits", waits},
                                               {"extended", extended<true>},
                                               {"extended-late", extended<false>},
                                               {"threads", threads},
                                               {"forks", forks},
                                               {"without-system-calls", without_system_calls},
                                               {"too-many", too_many},
                                               {"reuses-descriptors", reuses_descriptors},
                                               {"dawdles", dawdles},
                                               {"steady", steady}};
  check(argc == 2 && uses.contains(argv[1]));
  uses.find(argv[1])->second();
}
