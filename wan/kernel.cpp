#include "wan/kernel.hpp"

#include <array>
#include <atomic>
#include <utility>

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <malloc.h>

#include "base/bpf.hpp"
#include "base/log.hpp"
#include "base/os_error.hpp"
#include "core/util/text.hpp"
#include "wan/names.hpp"
#include "wan/rows.hpp"

// After shared.h, whose types they use.
#include "nfs.skel.h"
#include "sockets.skel.h"

namespace graylink::wan {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr uint16_t kNfsPort = 2049;
constexpr size_t kMinSpillRows = 1024;
constexpr size_t kMaxFlows = 200'000;  // in a slot; beyond it they too spill

static_assert(sizeof(WanKey) == 56 && sizeof(WanCounts) == 32);

void check(int result, std::string_view action) {
  if (result < 0) bpf::fail(-result, action, "CAP_BPF");
}

FlowCounts sum_of(std::span<const WanCounts> cpus) {
  FlowCounts sum;
  for (const WanCounts& cpu : cpus) {
    const bool is_timed = cpu.segment_bytes > 0 && cpu.rtt_us > 0;
    const double segments = is_timed ? static_cast<double>(cpu.sent) / cpu.segment_bytes : 0;
    sum += {cpu.sent, cpu.received, segments, segments * cpu.rtt_us,
            is_timed ? static_cast<double>(std::min(cpu.least_rtt_us, cpu.rtt_us)) : 0};
  }
  return sum;
}

// One object's programs, with the pair of tables that they fill in turn.
template <class Generated>
class Hooks {
 public:
  Hooks(Names& names, size_t rows, std::string_view subject, std::string_view privileges,
        const auto& choose_programs)
      : names_(names), rows_(rows) {
    skeleton_->rodata->most_rows = rows;
    choose_programs(skeleton_);
    const std::string action = fmt::format("hook {}", subject);
    if (const int code = skeleton_.load()) bpf::fail(code, action, privileges);
    for (Fd& table : tables_) {
      const auto size = static_cast<uint32_t>(rows + std::max(rows / 8, kMinSpillRows));
      table = Fd(bpf_map_create(BPF_MAP_TYPE_PERCPU_HASH, "wan_bytes", sizeof(WanKey),
                                sizeof(WanCounts), size, nullptr));
      check(table.get(), "make a table of bytes");
    }
    const auto learn = [](void* learner, void* note, size_t bytes) {
      static_cast<Names*>(learner)->learn({static_cast<const char*>(note), bytes});
      return 0;
    };
    notes_.reset(ring_buffer__new(bpf_map__fd(skeleton_->maps.notes), learn, &names, nullptr));
    if (!notes_) bpf::fail(errno, "map a BPF ring", privileges);
    swap_tables();
    if (const int code = skeleton_.attach()) bpf::fail(code, action, privileges);
  }

  // Returns whether it is time to drain.
  bool read_notes() {
    ring_buffer__consume(notes_.get());
    return 2 * std::atomic_ref(skeleton_->bss->totals.rows).load() > rows_;
  }

  void drain(const auto& visit) {
    WanTotals& totals = skeleton_->bss->totals;
    const int table = tables_[0].get();
    // The few rows that come between these two steps fit in the room for spilling.
    const uint64_t rows = std::atomic_ref(totals.rows).exchange(0);
    swap_tables();
    read_notes();
    std::vector<WanKey> keys;
    keys.reserve(rows);
    for (WanKey key{};
         bpf_map_get_next_key(table, keys.empty() ? nullptr : &keys.back(), &key) == 0;) {
      keys.push_back(key);
    }
    std::vector<WanCounts> cpus(libbpf_num_possible_cpus());
    for (const WanKey& key : keys) {
      check(bpf_map_lookup_and_delete_elem(table, &key, cpus.data()), "drain a table of bytes");
      visit(names_.flow_of(key), sum_of(cpus));
    }
    if (const uint64_t lost = std::atomic_ref(totals.unplaced_bytes).exchange(0)) {
      log::warn("{} found no room even as `other`; raise `table_rows` in the sites file",
                count_of(lost, "byte"));
    }
  }

 private:
  // The first is the active one.
  void swap_tables() {
    std::swap(tables_[0], tables_[1]);
    const uint32_t only = 0;
    const int table = tables_[0].get();
    check(bpf_map_update_elem(bpf_map__fd(skeleton_->maps.active), &only, &table, BPF_ANY),
          "swap the tables of bytes");
  }

