// Moves bytes in every way that the WAN's recorders must see, and prints how many it moved.
//
//   wan_mover UID serve                          a sink, a source, a mute and a UDP echo
//   wan_mover UID HOW ADDRESS|FILE [COUNT] [FROM]
#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <functional>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include <err.h>
#include <fcntl.h>
#include <liburing.h>
#include <linux/aio_abi.h>
#include <linux/tcp.h>
#include <netdb.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

namespace {

using Clock = std::chrono::steady_clock;

enum Port { kSink = 5001, kSource, kMute, kEcho };
constexpr size_t kBytes = 65'536;

alignas(4096) std::array<char, kBytes> buffer;
std::string target;
std::string from;
long count = 0;

template <class T>
T must(T result) {
  if (result < 0) err(1, "%s", target.c_str());
  return result;
}

const addrinfo& address(const std::string& host, int port) {
  const addrinfo hints{.ai_flags = AI_NUMERICHOST};
  addrinfo* found = nullptr;
  if (getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found) != 0) {
    errx(1, "%s is no address", host.c_str());
  }
  return *found;
}

int bound(const std::string& host, int port, int type = SOCK_STREAM) {
  const addrinfo& own = address(host, port);
  const int fd = must(socket(own.ai_family, type, 0));
  const int on = 1;
  must(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)));
  must(bind(fd, own.ai_addr, own.ai_addrlen));
  return fd;
}

int dial(Port port) {
  const addrinfo& far = address(target, port);
  const int fd = from.empty() ? must(socket(far.ai_family, SOCK_STREAM, 0)) : bound(from, 0);
  must(connect(fd, far.ai_addr, far.ai_addrlen));
  return fd;
}

// Repeats a step until it moves nothing.
ssize_t drain(const std::function<ssize_t()>& step) {
  ssize_t total = 0;
  for (ssize_t moved = 0; (moved = must(step())) > 0;) total += moved;
  return total;
}

ssize_t read_all(int fd) {
  return drain([&] { return read(fd, buffer.data(), kBytes); });
}

// Returns once the sink has had it all.
ssize_t upload(const std::function<ssize_t(int)>& send_some) {
  const int fd = dial(kSink);
  const ssize_t sent = must(send_some(fd));
  shutdown(fd, SHUT_WR);
  return sent + read_all(fd);
}

ssize_t by_ring(bool writes, int fd) {
  static io_uring ring = [] {
    io_uring made{};
    must(io_uring_queue_init(4, &made, 0));
    return made;
  }();
  io_uring_sqe* request = io_uring_get_sqe(&ring);
  io_uring_prep_rw(writes ? IORING_OP_SEND : IORING_OP_READ, request, fd, buffer.data(), kBytes,
                   writes ? 0 : UINT64_MAX);
  request->flags = IOSQE_ASYNC;  // so that a worker does it
  io_uring_cqe* done = nullptr;
  io_uring_submit(&ring);
  must(io_uring_wait_cqe(&ring, &done));
  const ssize_t moved = done->res;
  io_uring_cqe_seen(&ring, done);
  return moved;
}

// Each step is a short-lived process, of which at most `at_once` live at a time.
void in_processes(long at_once, const std::function<void()>& step) {
  for (long started = 0; started < count + at_once; ++started) {
    int status = 0;
    if (started >= at_once && wait(&status) > 0 && status != 0) errx(1, "a child failed");
    if (started < count && must(fork()) == 0) {
      step();
      _exit(0);
    }
  }
}

ssize_t serve() {
  const auto listen_on = [](Port port, int backlog, void (*talk)(int)) {
    const int listener = bound("::", port);
    must(listen(listener, backlog));
    std::thread([=] {
      while (true) std::thread(talk, must(accept(listener, nullptr, nullptr))).detach();
    }).detach();
  };
  listen_on(kSink, 128, [](int fd) {
    read_all(fd);
    close(fd);
  });
  listen_on(kSource, 0, [](int fd) {
    must(write(fd, buffer.data(), kBytes));
    close(fd);
  });
  listen_on(kMute, 128, [](int) {});
  const int echo = bound("::", kEcho, SOCK_DGRAM);
  std::puts("ready");
  std::fflush(stdout);
  return drain([&] {
    sockaddr_storage peer{};
    auto* name = reinterpret_cast<sockaddr*>(&peer);
    socklen_t size = sizeof(peer);
    const ssize_t got = must(recvfrom(echo, buffer.data(), kBytes, 0, name, &size));
    return sendto(echo, buffer.data(), got, 0, name, size);
  });
}

