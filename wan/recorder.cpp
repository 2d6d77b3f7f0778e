#include "wan/recorder.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/entropy.hpp"
#include "base/sleep.hpp"

namespace graylink::wan {
namespace {

constexpr double kTendSeconds = 0.1;
constexpr size_t kTransfersPerBatch = 5000;

}  // namespace

int64_t fresh_id() {
  return id_of(std::to_string(entropy()));
}

Recorder::Recorder(const Sites& sites, const std::string& host, bool hooks_kernel)
    : sites_(sites), host_(host), aggregator_(sites, host, entropy()) {
  if (hooks_kernel) kernel_.emplace(sites.jobs, sites.table_rows);
  for (const Service& service : sites.services) {
    if (!service.log.empty()) logs_.emplace_back(sites, service);
  }
}

// A long log goes in batches of its own: one each time, or at the end as many as it takes.
void Recorder::read_logs(const Sink& sink, const std::function<bool()>& is_backed_up,
                         bool is_last) {
  for (bool more = true; more;) {
    const size_t most = is_backed_up() ? 0 : kTransfersPerBatch;
    for (LogFollower& log : logs_) log.read(transfers_, most, is_last);
    for (Transfer& transfer : transfers_) transfer.labels.host = host_;
    if (transfers_.size() < kTransfersPerBatch) return;
    const int64_t slot_s = sites_.layout.slot_s;
    Batch batch{fresh_id(), slot_of(unix_now(), slot_s), slot_s};
    batch.transfers = std::exchange(transfers_, {});
    sink(batch);
    more = is_last;
  }
}

Batch Recorder::close(int64_t t, const Flows& flows, bool is_whole) {
  Batch batch = aggregator_.close(t, flows, own_addresses(), is_whole);
  batch.transfers = std::exchange(transfers_, {});
  return batch;
}

void Recorder::run(const std::stop_token& stop, const Sink& sink,
                   const std::function<bool()>& is_backed_up) {
  const int64_t slot_s = sites_.layout.slot_s;
  bool is_first = true;
  int64_t t = slot_of(unix_now(), slot_s);
  for (int turn = 0;; ++turn) {
    const double left = std::clamp(static_cast<double>(t + slot_s) - unix_now(), 0.0, kTendSeconds);
    sleep_for(std::chrono::nanoseconds(std::llround(left * 1e9)), stop);
    const bool is_last = stop.stop_requested();
    const int64_t now = slot_of(unix_now(), slot_s);
    if (is_last || now != t) {
      const Flows flows = kernel_ ? kernel_->take() : Flows();
      read_logs(sink, is_backed_up, is_last);
      sink(close(std::exchange(t, now), flows, !std::exchange(is_first, false) && !is_last));
      if (is_last) return;
      turn = 0;
    } else {
      if (kernel_) kernel_->tend();
      if (turn % 10 == 0) read_logs(sink, is_backed_up, false);
    }
  }
}

}  // namespace graylink::wan
