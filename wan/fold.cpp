#include "wan/fold.hpp"

#include <algorithm>
#include <map>
#include <tuple>

namespace graylink::wan {
namespace {

// A sum stays in the slot of its heaviest part, and yields to that slot's claim.
std::vector<Usage> folded(std::vector<Usage> rows, FoldLevel level, int64_t period_s) {
  std::ranges::stable_sort(rows, std::greater(), &Usage::bytes);
  std::map<std::tuple<int64_t, Labels, std::string, int64_t, int64_t, bool>, Usage> sums;
  for (Usage& row : rows) {
    Labels& labels = row.labels;
    for (std::string* detail : {&labels.file, &labels.mount, &labels.program}) {
      if (!detail->empty()) *detail = kOther;
    }
    if (level >= FoldLevel::no_owners && labels.user != kOwnerPending) {
      labels.user = kOther;
      labels.workflow.clear();
    }
    const auto [sum, is_new] = sums.try_emplace(
        {row.t / period_s, labels, row.peer, row.port, row.outbound, row.yields_to != 0}, row);
    if (is_new) continue;
    sum->second.bytes += row.bytes;
    sum->second.variance += row.variance;
  }
  rows.clear();
  for (auto& [key, row] : sums) rows.push_back(std::move(row));
  return rows;
}

}  // namespace

Batch fold(std::span<const Batch> batches, FoldLevel level) {
  Batch all{batches.front().id, batches.back().t, batches.front().slot_s};
  const auto join = [&](auto list) {
    for (const Batch& batch : batches) {
      (all.*list).insert((all.*list).end(), (batch.*list).begin(), (batch.*list).end());
    }
  };
  join(&Batch::usage);
  join(&Batch::pending);
  join(&Batch::nearby);
  join(&Batch::claims);
  join(&Batch::partials);
  join(&Batch::octets);
  if (level < FoldLevel::by_hour) join(&Batch::paths);

  int64_t period_s = 1;
  if (level >= FoldLevel::by_hour) period_s = level == FoldLevel::by_hour ? 3600 : 86'400;
  all.usage = folded(std::move(all.usage), level, period_s);
  all.nearby = folded(std::move(all.nearby), level, period_s);
  // These keep their slots, where a log's lines look for them.
  all.pending = folded(std::move(all.pending), level, 1);
  return all;
}

int64_t bytes_in(const Batch& batch) {
  int64_t bytes = 0;
  for (const Usage& row : batch.usage) bytes += row.bytes;
  for (const Usage& row : batch.pending) bytes += row.bytes;
  for (const Transfer& transfer : batch.transfers) bytes += transfer.bytes;
  return bytes;
}

size_t rows_in(const Batch& batch) {
  size_t rows = 0;
  Batch::each_list(batch, [&](auto, const auto& list) { rows += list.size(); });
  return rows;
}

}  // namespace graylink::wan
