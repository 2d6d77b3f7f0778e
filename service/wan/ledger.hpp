#pragma once

#include "service/store/tables.hpp"
#include "service/wan/rollups.hpp"
#include "wan/both_ends.hpp"
#include "wan/rows.hpp"

namespace graylink::wan {

// The bytes between sites, each counted once. Rows are only ever added, and which end counts is
// settled when they are read, so it does not matter in what order, or how late, reports come.
// For one thread at a time. Every method may throw StorageDown or Error.
class Ledger {
 public:
  // To write. The layout is kept for readers.
  Ledger(const service::StoreSettings& store, Layout layout);

  // To read.
  explicit Ledger(const service::StoreSettings& store);

  Ledger(const Ledger&) = delete;
  Ledger& operator=(const Ledger&) = delete;

  const Layout& layout() const { return layout_; }
  const Circuit& circuit(const Link& link) const;

  // Leaves out the batches and the transfers that it has already.
  void add(std::span<const Batch> batches);
  void add(const Action& action);
  void prune(int64_t before);
  // Sums up a few of the slots that have changed, but none of `kept_open`. Returns whether there
  // were any.
  bool roll_up(Range kept_open);
  // Those that the reports of this moment still change.
  Range open_slots() const;
  // The end of the last slot that hosts have had time to report.
  int64_t reported_until(double now) const;

  // The last slot of the range that has switch counters.
  std::optional<int64_t> last_polled(Range range);
  Totals totals(const Query& query);
  Loads loads(Range range, int64_t step_s);
  std::vector<PathSample> paths(Range range);
  std::vector<Action> actions(Range range);

  // All that a program's own sockets moved, whichever end counts it, summed over time and hosts.
  std::vector<Usage> peers(const std::string& program, Range range);

 private:
  using SumVisitor =
      std::function<void(const Totals::key_type&, Amount, std::span<const service::Tables::Value>)>;

  void open_rollups();
  std::set<int64_t> known(const std::string& table, const std::vector<int64_t>& ids);
  std::vector<const Transfer*> unknown_transfers(std::span<const Batch* const> batches);
  std::string counted(Range range) const;
  void sum_usage(const Query& query, std::string condition,
                 std::span<const service::Tables::Column> more, const SumVisitor& visit);
  EndpointCounts count_endpoints(Range range);
  void add_sockets(const Query& query, Totals& totals);
  void add_usage(const Query& query, Totals& totals);
  void add_unrecorded_parts(const Query& query, Totals& totals);
  void add_services(const Query& query, Totals& totals);

  std::unique_ptr<service::Tables> tables_;
  Layout layout_;
  std::optional<Rollups> rollups_;
};

}  // namespace graylink::wan