  Names& names_;
  size_t rows_;
  bpf::Skeleton<Generated> skeleton_;
  std::array<Fd, 2> tables_;
  std::unique_ptr<ring_buffer, void (*)(ring_buffer*)> notes_{nullptr, ring_buffer__free};
};

void choose_socket_hooks(const bpf::Skeleton<sockets_bpf>& skeleton) {
  const auto& programs = skeleton->progs;
  bpf::KernelTypes types;
  const auto arguments_of = [&](const std::string& function) {
    return static_cast<int>(types.find("", function).value_or(bpf::Function()).arguments);
  };
  // With other arguments, its result would be read from the wrong place.
  const auto load_if_there = [&](bpf_program* program, const std::string& function, int arguments) {
    const bool is_there = arguments_of(function) == arguments;
    bpf_program__set_autoload(program, is_there);
    return is_there;
  };
  skeleton->rodata->receive_arguments = arguments_of("tcp_recvmsg");
  load_if_there(programs.wan_send_page, "tcp_sendpage", 5);
  load_if_there(programs.wan_map, "tcp_zerocopy_receive", 3);
  load_if_there(programs.wan_udp6_send, "ip6_send_skb", 1);
  bpf_program__set_autoload(programs.wan_old_splice,
                            !load_if_there(programs.wan_splice, "__tcp_read_sock", 5));
}

}  // namespace

class KernelRecorder::Impl {
 public:
  Impl(const JobRules& rules, size_t rows)
      : rows_(rows),
        names_(rules),
        nfs_(hook_nfs()),
        sockets_(names_, rows, "TCP and UDP", "CAP_BPF and CAP_PERFMON", choose_socket_hooks) {
    malloc_trim(0);  // the kernel's types are megabytes
  }

  void tend() {
    const bool is_filling = sockets_.read_notes();
    if ((nfs_ && nfs_->read_notes()) || is_filling) drain();
    if (nfs_) return;
    nfs_ = hook_nfs();
    if (nfs_) drain_sockets(false);
  }

  Flows take() {
    drain();
    names_.tidy();
    return std::exchange(flows_, {});
  }

 private:
  std::unique_ptr<Hooks<nfs_bpf>> hook_nfs() {
    if (Clock::now() < next_try_ || access("/proc/fs/nfsfs", F_OK) != 0) return nullptr;
    std::unique_ptr<Hooks<nfs_bpf>> hooks;
    try {
      hooks = std::make_unique<Hooks<nfs_bpf>>(names_, rows_, "NFS", "CAP_SYS_ADMIN", [](auto&) {});
      log::debug("NFS is hooked");
    } catch (const OsError& error) {
      // The first failure may be only that the module is still loading.
      if (++failures_ == 2) log::warn("NFS counts as the kernel's TCP: {}", error.what());
      next_try_ = Clock::now() + (failures_ < 2 ? 1s : 600s);
    }
    malloc_trim(0);
    return hooks;
  }

  void drain() {
    if (nfs_) {
      nfs_->drain([&](Flow flow, const FlowCounts& counts) {
        nfs_servers_.emplace(flow.remote, flow.port);
        add(std::move(flow), counts);
      });
    }
    drain_sockets(nfs_ != nullptr);
  }

  void drain_sockets(bool nfs_was_hooked) {
    sockets_.drain([&](Flow flow, const FlowCounts& counts) {
      flow.superseded = nfs_was_hooked && flow.in_kernel && !flow.passive &&
                        (flow.port == kNfsPort || nfs_servers_.contains({flow.remote, flow.port}));
      add(std::move(flow), counts);
    });
  }

  void add(Flow flow, const FlowCounts& counts) {
    if (flows_.size() >= kMaxFlows && !flows_.contains(flow)) {
      flow.user = flow.program = kOther;
      flow.workflow = flow.file = "";
    }
    flows_[std::move(flow)] += counts;
  }

  size_t rows_;
  Names names_;
  Clock::time_point next_try_;
  int failures_ = 0;
  // Hooked first. While they load, the sockets' hooks would count NFS as the kernel's TCP.
  std::unique_ptr<Hooks<nfs_bpf>> nfs_;
  Hooks<sockets_bpf> sockets_;
  std::set<std::pair<Address, uint16_t>> nfs_servers_;
  Flows flows_;
};

KernelRecorder::KernelRecorder(const JobRules& rules, size_t table_rows)
    : impl_(std::make_unique<Impl>(rules, table_rows)) {}

KernelRecorder::~KernelRecorder() = default;

void KernelRecorder::tend() {
  impl_->tend();
}

Flows KernelRecorder::take() {
  return impl_->take();
}

}  // namespace graylink::wan
