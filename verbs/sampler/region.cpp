#include "verbs/sampler/region.hpp"

#include <climits>
#include <cstdio>
#include <cstdlib>
#include <tuple>

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "verbs/sampler/atomics.hpp"
#include "verbs/sampler/drop_box.hpp"

namespace graylink::sampler {
namespace {

constexpr uint32_t kSlotsPerGrowth = 64;
constexpr int kMinDescriptor = 512;  // clear of those that programs expect to get

// Those that job_of() reads.
constexpr std::array kJobVariables{"SLURM_JOB_ID",
                                   "SLURM_JOBID",
                                   "SLURM_ARRAY_JOB_ID",
                                   "SLURM_ARRAY_TASK_ID",
                                   "SLURM_JOB_ID_HET_GROUP_0",
                                   "RANK",
                                   "OMPI_COMM_WORLD_RANK",
                                   "PMI_RANK",
                                   "SLURM_PROCID",
                                   "POD_NAME",
                                   "POD_NAMESPACE",
                                   "HOSTNAME",
                                   "KUBERNETES_SERVICE_HOST",
                                   "SLURM_JOB_NAME",
                                   "GRAYLINK_WORKFLOW"};

struct Region {
  Header* header = nullptr;
  bool failed = false;
  int fd = -1;
  struct statx file{};
  uint32_t room = 0;  // slots that have pages behind them
  uint32_t used = 0;
  uint32_t cursor = 0;
  uint64_t serial = 0;

