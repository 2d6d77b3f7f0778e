#pragma once

#include <deque>
#include <functional>
#include <mutex>
#include <string>

#include "service/export/views.hpp"
#include "service/store/spool.hpp"
#include "wan/rows.hpp"

namespace graylink::wan {

// Batches on their way to a ledger, in a spool. When that is full, its oldest batches are folded
// into coarser totals, and are dropped only when nothing is left to fold. A log's lines are never
// folded, since the ledger must know them if they are read again: they wait in the log instead.
// One thread may send while others add.
class Outbox {
 public:
  enum class Outcome { taken, refused, deferred };
  // Is given a batch as gzipped JSON.
  using Sender = std::function<Outcome(const std::string& body)>;

  Outbox(const std::string& path, uint64_t most_bytes)
      : most_bytes_(most_bytes), spool_(path, most_bytes) {}

  void add(Batch batch);

  // Returns whether there was a batch, and it has gone.
  bool send_oldest(const Sender& send);

  // Whether batches are waiting that the spool could not take.
  bool is_backed_up() const;
  bool is_empty() const;
  service::WanOutboxCounts counts() const;

 private:
  void add_transfers(std::vector<Transfer> transfers, const Batch& like);
  uint64_t unspooled_bytes() const;
  bool fold_oldest();
  bool drop_oldest();
  void count_drop(const std::string& body, std::string_view why);

  const uint64_t most_bytes_;
  mutable std::mutex mutex_;
  service::Spool spool_;
  std::deque<std::string> unspooled_;  // batches that are in memory alone
  service::WanOutboxCounts counts_;
};

}  // namespace graylink::wan
