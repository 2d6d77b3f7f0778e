#include "xdp/live_flows.hpp"

#include <algorithm>
#include <atomic>
#include <bit>
#include <ctime>
#include <utility>

#include <bpf/bpf.h>
#include <flows.skel.h>

#include "base/bpf.hpp"
#include "xdp/shared/live.h"

namespace graylink::xdp {
namespace {

using Clock = std::chrono::steady_clock;
using Program = bpf::Skeleton<flows_bpf>;

constexpr std::string_view kPrivileges = "CAP_BPF, CAP_NET_ADMIN and CAP_PERFMON";
constexpr int64_t kNsPerTimedMessage = 250'000;
constexpr size_t kMaxRetired = 1 << 20;
static_assert(LiveFlows::kMaxFlows <= kIdMask);

uint32_t buckets_for(uint32_t max_flows) {
  return std::bit_ceil((2 * max_flows + kBucketEntries - 1) / kBucketEntries);
}

Program load_program(const LiveFlows::Options& options) {
  int error = 0;
  // Linux before 5.18 knows no frames that span buffers, and refuses a program that allows them.
  for (const uint32_t flags : {uint32_t{BPF_F_XDP_HAS_FRAGS}, uint32_t{0}}) {
    Program program;
    program->rodata->action = options.drops_packets ? XDP_DROP : XDP_PASS;
    program->rodata->max_flows = options.max_flows;
    program->rodata->bucket_mask = buckets_for(options.max_flows) - 1;
    program->rodata->tick_ns = static_cast<uint32_t>(jiffy().count());
    bpf_map__set_max_entries(program->maps.flow_index, buckets_for(options.max_flows));
    for (bpf_map* map : {program->maps.flows, program->maps.fast_paths, program->maps.rings,
                         program->maps.free_ids}) {
      bpf_map__set_max_entries(map, options.max_flows);
    }
    bpf_program__set_flags(program->progs.graylink_flows, flags);
    error = program.load();
    if (error == 0) return program;
    if (error != EINVAL) break;
  }
  bpf::fail(error, "load the XDP program", kPrivileges);
}

bpf::Mapping map_array(const bpf_map* map) {
  return {bpf_map__fd(map), size_t{bpf_map__max_entries(map)} * bpf_map__value_size(map)};
}

// A count can fall, when an apparent loss turns out to be reordering or a needless timeout.
FlowCounts since(const FlowCounts& before, const FlowCounts& now) {
  using Words = std::array<uint64_t, sizeof(FlowCounts) / sizeof(uint64_t)>;
  auto rise = std::bit_cast<Words>(now);
  std::ranges::transform(rise, std::bit_cast<Words>(before), rise.begin(),
                         [](uint64_t a, uint64_t b) { return a - std::min(a, b); });
  return std::bit_cast<FlowCounts>(rise);
}

double unix_seconds() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

}  // namespace

std::chrono::nanoseconds jiffy() {
  timespec resolution{};
  clock_getres(CLOCK_MONOTONIC_COARSE, &resolution);
  return std::chrono::nanoseconds(resolution.tv_nsec);
}

class LiveFlows::Maps {
 public:
  explicit Maps(const Options& options) : options_(options), program_(load_program(options)) {}

  int program_fd() const { return bpf_program__fd(program_->progs.graylink_flows); }

  void poll() {
    const Clock::time_point now = Clock::now();
    collect(now);
    pace_timing(now);
    recycle_unlinked();
    const size_t in_use = std::ranges::count_if(
        flows_.first(readers_.size()), [](const LiveFlow& live) { return live.flow.id != 0; });
    if (2 * in_use >= options_.max_flows) retire_idle(now - options_.idle_time);
  }

  Traffic traffic(std::string source) {
    const Clock::time_point now = Clock::now();
    collect(now);
    Traffic traffic{.source = std::move(source),
                    .start = start_,
                    .duration_s = std::chrono::duration<double>(now - started_at_).count(),
                    .frames = frames(),
                    .flows = retired_};
    for (uint32_t id = 1; id <= readers_.size(); ++id) {
      if (is_linked(id) && packets_of(id) > 0) traffic.flows.push_back(summary_of(id));
    }
    return traffic;
  }

