#include "service/wan/outbox.hpp"

#include <algorithm>
#include <map>

#include <absl/strings/numbers.h>

#include "base/log.hpp"
#include "core/util/text.hpp"
#include "service/http/gzip.hpp"
#include "wan/fold.hpp"
#include "wan/recorder.hpp"

namespace graylink::wan {
namespace {

using service::Spool;

// Both keep a batch well within the hub's limits.
constexpr size_t kMaxRows = 50'000;
constexpr size_t kMaxTextBytes = size_t{12} << 20;

constexpr size_t kMaxFoldedAtOnce = 64;

// An entry's key is its FoldLevel, or this for one that is not to be folded.
constexpr std::string_view kAsItIs = "as it is";

std::optional<FoldLevel> fold_level_of(const std::string& key) {
  int level = 0;
  if (key == kAsItIs || (!key.empty() && !absl::SimpleAtoi(key, &level))) return std::nullopt;
  return static_cast<FoldLevel>(std::clamp(level, 0, static_cast<int>(FoldLevel::no_owners)));
}

Spool::Entry entry_of(const Batch& batch, std::string key) {
  return {.key = std::move(key),
          .t = static_cast<double>(batch.t),
          .body = service::gzip(to_json_text(batch))};
}

// Nothing if it is damaged.
std::optional<Batch> batch_in(const std::string& body, size_t* text_bytes = nullptr) {
  try {
    const std::string text = service::gunzip(body, SIZE_MAX).value_or("");
    if (text_bytes != nullptr) *text_bytes += text.size();
    return read_batch(text);
  } catch (const std::runtime_error&) {
    return std::nullopt;
  }
}

}  // namespace

// They get half of the spool, so that there is always room for rows that no log keeps.
void Outbox::add_transfers(std::vector<Transfer> transfers, const Batch& like) {
  for (auto first = transfers.begin(); first != transfers.end();) {
    Batch batch{fresh_id(), like.t, like.slot_s};
    for (size_t bytes = 0; first != transfers.end() && bytes < kMaxTextBytes; ++first) {
      // JSON may escape one byte as six.
      Labels::each(first->labels, [&](auto, const std::string& it) { bytes += 6 * it.size(); });
      batch.transfers.push_back(std::move(*first));
    }
    Spool::Entry entry = entry_of(batch, std::string(kAsItIs));
    const bool may_spool =
        unspooled_.empty() && spool_.bytes() + entry.body.size() <= most_bytes_ / 2;
    if (!may_spool || spool_.push_if_room(entry) != Spool::Outcome::stored)
      unspooled_.push_back(std::move(entry.body));
  }
}

void Outbox::add(Batch batch) {
  const std::scoped_lock lock(mutex_);
  add_transfers(std::exchange(batch.transfers, {}), batch);
  if (rows_in(batch) == 0) return;
  Spool::Entry entry = entry_of(batch, "");
  // The oldest is never folded, so none may take much of the spool.
  for (int level = 1;
       entry.body.size() > most_bytes_ / 4 && level <= static_cast<int>(FoldLevel::no_owners);
       ++level) {
    entry = entry_of(fold({&batch, 1}, static_cast<FoldLevel>(level)), std::to_string(level));
    counts_.folded_batches += level == 1 ? 1 : 0;
  }
  for (Spool::Outcome outcome{};
       (outcome = spool_.push_if_room(entry)) != Spool::Outcome::stored;) {
    if (outcome == Spool::Outcome::full && (fold_oldest() || drop_oldest())) continue;
    if (unspooled_bytes() < most_bytes_) {
      unspooled_.push_back(std::move(entry.body));
    } else {
      count_drop(entry.body, "neither the spool nor memory can take it");
    }
    return;
  }
}

uint64_t Outbox::unspooled_bytes() const {
  uint64_t bytes = 0;
  for (const std::string& body : unspooled_) bytes += body.size();
  return bytes;
}

// Joins the oldest of the finest entries into one that is coarser. The very oldest is left alone,
// since the ledger may have it already.
bool Outbox::fold_oldest() {
  std::map<FoldLevel, std::vector<int64_t>> ids;
  const auto keys = spool_.keys();
  for (size_t i = 1; i < keys.size(); ++i) {
    if (const auto level = fold_level_of(keys[i].second)) ids[*level].push_back(keys[i].first);
  }
  if (ids.empty()) return false;
  const auto& [level, candidates] = *ids.begin();
  if (level == FoldLevel::no_owners && candidates.size() == 1) return false;

  std::vector<int64_t> taken;
  std::vector<Batch> batches;
  size_t rows = 0;
  size_t text_bytes = 0;
  for (const int64_t id : candidates) {
    const std::optional<Spool::Entry> entry = spool_.oldest(id - 1);
    if (!entry) return false;
    std::optional<Batch> batch = batch_in(entry->body, &text_bytes);
    if (!batch || !batch->transfers.empty()) {
      return spool_.replace({&id, 1}, {id, std::string(kAsItIs), entry->t, entry->body});
    }
    rows += rows_in(*batch);
    if (!taken.empty() &&
        (rows > kMaxRows || text_bytes > kMaxTextBytes || taken.size() == kMaxFoldedAtOnce ||
         batch->slot_s != batches.front().slot_s)) {
      break;
    }
    taken.push_back(id);
    batches.push_back(*std::move(batch));
  }
  const int next = std::min(static_cast<int>(level) + 1, static_cast<int>(FoldLevel::no_owners));
  const bool is_final = level == FoldLevel::no_owners && taken.size() == 1;
  if (!spool_.replace(taken, entry_of(fold(batches, static_cast<FoldLevel>(next)),
                                      is_final ? std::string(kAsItIs) : std::to_string(next)))) {
    return false;
  }
  if (counts_.folded_batches == 0) {
    log::warn("the WAN's spool is full, so its oldest rows are being folded into coarser totals");
  }
  counts_.folded_batches += taken.size();
  return true;
}

bool Outbox::drop_oldest() {
  const std::optional<Spool::Entry> entry = spool_.oldest();
  if (!entry) return false;
  spool_.remove(entry->id);
  count_drop(entry->body, "the spool is full even of folded rows");
  return true;
}

void Outbox::count_drop(const std::string& body, std::string_view why) {
  const int64_t bytes = bytes_in(batch_in(body).value_or(Batch()));
  ++counts_.dropped_batches;
  counts_.dropped_bytes += bytes;
  log::warn("dropping a batch that tells of {} between sites: {}", count_of(bytes, "byte"), why);
}

bool Outbox::send_oldest(const Sender& send) {
  std::unique_lock lock(mutex_);
  const std::optional<Spool::Entry> entry = spool_.oldest();
  if (!entry && unspooled_.empty()) return false;
  const std::string body = entry ? entry->body : unspooled_.front();
  lock.unlock();
  const Outcome outcome = send(body);
  if (outcome == Outcome::deferred) return false;
  lock.lock();
  if (outcome == Outcome::refused) count_drop(body, "the ledger refused it");
  if (entry) {
    spool_.remove(entry->id);
  } else {
    unspooled_.pop_front();
  }
  return true;
}

bool Outbox::is_backed_up() const {
  const std::scoped_lock lock(mutex_);
  return !unspooled_.empty();
}

bool Outbox::is_empty() const {
  const std::scoped_lock lock(mutex_);
  return unspooled_.empty() && spool_.bytes() == 0;
}

service::WanOutboxCounts Outbox::counts() const {
  const std::scoped_lock lock(mutex_);
  service::WanOutboxCounts counts = counts_;
  counts.spooled_bytes = spool_.bytes() + unspooled_bytes();
  return counts;
}

}  // namespace graylink::wan
