#pragma once

#include <functional>

#include "service/store/sqlite.hpp"
#include "service/wan/query.hpp"

namespace graylink::wan {

// The sums of each slot and each hour, kept beside an SQLite ledger's rows so that a question need
// not read millions of them. Triggers mark the slots whose rows change, whoever writes them, and
// those are answered from the rows until they are summed again.
class Rollups {
 public:
  using Summer = std::function<void(const Query&, Totals&)>;  // adds from the rows

  // Gives a ledger the tables and the triggers, unless it has them.
  static void create(const service::Sqlite& db, int64_t slot_s);
  static bool exist(const service::Sqlite& db);

  Rollups(const service::Sqlite& db, int64_t slot_s, Summer from_rows);

  void add(const Query& query, Totals& totals) const;
  bool refresh(Range kept_open) const;

 private:
  std::set<int64_t> stale_slots(Range range) const;
  void write(int kind, int64_t t, const Totals& totals) const;
  void sum_hour(int64_t t) const;

  const service::Sqlite& db_;
  int64_t slot_s_;
  int64_t hour_s_;  // a whole number of slots
  Summer from_rows_;
};

}  // namespace graylink::wan