  Slot* slots() const { return reinterpret_cast<Slot*>(header + 1); }
};

pthread_mutex_t control = PTHREAD_MUTEX_INITIALIZER;
Region region;

void leave_to_parent() {
  const KeepErrno keep;
  if (region.header != nullptr) {
    std::ignore = mmap(region.header, file_bytes(kMaxSlots), PROT_READ | PROT_WRITE,
                       MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  }
  region = {};
  pthread_mutex_unlock(&control);
}

[[gnu::constructor]] void prepare_for_forks() {
  pthread_atfork([] { pthread_mutex_lock(&control); }, [] { pthread_mutex_unlock(&control); },
                 leave_to_parent);
}

const char* variable(const char* name) {
  const char* value = secure_getenv(name);
  return value != nullptr && *value != '\0' ? value : nullptr;
}

const char* choose_directory(DropBoxPath& drop_box) {
  if (const char* given = variable(kDirectoryVariable)) return given;
  if (find_drop_box(drop_box)) return drop_box.data();
  const char* temporary = variable("TMPDIR");
  return temporary != nullptr ? temporary : "/tmp";
}

// If others cannot list the directory, the random name is a secret, and the file can be readable so
// that the directory's owner can open it.
mode_t mode_in(const char* directory) {
  struct statx status{};
  const bool is_drop_box = statx(AT_FDCWD, directory, 0, STATX_MODE, &status) == 0 &&
                           (status.stx_mode & (S_IRGRP | S_IROTH)) == 0;
  return is_drop_box ? 0644 : 0600;
}

// The program may have closed the descriptor, and opened something of its own in its place.
bool still_holds_file() {
  struct statx now{};
  return statx(region.fd, "", AT_EMPTY_PATH, STATX_INO, &now) == 0 &&
         now.stx_ino == region.file.stx_ino && now.stx_dev_major == region.file.stx_dev_major &&
         now.stx_dev_minor == region.file.stx_dev_minor;
}

// Pages are reserved before they are touched: a full disk would otherwise end the job with SIGBUS,
// as a file over its limit would with SIGXFSZ.
bool grow() {
  const size_t bytes = file_bytes(region.room + kSlotsPerGrowth);
  rlimit limit{};
  if (region.room == kMaxSlots || getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur < bytes ||
      !still_holds_file() || posix_fallocate(region.fd, 0, static_cast<off_t>(bytes)) != 0) {
    return false;
  }
  region.room += kSlotsPerGrowth;
  return true;
}

void introduce(Header& header) {
  header.version = kLayoutVersion;
  header.pid = static_cast<uint32_t>(getpid());
  header.uid = getuid();
  gethostname(header.host.data(), header.host.size() - 1);
  copy_text(header.program, program_invocation_short_name);
  size_t filled = 0;
  for (const char* name : kJobVariables) {
    constexpr size_t kLongestEntry = 25 + 190 + 1;
    if (const char* value = variable(name);
        value != nullptr && filled + kLongestEntry < header.environment.size()) {
      filled += 1 + std::snprintf(&header.environment[filled], header.environment.size() - filled,
                                  "%s=%.190s", name, value);
    }
  }
  if (const int fd = open("/proc/self/cgroup", O_RDONLY | O_CLOEXEC); fd >= 0) {
    if (read(fd, header.cgroups.data(), header.cgroups.size() - 1) < 0) header.cgroups[0] = '\0';
    close(fd);
  }
  std::atomic_signal_fence(std::memory_order_release);
  header.magic = kMagic;
}

bool create_file() {
  DropBoxPath drop_box{};
  const char* directory = choose_directory(drop_box);
  uint64_t secret = now_ns();
  if (getrandom(&secret, sizeof(secret), GRND_NONBLOCK) < 0) secret = now_ns();
  std::array<char, PATH_MAX> path{};
  std::snprintf(path.data(), path.size(), "%s/graylink-%d-%016lx%s", directory, getpid(), secret,
                kFileSuffix);
  region.fd = open(path.data(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  if (region.fd < 0) return false;
  if (const int moved = fcntl(region.fd, F_DUPFD_CLOEXEC, kMinDescriptor); moved >= 0) {
    close(region.fd);
    region.fd = moved;
  }
  // The lock tells readers that this process is alive, and gives its pid in their own namespace.
  flock lock{.l_type = F_WRLCK, .l_whence = SEEK_SET};
  fcntl(region.fd, F_SETLK, &lock);
  fchmod(region.fd, mode_in(directory));
  void* memory = MAP_FAILED;
  if (statx(region.fd, "", AT_EMPTY_PATH, STATX_INO, &region.file) == 0 && grow()) {
    memory = mmap(nullptr, file_bytes(kMaxSlots), PROT_READ | PROT_WRITE, MAP_SHARED, region.fd, 0);
  }
  if (memory == MAP_FAILED) {
    unlink(path.data());
    close(region.fd);
    return false;
  }
  region.header = static_cast<Header*>(memory);
  introduce(*region.header);
  return true;
}

// Ended slots are reused last, and round-robin, so that readers have time to see their final state.
Slot* free_slot() {
  if (region.used < region.room || grow()) {
    store(region.header->slots, ++region.used);
    return &region.slots()[region.used - 1];
  }
  for (uint32_t tried = 0; tried < region.used; ++tried) {
    Slot& slot = region.slots()[region.cursor++ % region.used];
    if (load(slot.ended) != 0) return &slot;
  }
  fetch_add(region.header->overflowed, 1);
  return nullptr;
}

}  // namespace

ControlLock::ControlLock() {
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state_);
  pthread_mutex_lock(&control);
}

ControlLock::~ControlLock() {
  pthread_mutex_unlock(&control);
  pthread_setcancelstate(cancel_state_, nullptr);
}

Slot* claim_slot(const ControlLock& /*held*/, SlotKind kind) {
  if (region.header == nullptr && !region.failed) region.failed = !create_file();
  Slot* slot = region.failed ? nullptr : free_slot();
  if (slot == nullptr) return nullptr;
  store(slot->serial, 0, std::memory_order_seq_cst);
  std::memset(slot, 0, sizeof(*slot));
  slot->kind = kind;
  return slot;
}

void publish(const ControlLock& /*held*/, Slot& slot) {
  store(slot.serial, ++region.serial, std::memory_order_release);
}

void add_sample(Slot& slot, const Sample& sample) {
  constexpr auto kInOrder = std::memory_order_release;
  const uint64_t number = fetch_add(slot.sampled, 1);
  const auto tag = static_cast<uint16_t>(number + 1);
  Sample& place = slot.samples[number % kSamplesPerSlot];
  // Written in the opposite order to a reader's copy, so that the tags reveal a torn read.
  store(place.last_tag, tag, kInOrder);
  store(place.is_read, sample.is_read, kInOrder);
  store(place.detail, sample.detail, kInOrder);
  store(place.time_ns, sample.time_ns, kInOrder);
  store(place.bytes, sample.bytes, kInOrder);
  store(place.depth, sample.depth, kInOrder);
  store(place.first_tag, tag, kInOrder);
}

}  // namespace graylink::sampler