  Traffic take(std::string source) {
    const Clock::time_point now = Clock::now();
    collect(now);
    Traffic traffic{
        .source = std::move(source),
        .start = std::exchange(start_, unix_seconds()),
        .duration_s = std::chrono::duration<double>(now - std::exchange(started_at_, now)).count()};
    retired_.clear();  // they were idle for longer than there is between two calls
    taken_.resize(readers_.size());
    for (uint32_t id = 1; id <= readers_.size(); ++id) {
      if (!is_linked(id) || packets_of(id) == taken_[id - 1].counts.packets) continue;
      FlowSummary flow = summary_of(id);
      readers_[id - 1].timing = {};
      const Taken before =
          std::exchange(taken_[id - 1], {flow.counts, flow.peer.value_or(PeerSummary{})});
      flow.counts = since(before.counts, flow.counts);
      if (flow.peer) {
        for (const auto count :
             {&PeerSummary::acks, &PeerSummary::responses, &PeerSummary::response_bytes}) {
          (*flow.peer).*count -= std::min((*flow.peer).*count, before.peer.*count);
        }
      }
      traffic.flows.push_back(std::move(flow));
    }
    return traffic;
  }

 private:
  struct Taken {
    FlowCounts counts{};
    PeerSummary peer;
  };

  // What user space keeps about each slot of the flow table.
  struct Reader {
    Timing timing;
    uint64_t samples_taken = 0;
    uint64_t packets = 0;
    std::optional<Clock::time_point> active_at;
    bool is_unlinked = false;
  };

  const Flow& flow(uint32_t id) const { return flows_[id - 1].flow; }

  uint64_t fast_packets_of(uint32_t id) const {
    return fast_paths_[id - 1].own.packets + flows_[id - 1].guests.packets;
  }

  uint64_t packets_of(uint32_t id) const { return flow(id).counts.packets + fast_packets_of(id); }

  bool is_linked(uint32_t id) const {
    return id != 0 && id <= readers_.size() && flow(id).id == id && !readers_[id - 1].is_unlinked;
  }

  FlowSummary summary_of(uint32_t id) const {
    Flow copy = flow(id);
    const FastPath fast = fast_paths_[id - 1];
    const uint64_t packets = fast_packets_of(id);
    copy.counts.packets += packets;
    copy.counts.bytes += fast.own.bytes + flows_[id - 1].guests.bytes;
    copy.counts.requests += packets;
    copy.counts.request_bytes += fast.payload_bytes;
    copy.counts.messages += fast.messages;
    return summarise(copy, is_linked(copy.peer) ? &flow(copy.peer) : nullptr,
                     readers_[id - 1].timing);
  }

  FrameCounts frames() const {
    std::vector<FrameCounts> cpus(std::max(libbpf_num_possible_cpus(), 1));
    const uint32_t only = 0;
    if (bpf_map_lookup_elem(bpf_map__fd(program_->maps.frames), &only, cpus.data()) != 0) {
      bpf::fail(errno, "read the XDP program's counts", kPrivileges);
    }
    FrameCounts total{};
    for (const FrameCounts& cpu : cpus) add(total, cpu);
    total.kinds[kRoceV2] += packets_of_recycled_slots_;
    for (uint32_t id = 1; id <= readers_.size(); ++id) total.kinds[kRoceV2] += fast_packets_of(id);
    return total;
  }

  void collect(Clock::time_point now) {
    const uint64_t ids_used = std::atomic_ref(program_->bss->ids_used).load();
    readers_.resize(std::min<size_t>(ids_used, flows_.size()));
    for (uint32_t id = 1; id <= readers_.size(); ++id) {
      if (!is_linked(id)) continue;
      Reader& reader = readers_[id - 1];
      const uint64_t packets = packets_of(id);
      if (std::exchange(reader.packets, packets) != packets || !reader.active_at) {
        reader.active_at = now;
      }
      take_samples(rings_[id - 1], reader);
    }
  }

  // Divides the budget of timing samples among the active flows.
  void pace_timing(Clock::time_point now) {
    const auto is_active = [&](const Reader& r) {
      return r.active_at > now - std::chrono::seconds(1);
    };
    const int64_t pause_ns = std::ranges::count_if(readers_, is_active) * kNsPerTimedMessage;
    program_->bss->ticks_between_runs = static_cast<uint32_t>(pause_ns / program_->rodata->tick_ns);
  }

