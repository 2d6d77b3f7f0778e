#include "verbs/tracer/tables.hpp"

#include <algorithm>
#include <cerrno>
#include <span>

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "base/os_error.hpp"

namespace graylink::tracer {
namespace {

// Calls visit(key, value) for each entry of a hash map. Unlike a walk by key, a batch never starts
// over when an entry is deleted under it.
template <class Key, class Value, class Visit>
void each_entry(int map, Visit visit) {
  constexpr uint32_t kBatch = 128;
  std::vector<Key> keys(kBatch);
  std::vector<Value> values(kBatch);
  uint32_t place = 0;
  for (int status = 0, round = 0; status == 0; ++round) {
    uint32_t count = kBatch;
    status = bpf_map_lookup_batch(map, round == 0 ? nullptr : &place, &place, keys.data(),
                                  values.data(), &count, nullptr);
    if (status != 0 && status != -ENOENT)
      throw OsError(-status, "read a table of the tracer's", "use Linux 5.15 or later");
    for (uint32_t i = 0; i < count; ++i) visit(keys[i], values[i]);
  }
}

}  // namespace

AppViews Tables::read_app_views() const {
  AppViews app_views;
  each_entry<uint32_t, Context>(
      contexts, [&](uint32_t serial, const Context& it) { app_views[serial].context = it; });
  each_entry<ObjectKey, Object>(objects, [&](const ObjectKey& key, const Object& it) {
    const auto owner = app_views.find(key.context);
    if (owner != app_views.end()) owner->second.objects[key.handle] = it;
  });
  return app_views;
}

std::set<uint32_t> Tables::read_openers() const {
  std::set<uint32_t> pids;
  each_entry<uint32_t, Context>(contexts,
                                [&](uint32_t, const Context& it) { pids.insert(it.pid); });
  return pids;
}

std::vector<ThreadState> Tables::read_threads() const {
  std::vector<ThreadState> all;
  each_entry<uint64_t, Thread>(threads, [&](uint64_t id, const Thread& it) {
    ThreadState& state = all.emplace_back(
        ThreadState{static_cast<uint32_t>(id >> 32), static_cast<uint32_t>(id), it.call});
    std::ranges::copy_if(it.recent, std::back_inserter(state.recent),
                         [](const Call& call) { return call.began_ns != 0; });
  });
  return all;
}

std::vector<std::pair<ErrorKey, uint64_t>> Tables::read_errors() const {
  std::vector<std::pair<ErrorKey, uint64_t>> all;
  each_entry<ErrorKey, uint64_t>(
      errors, [&](const ErrorKey& key, uint64_t count) { all.emplace_back(key, count); });
  return all;
}

VerbCounts Tables::read_verb(uint32_t verb) const {
  std::vector<VerbCounts> by_cpu(std::max(libbpf_num_possible_cpus(), 1));
  VerbCounts sum{};
  if (bpf_map_lookup_elem(verbs, &verb, by_cpu.data()) != 0) return sum;
  for (const VerbCounts& counts : by_cpu) {
    sum.total_ns += counts.total_ns;
    std::ranges::transform(sum.buckets, counts.buckets, std::begin(sum.buckets), std::plus());
  }
  return sum;
}

void Tables::forget_thread(uint32_t pid, uint32_t tid) const {
  const uint64_t id = uint64_t{pid} << 32 | tid;
  bpf_map_delete_elem(threads, &id);
}

void Tables::forget_context(uint32_t serial, const AppView& app) const {
  for (const auto& [handle, object] : app.objects) {
    const ObjectKey key{serial, handle};
    bpf_map_delete_elem(objects, &key);
  }
  bpf_map_delete_elem(contexts, &serial);
  uint32_t owner = 0;
  if (bpf_map_lookup_elem(open_files, &app.context.file, &owner) == 0 && owner == serial)
    bpf_map_delete_elem(open_files, &app.context.file);
}

}  // namespace graylink::tracer
