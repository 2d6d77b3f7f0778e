#include "wan/pending.hpp"

#include <algorithm>
#include <cmath>
#include <map>

namespace graylink::wan {
namespace {

using Account = std::tuple<std::string_view, std::string_view, std::string_view>;
using Slots = std::map<int64_t, int64_t>;  // and the bytes in each

Account account_of(const Labels& labels) {
  return {labels.via, labels.from_site, labels.to_site};
}

void spend(Slots& slots, int64_t first, int64_t last, int64_t& bytes) {
  for (auto slot = slots.lower_bound(first);
       bytes > 0 && slot != slots.end() && slot->first <= last;) {
    const int64_t taken = std::min(bytes, slot->second);
    bytes -= taken;
    slot->second -= taken;
    slot = slot->second == 0 ? slots.erase(slot) : std::next(slot);
  }
}

}  // namespace

// Serving the earliest end first from the earliest slot explains as much as can be explained.
void explain(std::span<Usage> pending, std::span<const Transfer> transfers, int64_t slot_s) {
  std::map<Account, Slots> left;
  for (const Usage& row : pending) left[account_of(row.labels)][row.t] += row.bytes;
  std::map<Account, Slots> seen = left;

  std::vector<std::pair<const Transfer*, int64_t>> unspent;
  for (const Transfer& transfer : transfers) unspent.emplace_back(&transfer, transfer.bytes);
  std::ranges::sort(unspent, {}, [](const auto& it) { return it.first->ended; });
  for (const double slack : {0.0, kLogSlackS}) {
    for (auto& [transfer, bytes] : unspent) {
      spend(left[account_of(transfer->labels)], slot_of(transfer->began - slack, slot_s),
            slot_of(transfer->ended + slack, slot_s), bytes);
    }
  }

  // Each row of a slot keeps its share of what is left there, rounded so that the sum is exact.
  for (Usage& row : pending) {
    int64_t& rest = left[account_of(row.labels)][row.t];
    int64_t& whole = seen[account_of(row.labels)][row.t];
    const double share = whole > 0 ? static_cast<double>(rest) / static_cast<double>(whole) : 0;
    whole -= row.bytes;
    row.bytes = std::llround(share * static_cast<double>(row.bytes));
    rest -= row.bytes;
  }
}

double share_between(const Transfer& transfer, int64_t since, int64_t until) {
  const auto done_by = [&](int64_t time) {
    const auto t = static_cast<double>(time);
    if (t <= transfer.began) return 0.0;
    return t >= transfer.ended ? 1 : (t - transfer.began) / (transfer.ended - transfer.began);
  };
  return done_by(until) - done_by(since);
}

}  // namespace graylink::wan