  static void take_samples(SampleRing& ring, Reader& reader) {
    const uint64_t written = std::atomic_ref(ring.written).load();
    const uint64_t fresh = std::min<uint64_t>(written - reader.samples_taken, kRingSamples);
    for (uint64_t i = written - fresh; i < written; ++i) {
      const TimeSample sample = ring.samples[i % kRingSamples];
      if (sample.is_completion) {
        reader.timing.add_completion(sample.ns, sample.reply_ttl);
      } else {
        reader.timing.add_round_trip(sample.ns, sample.payload_bytes, sample.reply_ttl);
      }
    }
    reader.samples_taken = written;
  }

  // The two flows of a connection are evicted together, so that each summary can name the other.
  void retire_idle(Clock::time_point idle_since) {
    const auto is_idle = [&](uint32_t id) { return readers_[id - 1].active_at <= idle_since; };
    for (uint32_t id = 1; id <= readers_.size() && retired_.size() < kMaxRetired; ++id) {
      if (!is_linked(id) || !is_idle(id)) continue;
      const uint32_t peer = flow(id).peer;
      if (is_linked(peer) && !is_idle(peer)) continue;
      if (packets_of(id) > 0) retired_.push_back(summary_of(id));
      unlinked_.push_back(id);
    }
    for (const uint32_t id : unlinked_) unlink(id);
  }

  void unlink(uint32_t id) {
    const uint64_t hash = hash_of_key(&flow(id).key);
    for (uint32_t& entry : index_[bucket_number(hash) % index_.size()].entries) {
      uint32_t expected = index_tag(hash) | id;
      std::atomic_ref(entry).compare_exchange_strong(expected, 0);
    }
    readers_[id - 1].is_unlinked = true;
  }

  // One poll after they left the index, no packet can still be using these slots.
  void recycle_unlinked() {
    for (const uint32_t id : std::exchange(unlinked_, {})) {
      packets_of_recycled_slots_ += fast_packets_of(id);
      flows_[id - 1] = {};
      fast_paths_[id - 1] = {};
      rings_[id - 1] = {};
      readers_[id - 1] = {};
      if (id <= taken_.size()) taken_[id - 1] = {};
      if (bpf_map_update_elem(bpf_map__fd(program_->maps.free_ids), nullptr, &id, BPF_ANY) != 0) {
        bpf::fail(errno, "free a place in the flow table", kPrivileges);
      }
    }
  }

  Options options_;
  Program program_;
  bpf::Mapping index_memory_ = map_array(program_->maps.flow_index);
  bpf::Mapping flow_memory_ = map_array(program_->maps.flows);
  bpf::Mapping fast_path_memory_ = map_array(program_->maps.fast_paths);
  bpf::Mapping ring_memory_ = map_array(program_->maps.rings);
  std::span<Bucket> index_ = index_memory_.as<Bucket>();
  std::span<FastPath> fast_paths_ = fast_path_memory_.as<FastPath>();
  std::span<LiveFlow> flows_ = flow_memory_.as<LiveFlow>();
  std::span<SampleRing> rings_ = ring_memory_.as<SampleRing>();

  double start_ = unix_seconds();
  Clock::time_point started_at_ = Clock::now();
  std::vector<Reader> readers_;  // by id, less one
  std::vector<Taken> taken_;     // likewise
  std::vector<uint32_t> unlinked_;
  std::vector<FlowSummary> retired_;
  uint64_t packets_of_recycled_slots_ = 0;
};

LiveFlows::LiveFlows(const Options& options) : maps_(std::make_unique<Maps>(options)) {}

LiveFlows::~LiveFlows() = default;

int LiveFlows::program_fd() const {
  return maps_->program_fd();
}

void LiveFlows::poll() {
  maps_->poll();
}

Traffic LiveFlows::traffic(std::string source) {
  return maps_->traffic(std::move(source));
}

Traffic LiveFlows::take(std::string source) {
  return maps_->take(std::move(source));
}

}  // namespace graylink::xdp