ssize_t send_file(int fd) {
  const int file = must(memfd_create("file", 0));
  off_t offset = 0;
  must(ftruncate(file, kBytes));
  return sendfile(fd, file, &offset, kBytes);
}

ssize_t splice_out(int fd) {
  std::array<int, 2> ends{};
  must(pipe(ends.data()));
  return splice(ends[0], nullptr, fd, nullptr, must(write(ends[1], buffer.data(), kBytes)), 0);
}

ssize_t splice_in() {
  const int fd = dial(kSource);
  std::array<int, 2> ends{};
  must(pipe(ends.data()));
  return drain([&] {
    const ssize_t moved = must(splice(fd, nullptr, ends[1], nullptr, kBytes, 0));
    return moved == 0 ? 0 : read(ends[0], buffer.data(), moved);
  });
}

ssize_t send_without_copy(int fd) {
  const int on = 1;
  must(setsockopt(fd, SOL_SOCKET, SO_ZEROCOPY, &on, sizeof(on)));
  return send(fd, buffer.data(), kBytes, MSG_ZEROCOPY);
}

ssize_t receive_mapped() {
  const int fd = dial(kSource);
  void* window = mmap(nullptr, kBytes, PROT_READ, MAP_SHARED, fd, 0);
  return drain([&]() -> ssize_t {
    if (must(recv(fd, buffer.data(), 1, MSG_PEEK)) == 0) return 0;
    tcp_zerocopy_receive request{.address = reinterpret_cast<uintptr_t>(window),
                                 .length = kBytes,
                                 .copybuf_address = reinterpret_cast<uintptr_t>(buffer.data()),
                                 .copybuf_len = kBytes};
    socklen_t size = sizeof(request);
    must(getsockopt(fd, IPPROTO_TCP, TCP_ZEROCOPY_RECEIVE, &request, &size));
    return request.length + request.copybuf_len;
  });
}

// It fails unless it has met both a short count and EAGAIN.
ssize_t send_without_waiting() {
  const int fd = dial(kMute);
  const int room = 20'000;
  must(setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &room, sizeof(room)));
  ssize_t total = 0;
  bool was_short = false;
  for (int refused = 0; refused < 100 || !was_short;) {
    const ssize_t sent = send(fd, buffer.data(), kBytes, MSG_DONTWAIT);
    refused += sent < 0 && errno == EAGAIN ? 1 : 0;
    if (sent < 0 && errno == EAGAIN && refused < 100'000) continue;
    was_short |= must(sent) < static_cast<ssize_t>(kBytes);
    total += sent;
  }
  return total;
}

ssize_t echo() {
  const addrinfo& far = address(target, kEcho);
  const int fd = must(socket(far.ai_family, SOCK_DGRAM, 0));
  const ssize_t sent = must(sendto(fd, buffer.data(), 3000, 0, far.ai_addr, far.ai_addrlen));
  must(recv(fd, buffer.data(), kBytes, MSG_PEEK));
  return sent + must(recv(fd, buffer.data(), kBytes, 0));
}

// Sends of `size` bytes from several threads, for `count` seconds.
ssize_t keep_sending(int threads, size_t size) {
  std::atomic<ssize_t> total = 0;
  const auto deadline = Clock::now() + std::chrono::seconds(count);
  std::vector<std::jthread> senders(threads);
  for (std::jthread& sender : senders) {
    sender = std::jthread([&] {
      total += upload([&](int fd) {
        const int room = 65'536;
        must(setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &room, sizeof(room)));
        return drain(
            [&] { return Clock::now() < deadline ? send(fd, buffer.data(), size, MSG_MORE) : 0; });
      });
    });
  }
  senders.clear();
  return total;
}

int opened(int flags) {
  return must(open(target.c_str(), flags, 0644));
}

ssize_t touch_mapped(bool writes) {
  const int fd = opened(writes ? O_RDWR : O_RDONLY);
  const off_t size = lseek(fd, 0, SEEK_END);
  auto* bytes = static_cast<volatile char*>(
      mmap(nullptr, size, writes ? PROT_WRITE : PROT_READ, MAP_SHARED, fd, 0));
  for (off_t at = 0; at < size; at += 4096) {
    if (const char byte = bytes[at]; writes) bytes[at] = static_cast<char>(~byte);
  }
  if (writes) sync();
  return size;
}

