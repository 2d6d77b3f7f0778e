#include "verbs/tracer/process_cache.hpp"

namespace graylink::tracer {

void ProcessCache::note(const ProcessSample& seen, uint64_t now_ns, bool is_in_a_call) {
  const auto [entry, is_new] = known_.try_emplace(seen.pid);
  Known& known = entry->second;
  known.seen_ns = now_ns;
  if (!is_new && (seen.program.empty() || known.short_name == seen.program)) return;
  known.short_name = seen.program;
  const auto own = is_in_a_call ? std::nullopt : identify_process(static_cast<int>(seen.pid));
  known.identity = own.value_or(ProcessIdentity{.uid = seen.uid, .program = seen.program});
  if (known.identity.program.empty()) known.identity.program = seen.program;  // it was exiting
  if (!own && !seen.program.empty()) known.identity.user = login_name(seen.uid);
  if (known.identity.job != JobIdentity() || seen.parent == 0) return;
  if (const auto parent = identify_process(static_cast<int>(seen.parent)))
    known.identity.job = parent->job;
}

void ProcessCache::describe(DriverRecord& record, uint64_t now_ns) {
  if (!record.pid) return;
  note({.pid = *record.pid}, now_ns, record.event == DriverRecord::Event::hang);
  const ProcessIdentity& identity = known_.at(*record.pid).identity;
  if (!identity.program.empty()) record.program = identity.program;
  record.user = identity.user;
  record.slurm_job = identity.job.slurm_id;
  record.pod = identity.job.pod;
}

void ProcessCache::forget_unseen(uint64_t now_ns) {
  constexpr uint64_t kKeptNs = 120'000'000'000;
  std::erase_if(known_, [&](const auto& it) { return it.second.seen_ns + kKeptNs < now_ns; });
}

}  // namespace graylink::tracer
