#include "service/hub/writer.hpp"

#include <algorithm>
#include <utility>

#include <absl/hash/hash.h>

#include "base/log.hpp"
#include "core/monitor.hpp"
#include "core/util/text.hpp"
#include "service/http/gzip.hpp"
#include "service/hub/batch.hpp"

namespace graylink::service {
namespace {

using namespace std::chrono_literals;

constexpr size_t kMaxWaitingPosts = 20'000;
constexpr size_t kMaxWaitingRecords = 1'000'000;
constexpr size_t kMaxGroupRecords = 200'000;
constexpr size_t kMaxGroupBytes = size_t{16} << 20;  // of text, since one record may be long
constexpr size_t kMaxUncertain = 100'000;

// While the store is down, history waits in memory up to these sizes, and then the oldest goes.
constexpr size_t kMaxWaitingRows = 1'000'000;
constexpr size_t kMaxWaitingVerdicts = 10'000;
constexpr size_t kMaxWaitingJobs = 10'000;
constexpr size_t kMaxWaitingFindings = 100'000;

constexpr double kPrunePeriod = 10;

// Returns how many of the oldest had to go.
template <class T>
size_t append(std::vector<T>& to, std::vector<T>& from, size_t most) {
  std::ranges::move(from, std::back_inserter(to));
  const size_t surplus = to.size() - std::min(to.size(), most);
  to.erase(to.begin(), to.begin() + static_cast<ptrdiff_t>(surplus));
  return surplus;
}

size_t hash_of(const std::optional<Path>& path) {
  size_t hash = 0;
  if (!path) return hash;
  for (const Hop& hop : *path) hash = absl::HashOf(hash, hop.name, hop.port);
  return hash;
}

size_t series_of(const Record& record) {
  if (const auto* o = std::get_if<Observation>(&record)) {
    return absl::HashOf(o->src, o->dst, o->sport.value_or(0), o->return_sport.value_or(0),
                        o->flow_label.value_or(0), o->size.value_or(0), o->tclass.value_or(0),
                        hash_of(o->path), hash_of(o->return_path));
  }
  if (const auto* port = std::get_if<PortRecord>(&record))
    return absl::HashOf(port->node, port->port);
  if (const auto* nic = std::get_if<NicRecord>(&record)) return absl::HashOf(nic->name);
  return 0;
}

}  // namespace

Writer::Writer(Store& store, const HubClock& clock, Counts& counts, double retention_s,
               size_t max_flows)
    : store_(store),
      clock_(clock),
      counts_(counts),
      retention_s_(retention_s),
      max_flows_(max_flows),
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

void Writer::submit(Post post) {
  const std::scoped_lock lock(mutex_);
  if (posts_.size() >= kMaxWaitingPosts ||
      accepted_.records.size() + accepted_.past_ports.size() >= kMaxWaitingRecords) {
    throw Refusal(503, "the hub is behind with its batches; send this one again later");
  }
  posts_.push_back(std::move(post));
  arrived_.notify_one();
}

void Writer::write(Changes changes, std::function<void(bool)> done) {
  const std::scoped_lock lock(mutex_);
  changes_.emplace_back(std::move(changes), std::move(done));
  arrived_.notify_one();
}

Writer::Accepted Writer::take() {
  const std::scoped_lock lock(mutex_);
  return {std::exchange(accepted_.records, {}), std::exchange(accepted_.past_ports, {}),
          accepted_.batches};
}

uint64_t Writer::batches_accepted() const {
  const std::scoped_lock lock(mutex_);
  return accepted_.batches;
}

bool Writer::attempt(const std::function<void()>& work) {
  try {
    work();
  } catch (const std::runtime_error& error) {
    if (std::exchange(failure_, error.what()).empty()) log::warn("cannot store: {}", failure_);
    counts_.change([](HubCounts& counts) {
      ++counts.store_errors;
      counts.history_store_up = false;
    });
    return false;
  }
  if (!std::exchange(failure_, "").empty()) log::info("the store is working again");
  counts_.change([](HubCounts& counts) { counts.history_store_up = true; });
  return true;
}

void Writer::absorb(Changes changes) {
  for (auto& [name, value] : changes.state) backlog_.state[name] = std::move(value);
  size_t dropped = append(backlog_.findings, changes.findings, kMaxWaitingFindings) +
                   append(backlog_.verdicts, changes.verdicts, kMaxWaitingVerdicts) +
                   append(backlog_.jobs, changes.jobs, kMaxWaitingJobs);
  std::vector<LinkPeriod>& periods = backlog_.periods;
  append(periods, changes.periods, SIZE_MAX);
  size_t rows = 0;
  auto oldest = periods.end();
  while (oldest != periods.begin() && rows < kMaxWaitingRows) rows += (--oldest)->rows.size();
  for (const LinkPeriod& period : std::span(periods.begin(), oldest)) dropped += period.rows.size();
  periods.erase(periods.begin(), oldest);
  if (dropped == 0) return;
  log::warn("dropping the oldest {} of history, as the store is still down",
            count_of(dropped, "row"));
  counts_.change([&](HubCounts& counts) { counts.history_dropped += dropped; });
}

void Writer::prune(double now) {
  try {
    store_.keep_within_size();
    if (now < next_prune_) return;
    next_prune_ = now + std::min(kPrunePeriod, retention_s_ / 4);
    if (const std::optional<double> t = store_.time_at(now - retention_s_)) expired_until_ = *t;
    store_.prune(now - retention_s_);
  } catch (const std::runtime_error& error) {
    log::debug("cannot delete old history: {}", error.what());
  }
}

void Writer::run(const std::stop_token& stop) {
  double next_try = 0;
  for (bool last = false; !last;) {
    std::unique_lock lock(mutex_);
    arrived_.wait_for(lock, stop, 1s, [&] { return !posts_.empty() || !changes_.empty(); });
    last = stop.stop_requested();
    auto posts = std::exchange(posts_, {});
    auto changes = std::exchange(changes_, {});
    lock.unlock();

    commit(std::move(posts));
    bool is_awaited = last;
    for (auto& [more, done] : changes) {
      absorb(std::move(more));
      is_awaited = is_awaited || done;
    }
    const double now = clock_.uptime();
    if (!backlog_.empty() && (now >= next_try || is_awaited)) {
      next_try = attempt([&] { store_.write(backlog_); }) ? 0 : clock_.uptime() + 2;
    }
    for (const auto& [more, done] : changes) {
      if (done) done(backlog_.empty());
    }
    if (!last) prune(now);
  }
}

// The core keeps something for each flow in its window, so their number is what must be bounded.
void Writer::limit_flows(const std::vector<Record>& records) {
  auto& [lately, before] = flows_;
  if (const double now = clock_.uptime(); now - flows_since_ > Monitor::kWindowSeconds) {
    before = std::exchange(lately, {});
    if (now - std::exchange(flows_since_, now) > 2 * Monitor::kWindowSeconds) before = {};
  }
  absl::flat_hash_set<size_t> named;
  for (const Record& record : records) named.insert(series_of(record));
  const size_t fresh = std::ranges::count_if(
      named, [this](size_t it) { return !flows_[0].contains(it) && !flows_[1].contains(it); });
  if (lately.size() + before.size() + fresh > max_flows_) {
    throw Refusal(429,
                  "this batch would make more than {} flows and ports in a minute; send fewer, or "
                  "raise the hub's --limit.flows",
                  format_count(max_flows_));
  }
  for (const size_t flow : named) {
    before.erase(flow);
    lately.insert(flow);
  }
}

Writer::Parsed Writer::parse(Post post) {
  Parsed parsed;
  parsed.records = read_batch(post.body, &parsed.text_bytes);
  parsed.batch = {.at = clock_.now(), .key = post.key};
  if (post.age_s) {
    parsed.batch.kind = Batch::Kind::history;
    parsed.batch.at.t -= *post.age_s;
  } else {
    limit_flows(parsed.records);
    if (std::ranges::any_of(parsed.records, lasts)) parsed.batch.kind = Batch::Kind::lasting;
  }
  parsed.batch.gzipped = is_gzip(post.body) ? post.body : gzip(post.body);
  parsed.post = std::move(post);
  return parsed;
}

void Writer::store_new(std::vector<Parsed>& group) {
  std::vector<std::string> keys;
  for (const Parsed& it : group) {
    if (!it.post.key.empty()) keys.push_back(it.post.key);
  }
  std::set<std::string> known = store_.known_keys(keys);
  std::set<std::string> counted;
  Changes changes;
  for (Parsed& it : group) {
    const std::string& key = it.post.key;
    const bool is_stored = !key.empty() && !known.insert(key).second;
    if (!is_stored) changes.batches.push_back(std::move(it.batch));
    // One that was stored although its sender was told otherwise has not been counted yet.
    const bool is_first = counted.insert(key).second;
    it.is_duplicate = is_stored && !(is_first && uncertain_.contains(key));
  }
  if (!changes.empty()) {
    if (uncertain_.size() > kMaxUncertain) uncertain_.clear();
    for (const Batch& batch : changes.batches) uncertain_.insert(batch.key);
    store_.write(changes);
  }
  for (const std::string& key : counted) uncertain_.erase(key);
}

void Writer::accept(Parsed& batch) {
  const std::scoped_lock lock(mutex_);
  if (!batch.post.age_s) {
    append(accepted_.records, batch.records, SIZE_MAX);
    ++accepted_.batches;
    return;
  }
  const size_t before = accepted_.past_ports.size();
  for (Record& record : batch.records) {
    if (auto* port = std::get_if<PortRecord>(&record))
      accepted_.past_ports.emplace_back(batch.batch.at.t, std::move(*port));
  }
  accepted_.batches += accepted_.past_ports.size() > before ? 1 : 0;
}

void Writer::commit(std::vector<Post> posts) {
  for (auto next = posts.begin(); next != posts.end();) {
    std::vector<Parsed> group;
    for (size_t records = 0, bytes = 0;
         next != posts.end() && records < kMaxGroupRecords && bytes < kMaxGroupBytes; ++next) {
      const HttpServer::Reply reply = next->reply;
      try {
        records += group.emplace_back(parse(std::move(*next))).records.size();
        bytes += group.back().text_bytes;
      } catch (const std::runtime_error& error) {
        reply(counts_.refuse(error));
      } catch (const std::bad_alloc&) {
        reply(counts_.refuse(Refusal(503, "the hub has no memory for this; send less at a time")));
      }
    }
    const bool stored = group.empty() || attempt([&] { store_new(group); });
    for (Parsed& it : group) {
      if (!stored) {
        it.post.reply(counts_.refuse(
            Refusal(503, "the batch was not stored, so send it again later: {}", failure_)));
        continue;
      }
      const size_t records = it.records.size();
      if (!it.is_duplicate) accept(it);
      counts_.change([&](HubCounts& counts) {
        ++(it.is_duplicate ? counts.duplicate_batches : counts.batches);
        counts.received_bytes += it.post.body.size();
      });
      it.post.reply(json_response(
          fmt::format(R"({{"records": {}, "duplicate": {}}})", records, it.is_duplicate)));
    }
  }
}

}  // namespace graylink::service
