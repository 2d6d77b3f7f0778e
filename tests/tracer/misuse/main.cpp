// rdma_misuse DEVICE SCENARIO: makes one mistake on Soft-RoCE. It prints what it did as a line of
// JSON, and holds its objects until standard input ends.
#include <array>
#include <csignal>
#include <functional>
#include <iostream>
#include <map>
#include <string>
#include <thread>
#include <utility>

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "tests/tracer/misuse/connection.hpp"

namespace graylink::misuse {
namespace {

// `result` is the errno, or the status of the completion, that the application saw.
void tell(uint32_t qpn, int result, uint32_t handle = 0, pid_t pid = getpid()) {
  std::printf("{\"pid\": %d, \"qpn\": %u, \"handle\": %u, \"result\": %d}\n", pid, qpn, handle,
              result);
  std::fflush(stdout);
}

void wait_for_a_line() {
  for (int c = 0; c != '\n' && c != EOF;) c = std::getchar();
}

pid_t in_a_child(const std::function<int()>& action, int& result) {
  const pid_t child = fork();
  if (child == 0) _exit(action());
  waitpid(child, &result, 0);
  result = WEXITSTATUS(result);
  return child;
}

void limit_locked_memory() {
  const rlimit limit{64 << 10, 64 << 10};
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, 2> none{};
  must(setrlimit(RLIMIT_MEMLOCK, &limit) == 0 && syscall(SYS_capset, &header, none.data()) == 0,
       "give up locking memory");
}

// Has the kernel write its answer to a page that nothing fills until a line is read.
void hang(Connection& it) {
  const int faults = static_cast<int>(syscall(SYS_userfaultfd, O_CLOEXEC));
  void* page = mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  uffdio_api api{.api = UFFD_API};
  uffdio_register range{{reinterpret_cast<uintptr_t>(page), 4096}, UFFDIO_REGISTER_MODE_MISSING};
  must(ioctl(faults, UFFDIO_API, &api) == 0 && ioctl(faults, UFFDIO_REGISTER, &range) == 0,
       "hold a page back");
  const std::jthread caller([&] {
    const ib_uverbs_query_port query{.response = range.range.start, .port_num = 1};
    std::array<char, sizeof(ib_uverbs_cmd_hdr) + sizeof query> call{};
    const ib_uverbs_cmd_hdr header{IB_USER_VERBS_CMD_QUERY_PORT, call.size() / 4,
                                   sizeof(ib_uverbs_query_port_resp) / 4};
    std::memcpy(call.data(), &header, sizeof header);
    std::memcpy(&call[sizeof header], &query, sizeof query);
    must(write(it.context->cmd_fd, call.data(), call.size()) > 0, "query the port");
  });
  tell(0, 0);
  wait_for_a_line();
  close(faults);
}

// Calls that the driver itself refuses. The last is made by another thread.
void exceed_limits(Connection& it) {
  ibv_qp_init_attr wanted{
      .send_cq = it.cq, .recv_cq = it.cq, .cap = {1 << 30, 1, 1, 1}, .qp_type = IBV_QPT_RC};
  must(ibv_create_qp(it.pd, &wanted) == nullptr, "create too long a QP");
  std::thread([&] {
    tell(0, ibv_create_cq(it.context, 1 << 30, nullptr, nullptr, 0) == nullptr ? errno : 0);
  }).join();
}

// No mistake: it asks for the one QP event that Soft-RoCE raises, and then fails the QP itself.
void drain(Connection& it) {
  ibv_qp_attr attributes{.qp_state = IBV_QPS_SQD, .en_sqd_async_notify = 1};
  must(ibv_modify_qp(it.sender, &attributes, IBV_QP_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY) == 0,
       "drain");
  it.post(IBV_WR_RDMA_WRITE);  // an idle QP does not notice that it has drained
  ibv_async_event event{};
  must(ibv_get_async_event(it.context, &event) == 0, "wait for the event");
  ibv_ack_async_event(&event);
  attributes.qp_state = IBV_QPS_ERR;
  must(ibv_modify_qp(it.sender, &attributes, IBV_QP_STATE) == 0, "fail the QP");
  tell(it.sender->qp_num, event.event_type);
}

void send_and_tell(Connection& it, ibv_wr_opcode opcode) {
  it.post(opcode);
  tell(it.sender->qp_num, it.completion());
}

void lose_the_peer(Connection& it) {
  ibv_destroy_qp(std::exchange(it.receiver, nullptr));
  send_and_tell(it, IBV_WR_RDMA_WRITE);
}

void tell_of_creation(const void* made) {
  tell(0, made == nullptr ? errno : 0);
}

ibv_qp* create_qp(const Connection& it, ibv_qp_cap capacities) {
  ibv_qp_init_attr wanted{
      .send_cq = it.cq, .recv_cq = it.cq, .cap = capacities, .qp_type = IBV_QPT_RC};
  return ibv_create_qp(it.pd, &wanted);
}

void register_with(const Connection& it, unsigned access) {
  tell_of_creation(ibv_reg_mr(it.pd, it.source->addr, 4096, access));
}

void initialise_with(Connection& it, int mask, uint8_t port = 1) {
  it.spare = it.new_qp();
  ibv_qp_attr attributes{.qp_state = IBV_QPS_INIT, .port_num = port};
  tell(it.spare->qp_num,
       ibv_modify_qp(it.spare, &attributes, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | mask));
}

void connect_with(Connection& it, uint8_t is_global, uint8_t reads) {
  Connection::to_init(it.spare = it.new_qp());
  const int error = it.to_rtr(it.spare, it.receiver->qp_num, is_global);
  tell(it.spare->qp_num, error != 0 ? error : Connection::to_rts(it.spare, reads));
}

// No mistake: it halves a size until that fits.
void find_a_limit(Connection& it) {
  for (uint32_t bytes = 1 << 20; it.spare == nullptr; bytes /= 2)
    it.spare = create_qp(it, {1, 1, 1, 1, bytes});
  tell(0, 0);
}

// One end of a connection between two processes, which exchange a line. At the next line it writes
// past the end of its peer's region.
void meet_a_peer(Connection& it) {
  const auto& own = it.gid.global;
  std::printf("%u %llx %llx %x %lx\n", it.sender->qp_num, own.subnet_prefix, own.interface_id,
              it.target_key, it.target_address);
  std::fflush(stdout);
  uint32_t qpn = 0;
  std::cin >> qpn >> std::hex >> it.gid.global.subnet_prefix >> it.gid.global.interface_id >>
      it.target_key >> it.target_address;
  wait_for_a_line();
  must(Connection::to_init(it.sender) == 0 && it.to_rtr(it.sender, qpn) == 0 &&
           Connection::to_rts(it.sender) == 0,
       "connect");
  tell(it.sender->qp_num, 0);
  if (std::getchar() == EOF) return;
  it.target_address += 4092;
  send_and_tell(it, IBV_WR_RDMA_WRITE);
}

const std::map<std::string, void (*)(Connection&)> kScenarios{
    {"find_a_limit", find_a_limit},
    {"meet_a_peer", meet_a_peer},
    {"missing_attribute", [](Connection& it) { initialise_with(it, 0); }},
    {"surplus_attribute",
     [](Connection& it) { initialise_with(it, IBV_QP_ACCESS_FLAGS | IBV_QP_SQ_PSN); }},
    {"no_such_port", [](Connection& it) { initialise_with(it, IBV_QP_ACCESS_FLAGS, 2); }},
    {"no_gid", [](Connection& it) { connect_with(it, 0, 1); }},
    {"too_many_reads", [](Connection& it) { connect_with(it, 1, 200); }},
    {"too_many_sges", [](Connection& it) { tell_of_creation(create_qp(it, {1, 1, 200, 1})); }},
    {"too_many_requests",
     [](Connection& it) { tell_of_creation(create_qp(it, {1, 1 << 30, 1, 1})); }},
    {"too_much_inline",
     [](Connection& it) { tell_of_creation(create_qp(it, {1, 1, 1, 1, 4096})); }},
    {"cq_too_long",
     [](Connection& it) {
       tell_of_creation(ibv_create_cq(it.context, 1 << 30, nullptr, nullptr, 0));
     }},
    {"no_such_vector",
     [](Connection& it) { tell_of_creation(ibv_create_cq(it.context, 1, nullptr, nullptr, 999)); }},
    {"srq_too_wide",
     [](Connection& it) {
       ibv_srq_init_attr wanted{.attr = {.max_wr = 1, .max_sge = 200}};
       tell_of_creation(ibv_create_srq(it.pd, &wanted));
     }},
    {"remote_write_alone", [](Connection& it) { register_with(it, IBV_ACCESS_REMOTE_WRITE); }},
    {"on_demand", [](Connection& it) { register_with(it, IBV_ACCESS_ON_DEMAND); }},
    {"unmapped", [](Connection& it) { tell_of_creation(ibv_reg_mr(it.pd, nullptr, 4096, 0)); }},
    {"past_the_end",
     [](Connection& it) {
       it.target_address += 4092;
       send_and_tell(it, IBV_WR_RDMA_WRITE);
       ibv_dereg_mr(std::exchange(it.target, nullptr));
     }},
    {"wrong_rkey",
     [](Connection& it) {
       it.target_key = 0xbad00;
       send_and_tell(it, IBV_WR_RDMA_WRITE);
     }},
    {"wrong_lkey",
     [](Connection& it) {
       it.source_key = it.target->lkey;
       send_and_tell(it, IBV_WR_RDMA_WRITE);
     }},
    {"unreadable_region", [](Connection& it) { send_and_tell(it, IBV_WR_RDMA_READ); }},
    {"qp_allows_no_atomics",
     [](Connection& it) { send_and_tell(it, IBV_WR_ATOMIC_FETCH_AND_ADD); }},
    {"short_receive",
     [](Connection& it) {
       it.post_receive(4);
       send_and_tell(it, IBV_WR_SEND);
     }},
    {"killed",
     [](Connection& it) {
       tell(it.sender->qp_num, 0);
       raise(SIGKILL);
     }},
    {"idle", [](Connection& it) { tell(it.sender->qp_num, 0); }},
    {"drain", drain},
    {"hang", hang},
    {"exceed_limits", exceed_limits},
    {"peer_gone", lose_the_peer},
    {"peer_gone_later",
     [](Connection& it) {
       tell(it.sender->qp_num, 0);
       wait_for_a_line();
       lose_the_peer(it);
     }},
    {"receiver_not_ready", [](Connection& it) { send_and_tell(it, IBV_WR_SEND); }},
    {"stale_rkey",
     [](Connection& it) {
       ibv_dereg_mr(std::exchange(it.target, nullptr));
       send_and_tell(it, IBV_WR_RDMA_WRITE);
     }},
    {"illegal_transition",
     [](Connection& it) {
       it.spare = it.new_qp();
       tell(it.spare->qp_num, Connection::to_rts(it.spare));
     }},
    {"stale_gid",
     [](Connection& it) {
       it.spare = it.new_qp();
       Connection::to_init(it.spare);
       tell(it.sender->qp_num, 0);
       wait_for_a_line();  // while its address is removed
       tell(it.spare->qp_num, it.to_rtr(it.spare, it.receiver->qp_num));
     }},
    {"busy_pd", [](Connection& it) { tell(0, ibv_dealloc_pd(it.pd), it.pd->handle); }},
    {"busy_cq", [](Connection& it) { tell(0, ibv_destroy_cq(it.cq), it.cq->handle); }},
    {"memlock",
     [](Connection& it) {
       std::vector<char> memory(1 << 20);
       tell(0, ibv_reg_mr(it.pd, memory.data(), memory.size(), Connection::kAccess) == nullptr
                   ? errno
                   : 0);
     }},
    {"use_after_destroy",
     [](Connection& it) {
       ibv_qp* qp = it.new_qp();
       int result = 0;
       in_a_child([&] { return ibv_destroy_qp(qp); }, result);
       tell(qp->qp_num, Connection::to_init(qp), qp->handle);
     }},
    {"leak_at_exit",
     [](Connection& it) {
       tell(it.sender->qp_num, 0);
       _exit(0);
     }},
    {"fork",
     [](Connection& it) {
       int result = 0;
       const pid_t child = in_a_child([&] { return it.post(IBV_WR_RDMA_WRITE); }, result);
       tell(it.sender->qp_num, result, 0, child);
     }},
    {"cq_overrun",
     [](Connection& it) {
       for (int i = 0; i < 64; ++i) it.post(IBV_WR_RDMA_WRITE);
       ibv_async_event event{};
       must(ibv_get_async_event(it.context, &event) == 0, "wait for the event");
       ibv_ack_async_event(&event);
       tell(0, event.event_type, it.cq->handle);
     }},
    // No mistakes: NCCL makes its QPs on a thread, and DEVX makes them in a domain of its own.
    {"thread_and_bare_domain",
     [](Connection& it) {
       static std::array<char, 64> memory;
       must(ibv_reg_mr(ibv_alloc_pd(it.context), memory.data(), memory.size(), 0), "register");
       const std::jthread proxy([&] {
         const Connection other(ibv_get_device_name(it.context->device));
         // A bare domain must be in two of the kernel's lists, which are read 5 s apart.
         std::this_thread::sleep_for(std::chrono::seconds(18));
       });
     }},
    {"storm", [](Connection& it) {
       ibv_port_attr port{};
       for (int i = 0; i < 5000; ++i) ibv_query_port(it.context, 9, &port);
       it.spare = it.new_qp();
       tell(it.spare->qp_num, Connection::to_rts(it.spare));
     }}};

}  // namespace
}  // namespace graylink::misuse

int main(int argc, char** argv) {
  using namespace graylink::misuse;
  const auto scenario = kScenarios.find(argc == 3 ? argv[2] : "");
  if (scenario == kScenarios.end()) {
    std::fputs("usage: rdma_misuse DEVICE SCENARIO\n", stderr);
    return 2;
  }
  alarm(300);
  if (scenario->first == "memlock") limit_locked_memory();
  Connection connection(argv[1], scenario->first == "cq_overrun" ? 1 : 128,
                        scenario->first != "meet_a_peer");
  scenario->second(connection);
  while (std::getchar() != EOF) continue;
}
