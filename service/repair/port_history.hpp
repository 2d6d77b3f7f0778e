#pragma once

#include <deque>
#include <functional>
#include <mutex>
#include <set>

#include <absl/container/flat_hash_map.h>

#include "service/repair/cable.hpp"
#include "service/repair/port_series.hpp"
#include "service/store/store.hpp"

namespace graylink::service {

// What is remembered of one port. Times are Unix seconds.
struct PortPast {
  struct Swap {
    double t = 0;
    std::string serial;  // of the module that was taken out
  };

  // Error ratios, each weighed by its interval.
  struct Errors {
    double sum = 0;
    double seconds = 0;

    std::optional<double> ratio_since(const Errors& then) const {
      if (seconds <= then.seconds) return std::nullopt;
      return (sum - then.sum) / (seconds - then.seconds);
    }
  };

  CableEnd place;  // a NIC has no port's name
  std::string module;
  std::string serial;
  std::optional<double> rx_low_dbm;  // the module's own warning limits
  std::optional<double> tx_low_dbm;
  std::optional<double> max_celsius;
  PortSeries series;          // of this module alone
  std::vector<double> downs;  // the latest link-downs
  std::vector<Swap> swaps;
  Errors errors;  // since the hub started
};

// Keeps each port's gauges, link-downs and modules. Any thread may call any method.
class PortHistory {
 public:
  static constexpr size_t kMaxPorts = 500'000;
  static constexpr size_t kMaxDowns = 32;
  static constexpr size_t kMaxSwaps = 8;

  explicit PortHistory(Store& store);

  // Records name their ports as this fabric does, from now on.
  void move_to(const std::shared_ptr<const Topology>& fabric);
  void add(const PortRecord& record, double t);

  std::optional<PortPast> find(const CableEnd& end) const;
  // `visit` must not call this history.
  void for_each(const std::function<void(const PortPast&)>& visit) const;
  void for_each_with_downs(const std::function<void(const PortPast&)>& visit) const;

  // It rises with each link-down and each new module.
  uint64_t revision() const;

  // Adds the pages that have such news, and the `more` others that have waited longest.
  void save(Changes& changes, size_t more);

 private:
  // The sums of the latest day.
  struct Today {
    int32_t day = 0;
    PortPast::Errors began;
    float seconds = 0;
    std::array<float, gauges::kFecBins.lanes> bins{};
    double sampled = 0;  // when the series last had them
  };

  struct Entry {
    PortPast past;
    Today today;
    uint32_t page = 0;
  };

  Entry* entry_of(const PortRecord& record);
  Entry& add_entry(const CableEnd& place);
  void note_module(Entry& entry, const PortRecord& record, double t);
  void touch(const Entry& entry, bool is_news);

  mutable std::mutex mutex_;
  std::shared_ptr<const Topology> fabric_ = std::make_shared<const Topology>();
  std::deque<Entry> entries_;
  absl::flat_hash_map<std::string, Entry*> by_key_;
  absl::flat_hash_map<std::pair<std::string, std::string>, Entry*> as_reported_;
  std::set<const Entry*> with_downs_;
  std::vector<bool> is_unsaved_;  // by page
  std::set<uint32_t> pages_with_news_;
  uint32_t next_page_ = 0;
  uint64_t revision_ = 0;
};

}  // namespace graylink::service
