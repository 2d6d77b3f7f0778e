#pragma once

#include <array>
#include <atomic>
#include <condition_variable>
#include <mutex>
#include <set>
#include <thread>
#include <vector>

#include <absl/container/flat_hash_set.h>

#include "core/records/record.hpp"
#include "service/hub/clock.hpp"
#include "service/hub/counts.hpp"
#include "service/store/store.hpp"

namespace graylink::service {

// The one thread that writes to the store. Whatever arrives during a commit shares the next one.
class Writer {
 public:
  struct Post {
    std::string body;
    std::string key;
    std::optional<double> age_s;  // given for history
    HttpServer::Reply reply;
  };

  // The records of batches that have become durable.
  struct Accepted {
    std::vector<Record> records;
    std::vector<std::pair<double, PortRecord>>
        past_ports;        // of batches with an age, and their times
    uint64_t batches = 0;  // since the start, these included
  };

  Writer(Store& store, const HubClock& clock, Counts& counts, double retention_s, size_t max_flows);

  // Answers once the batch is durable, or says why it is not. Throws Refusal.
  void submit(Post post);

  // Keeps trying until these are written. `done` is told how the first try went.
  void write(Changes changes, std::function<void(bool)> done = {});

  Accepted take();
  uint64_t batches_accepted() const;
  // The calendar's time when the hub had run for the retention less than now; 0 until it has.
  double expired_until() const { return expired_until_; }

 private:
  struct Parsed {
    Post post;
    Batch batch;
    std::vector<Record> records;
    size_t text_bytes = 0;
    bool is_duplicate = false;
  };

  void run(const std::stop_token& stop);
  void commit(std::vector<Post> posts);
  Parsed parse(Post post);
  void limit_flows(const std::vector<Record>& records);
  void store_new(std::vector<Parsed>& group);
  void accept(Parsed& batch);
  void absorb(Changes changes);
  void prune(double now);
  bool attempt(const std::function<void()>& work);

  Store& store_;
  const HubClock& clock_;
  Counts& counts_;
  const double retention_s_;
  const size_t max_flows_;

  mutable std::mutex mutex_;  // guards the next four
  std::condition_variable_any arrived_;
  std::vector<Post> posts_;
  std::vector<std::pair<Changes, std::function<void(bool)>>> changes_;
  Accepted accepted_;

  std::atomic<double> expired_until_ = 0;
  double next_prune_ = 0;
  Changes backlog_;
  std::string failure_;
  std::set<std::string> uncertain_;  // keys of batches that were refused, but may have been written
  std::array<absl::flat_hash_set<size_t>, 2> flows_;  // hashes of those named lately, and before
  double flows_since_ = 0;
  std::jthread thread_;
};

}  // namespace graylink::service