ssize_t read_by_aio() {
  aio_context_t context = 0;
  must(syscall(SYS_io_setup, 1, &context));
  iocb request{.aio_fildes = static_cast<uint32_t>(opened(O_RDONLY | O_DIRECT)),
               .aio_buf = reinterpret_cast<uintptr_t>(buffer.data()),
               .aio_nbytes = kBytes};
  std::array requests{&request};
  io_event done{};
  must(syscall(SYS_io_submit, context, 1, requests.data()));
  must(syscall(SYS_io_getevents, context, 1, 1, &done, nullptr));
  return done.res;
}

// sync() has the kernel's flusher send the pages, where close() would send them from here.
ssize_t write_back_later() {
  const ssize_t written = must(write(opened(O_WRONLY | O_CREAT), buffer.data(), kBytes));
  sync();
  return written;
}

// Prints the nanoseconds of a one-byte send and receive, in the fastest of `count` rounds.
ssize_t time_calls() {
  constexpr int kCalls = 1000;
  const int listener = bound(target, kSink);
  must(listen(listener, 1));
  const int near = dial(kSink);
  const int far = must(accept(listener, nullptr, nullptr));
  std::array fastest{Clock::duration::max(), Clock::duration::max()};
  for (long round = 0; round < 2 * count; ++round) {
    const bool sends = round % 2 == 0;
    const auto began = Clock::now();
    for (int i = 0; i < kCalls; ++i) {
      must(sends ? send(near, buffer.data(), 1, i + 1 < kCalls ? MSG_MORE : 0)
                 : recv(far, buffer.data(), 1, 0));
    }
    fastest.at(round % 2) = std::min(fastest.at(round % 2), (Clock::now() - began) / kCalls);
  }
  std::printf("%ld %ld ", fastest[0].count(), fastest[1].count());
  return kCalls * count;
}

ssize_t send_plainly(int fd) {
  return write(fd, buffer.data(), kBytes);
}

std::map<std::string, ssize_t (*)()> ways() {
  return {
      {"serve", serve},
      {"send", [] { return upload(send_plainly); }},
      {"sendfile", [] { return upload(send_file); }},
      {"splice-out", [] { return upload(splice_out); }},
      {"zerocopy-out", [] { return upload(send_without_copy); }},
      {"uring-out", [] { return upload([](int fd) { return by_ring(true, fd); }); }},
      {"nonblocking", send_without_waiting},
      {"receive", [] { return read_all(dial(kSource)); }},
      {"peek",
       [] {
         const int fd = dial(kSource);
         must(recv(fd, buffer.data(), kBytes, MSG_PEEK));
         return read_all(fd);
       }},
      {"splice-in", splice_in},
      {"zerocopy-in", receive_mapped},
      {"uring-in", [] { return drain([fd = dial(kSource)] { return by_ring(false, fd); }); }},
      {"udp", echo},
      {"chatter", [] { return keep_sending(4, 7); }},
      {"bulk", [] { return keep_sending(1, kBytes); }},
      {"swarm",
       [] {
         in_processes(4, [] { upload([](int fd) { return write(fd, buffer.data(), 100); }); });
         return 100 * count;
       }},
      {"read", [] { return read_all(opened(O_RDONLY)); }},
      {"readahead", [] { return read(opened(O_RDONLY), buffer.data(), 1); }},
      {"mmap", [] { return touch_mapped(false); }},
      {"mmap-write", [] { return touch_mapped(true); }},
      {"direct", [] { return read_all(opened(O_RDONLY | O_DIRECT)); }},
      {"aio", read_by_aio},
      {"uring-read", [] { return drain([fd = opened(O_RDONLY)] { return by_ring(false, fd); }); }},
      {"writeback", write_back_later},
      {"jobs",
       [] {
         in_processes(32, [] { read_all(opened(O_RDONLY | O_DIRECT)); });
         return count;
       }},
      {"time", time_calls}};
}

}  // namespace

int main(int argc, char** argv) {
  std::vector<std::string> words(argv + 1, argv + argc);
  words.resize(5);
  if (!ways().contains(words[1])) errx(2, "usage: wan_mover UID HOW [ADDRESS|FILE] [COUNT] [FROM]");
  must(setuid(static_cast<uid_t>(std::strtoul(words[0].c_str(), nullptr, 10))));
  target = words[2];
  count = std::strtol(words[3].c_str(), nullptr, 10);
  from = words[4];
  std::printf("%zd\n", must(ways().at(words[1])()));
}
