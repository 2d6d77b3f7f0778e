// Does to the sampler and the plugin what NCCL does.
//
//   nccl_host verbs LIBRARY   opens a libibverbs privately, and looks its verbs up by version
//   nccl_host 4|5|6|7         loads $NCCL_PROFILER_PLUGIN, and plays the events of its proxy thread
//
// Events are written byte by byte at NCCL's offsets, so that the plugin's declarations are tested.
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <thread>

#include <dlfcn.h>
#include <unistd.h>

#include "tests/sampler/programs/null_verbs.hpp"

namespace {

using namespace std::chrono_literals;
using std::this_thread::sleep_for;

template <class T>
T found(void* symbol) {
  if (symbol != nullptr) return reinterpret_cast<T>(symbol);
  std::fprintf(stderr, "nccl_host: %s\n", dlerror());
  std::exit(70);
}

int use_verbs(const char* path) {
  void* library = found<void*>(dlopen(path, RTLD_NOW));
  const auto verb = [&](const char* name) { return dlvsym(library, name, "IBVERBS_1.1"); };
  ibv_context* context = found<decltype(&ibv_open_device)>(verb("ibv_open_device"))(nullptr);
  ibv_cq* cq =
      found<decltype(&ibv_create_cq)>(verb("ibv_create_cq"))(context, 8, nullptr, nullptr, 0);
  ibv_qp_init_attr attributes{.send_cq = cq};
  ibv_qp* qp = found<decltype(&ibv_create_qp)>(verb("ibv_create_qp"))(nullptr, &attributes);
  null_verbs::connect(qp, found<decltype(&ibv_modify_qp)>(verb("ibv_modify_qp")));
  ibv_sge piece{.length = 4096};
  ibv_send_wr wr{.sg_list = &piece, .num_sge = 1, .send_flags = IBV_SEND_SIGNALED};
  ibv_send_wr* refused = nullptr;
  ibv_wc wc{};
  if (ibv_post_send(qp, &wr, &refused) != 0 || ibv_poll_cq(cq, 1, &wc) != 1) return 71;

  // Other lookups are as they were: a miss sets dlerror(), and RTLD_NEXT starts after the caller.
  if (verb("ibv_get_cq_event") != nullptr || dlerror() == nullptr) return 72;
  return dlvsym(RTLD_NEXT, "ibv_open_device", "IBVERBS_1.1") != nullptr ? 0 : 73;
}

struct Table {
  const char* name;
  void* init;
  int (*start_event)(void*, void**, void*);
  int (*stop_event)(void*);
  int (*record_state)(void*, int, void*);
  int (*finalize)(void*);
};

class Proxy {
 public:
  static constexpr int kRank = 3;
  static constexpr uint64_t kCommunicator = 0xABCDEF;

  explicit Proxy(int version) : version_(version) {
    void* plugin = found<void*>(dlopen(std::getenv("NCCL_PROFILER_PLUGIN"), RTLD_NOW | RTLD_LOCAL));
    table_ = found<Table*>(dlsym(plugin, ("ncclProfiler_v" + std::to_string(version)).c_str()));
    using V4 = int (*)(void**, int*, const char*, uint64_t, int, int, int, void*);
    using V5 = int (*)(void**, uint64_t, int*, const char*, int, int, int, void*);
    if (version == 4) {
      found<V4>(table_->init)(&context_, &mask_, "world", kCommunicator, 2, 8, kRank, nullptr);
    } else {
      found<V5>(table_->init)(&context_, kCommunicator, &mask_, "world", 2, 8, kRank, nullptr);
    }
  }
  Proxy(const Proxy&) = delete;
  Proxy& operator=(const Proxy&) = delete;
  ~Proxy() { table_->finalize(context_); }

  // NCCL stops a collective as soon as it has been queued.
  void* collective(const char* function, uint64_t sequence) {
    void* handle = start(2, nullptr, std::array{sequence, reinterpret_cast<uint64_t>(function)});
    stop(handle);
    return handle;
  }

  void* op(void* collective, int pid, int channel, int peer, bool is_send) {
    return start(8, collective, std::array{pid, channel, peer, 2, 1024, is_send ? 1 : 0});
  }

  void* step(void* op, int number) { return start(16, op, number); }

  void state(void* step, int state, size_t bytes = 0) {
    if (step != nullptr) table_->record_state(step, state, &bytes);
  }

  void stop(void* handle) {
    if (handle != nullptr) table_->stop_event(handle);
  }

 private:
  template <class Details>
  void* start(uint64_t type, void* parent, const Details& details) {
    if ((mask_ & type) == 0) return nullptr;
    alignas(8) std::array<char, 256> event{};
    event.fill('\x5A');
    std::memcpy(event.data(), &type, version_ == 4 ? 1 : 8);
    std::memcpy(&event[8], static_cast<void*>(&parent), 8);
    std::memcpy(&event[16], &kRank, 4);
    std::memcpy(&event[24], &details, sizeof(details));
    void* handle = nullptr;
    table_->start_event(context_, &handle, event.data());
    return handle;
  }

  int version_;
  Table* table_ = nullptr;
  void* context_ = nullptr;
  int mask_ = 0;
};

enum State { kGpuWait = 8, kSendWait = 9, kReceiveWait = 10, kFlushWait = 11, kPeerWait = 20 };

// Two steps that overlap, of which each wait takes the time given.
void send(Proxy& proxy, void* op, std::chrono::milliseconds gpu, std::chrono::milliseconds peer,
          std::chrono::milliseconds network) {
  const std::array steps{proxy.step(op, 0), proxy.step(op, 1)};
  for (void* step : steps) proxy.state(step, kGpuWait, 999);
  sleep_for(gpu);
  for (int again = 0; again < 2; ++again) {
    proxy.state(steps[0], kPeerWait, 999);
    sleep_for(peer / 2);
  }
  proxy.state(steps[0], kSendWait, 1024);
  proxy.state(steps[1], kPeerWait, 1024);
  proxy.state(steps[1], kSendWait, 512);
  sleep_for(network);
  for (void* step : steps) proxy.stop(step);
  proxy.stop(op);
}

void play(int version) {
  Proxy proxy(version);
  void* reduce = proxy.collective("AllReduce", 41);
  send(proxy, proxy.op(reduce, getpid(), 0, 4, true), 500ms, 0ms, 0ms);
  send(proxy, proxy.op(reduce, getpid(), 1, 4, true), 0ms, 500ms, 0ms);
  send(proxy, proxy.op(proxy.collective("AllGather", 42), getpid(), 0, 5, true), 0ms, 0ms, 500ms);

  void* receive = proxy.op(reduce, getpid(), 0, 2, false);
  void* step = proxy.step(receive, 0);
  proxy.state(step, kReceiveWait);
  proxy.state(step, kFlushWait, 1024);
  proxy.stop(step);
  proxy.stop(receive);

  // Under PXN the parent lies in another process.
  void* foreign = reinterpret_cast<void*>(0x1003);  // NOLINT(performance-no-int-to-ptr)
  send(proxy, proxy.op(foreign, getpid() + 1, 0, 6, true), 0ms, 0ms, 0ms);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc == 3) return use_verbs(argv[2]);
  play(argc == 2 ? argv[1][0] - '0' : 5);
}
