// The ledger's sums, in which each byte counts once.
#include <algorithm>
#include <cmath>

#include "service/wan/sql.hpp"
#include "wan/log_lines.hpp"
#include "wan/pending.hpp"

namespace graylink::wan {
namespace {

// The rows of the end that accepted a connection name their own host as the server.
constexpr std::string_view kAccepted = "yields_to != 0 AND server != peer";
constexpr std::string_view kOpened = "(via = 'nfs' OR server = peer)";

std::optional<Group> group_of(const Labels& labels, const Query& query) {
  Group group(query.keys.size());
  bool passes = true;
  Labels::each(labels, [&](const char* name, const std::string& value) {
    for (size_t i = 0; i < group.size(); ++i) {
      if (query.keys[i] == name) group[i] = value;
    }
    for (const auto& [key, wanted] : query.filters) passes &= key != name || wanted.contains(value);
  });
  return passes ? std::optional(group) : std::nullopt;
}

Endpoint endpoint_in(std::span<const Tables::Value> values) {
  return {std::get<std::string>(values[0]),
          std::get<int64_t>(values[1]),
          {std::get<std::string>(values[2]), std::get<std::string>(values[3])}};
}

}  // namespace

std::string Ledger::counted(Range range) const {
  return fmt::format("{0} AND yields_to NOT IN (SELECT id FROM {1} WHERE {0})", within(range),
                     tables_->name("wan_claims"));
}

// Sums the usage that meets a condition by the query's keys and step, and by `more` columns, whose
// values `visit` gets.
void Ledger::sum_usage(const Query& query, std::string condition,
                       std::span<const Tables::Column> more, const SumVisitor& visit) {
  std::vector<std::string> groups;
  Tables::Row shape{int64_t{0}, 0.0};
  for (const std::string& key : query.keys) {
    groups.push_back('`' + key + '`');
    shape.emplace_back(std::string());
  }
  if (query.step_s > 0) {
    groups.push_back(fmt::format("t - t % {}", query.step_s));
    shape.emplace_back(int64_t{0});
  }
  for (const auto& [column, type] : more) {
    groups.push_back(column);
    shape.push_back(type);
  }
  for (const auto& [key, values] : query.filters) {
    std::vector<std::string> literals;
    for (const std::string& value : values) literals.push_back(tables_->literal(value));
    condition += fmt::format(" AND `{}` IN ({})", key, fmt::join(literals, ", "));
  }
  const std::string sql =
      fmt::format("sum(bytes), sum(variance), {0} FROM {1} WHERE {2} GROUP BY {0}",
                  fmt::join(groups, ", "), tables_->name("wan_usage"), condition);
  tables_->select(sql, shape, [&](Tables::Row& row) {
    Group group;
    for (size_t i = 0; i < query.keys.size(); ++i)
      group.push_back(std::get<std::string>(row[2 + i]));
    const int64_t step = query.step_s > 0 ? std::get<int64_t>(row[2 + group.size()]) : 0;
    visit({step, std::move(group)},
          {static_cast<double>(std::get<int64_t>(row[0])), std::get<double>(row[1])},
          std::span(row).last(more.size()));
  });
}

// What both ends saw of each endpoint that has rows which no claim covers. It reaches two slots
// past the range, so that a slot's total does not depend on the range that it is asked in.
EndpointCounts Ledger::count_endpoints(Range range) {
  range = {range.since - 2 * layout_.slot_s, range.until + 2 * layout_.slot_s};
  EndpointCounts counts;
  const auto sum = [&](const char* table, const char* address, const std::string& condition,
                       int64_t EndCounts::* part) {
    const std::string keys = fmt::format("t, {}, port, from_site, to_site", address);
    const std::string text;
    tables_->select(fmt::format("sum(bytes), {0} FROM {1} WHERE {2} GROUP BY {0}", keys,
                                tables_->name(table), condition),
                    {int64_t{0}, int64_t{0}, text, int64_t{0}, text, text}, [&](Tables::Row& row) {
                      const Endpoint endpoint = endpoint_in(std::span(row).subspan(2));
                      if (part != &EndCounts::unclaimed && !counts.contains(endpoint)) return;
                      counts[endpoint][std::get<int64_t>(row[1])].*part +=
                          std::get<int64_t>(row[0]);
                    });
  };
  sum("wan_usage", "server", fmt::format("{} AND {}", kAccepted, counted(range)),
      &EndCounts::unclaimed);
  if (counts.empty()) return counts;
  sum("wan_usage", "server", fmt::format("{} AND {}", kAccepted, within(range)),
      &EndCounts::accepted);
  for (const char* table : {"wan_usage", "wan_pending"}) {
    sum(table, "peer", fmt::format("{} AND {}", kOpened, counted(range)), &EndCounts::opened);
  }
  return counts;
}

void Ledger::add_usage(const Query& query, Totals& totals) {
  sum_usage(query, counted(query.range), {}, [&](const Totals::key_type& key, Amount amount, auto) {
    totals[key].bytes += amount.bytes;
    totals[key].variance += amount.variance;
  });

  const auto repeats = repeated_shares(count_endpoints(query.range), layout_.slot_s);
  if (repeats.empty()) return;
  const std::string text;
  const std::array<Tables::Column, 5> place{{{"t", int64_t{0}},
                                             {"server", text},
                                             {"port", int64_t{0}},
                                             {"from_site", text},
                                             {"to_site", text}}};
  sum_usage(query, fmt::format("{} AND {}", kAccepted, counted(query.range)), place,
            [&](const Totals::key_type& key, Amount amount, std::span<const Tables::Value> at) {
              const auto share =
                  repeats.find({endpoint_in(at.subspan(1)), std::get<int64_t>(at[0])});
              if (share != repeats.end())
                totals[key].bytes -= std::round(share->second * amount.bytes);
            });
}

// What the far ends counted of the rest of a slot in which a recorder started or stopped.
void Ledger::add_unrecorded_parts(const Query& query, Totals& totals) {
  if (!tables_->has("wan_partials")) return;  // a ledger that only the first release has written
  using Key = std::tuple<int64_t, std::string, std::string>;  // a claim and a direction
  std::map<Key, double> told;
  for (const Partial& it : read<Partial>(*tables_, "wan_partials", within(query.range))) {
    told[{it.claim, it.from_site, it.to_site}] += static_cast<double>(it.bytes);
  }
  if (told.empty()) return;
  const std::string condition = fmt::format(
      "t IN (SELECT t FROM {0} WHERE {1}) AND yields_to IN (SELECT claim FROM {0} WHERE {1})",
      tables_->name("wan_partials"), within(query.range));
  const std::array<Tables::Column, 3> place{
      {{"yields_to", int64_t{0}}, {"from_site", std::string()}, {"to_site", std::string()}}};
  const auto key_of = [](std::span<const Tables::Value> at) {
    return Key{std::get<int64_t>(at[0]), std::get<std::string>(at[1]),
               std::get<std::string>(at[2])};
  };
  std::map<Key, double> yielded;
  sum_usage({}, condition, place,
            [&](const auto&, Amount amount, auto at) { yielded[key_of(at)] = amount.bytes; });
  sum_usage(query, condition, place, [&](const Totals::key_type& key, Amount amount, auto at) {
    const double all = yielded[key_of(at)];
    const double rest = all - told[key_of(at)];
    if (rest > 0) totals[key].bytes += std::round(amount.bytes * rest / all);
  });
}

void Ledger::add_services(const Query& query, Totals& totals) {
  const auto [since, until] = query.range;
  const int64_t slot_s = layout_.slot_s;
  const int64_t slack = slot_s + std::llround(kLogSlackS);
  const std::vector<Transfer> transfers = read<Transfer>(
      *tables_, "wan_transfers",
      fmt::format(
          "{} AND began < {}",
          within({since - slack, until + slack + std::llround(LogLines::kLongestTransferS)}),
          until + slack));
  Range touched = query.range;
  for (const Transfer& transfer : transfers) {
    touched = {std::min(touched.since, slot_of(transfer.began, slot_s)),
               std::max(touched.until, transfer.t + slot_s)};
    const std::optional<Group> group = group_of(transfer.labels, query);
    const int64_t last = std::min(until - 1, transfer.t);
    for (int64_t t = std::max(since, slot_of(transfer.began, slot_s)); group && t <= last;) {
      const int64_t step = step_of(t, query.step_s);
      const int64_t next = query.step_s == 0 ? until : std::min(until, step + query.step_s);
      totals[{step, *group}].bytes +=
          static_cast<double>(transfer.bytes) * share_between(transfer, t, next);
      t = next;
    }
  }

  std::vector<Usage> pending =
      read<Usage>(*tables_, "wan_pending", counted(touched), {"bytes", "variance"},
                  {"yields_to", "peer", "port", "outbound"});
  explain(pending, transfers, slot_s);
  for (const Usage& row : pending) {
    const std::optional<Group> group = group_of(row.labels, query);
    if (!group || row.bytes == 0 || row.t < since || row.t >= until) continue;
    Amount& amount = totals[{step_of(row.t, query.step_s), *group}];
    amount.bytes += static_cast<double>(row.bytes);
    amount.variance += row.variance;
    amount.pending += static_cast<double>(row.bytes);
  }
}

void Ledger::add_sockets(const Query& query, Totals& totals) {
  add_usage(query, totals);
  add_unrecorded_parts(query, totals);
}

Totals Ledger::totals(const Query& query) {
  Totals totals;
  if (rollups_) {
    rollups_->add(query, totals);
  } else {
    add_sockets(query, totals);
  }
  add_services(query, totals);
  std::erase_if(totals, [](const auto& it) { return it.second.bytes <= 0; });
  return totals;
}

Loads Ledger::loads(Range range, int64_t step_s) {
  const std::vector<Octets> polled = read<Octets>(*tables_, "wan_octets", within(range),
                                                  {"seconds", "octets"}, {"bits_per_second"});
  if (polled.empty()) return {};
  std::map<std::pair<Link, int64_t>, Amount> payloads;
  for (const auto& [key, amount] : totals({range, {"from_site", "to_site"}, {}, layout_.slot_s})) {
    const auto route = layout_.routes.find({key.second[0], key.second[1]});
    if (route == layout_.routes.end()) continue;
    for (const Link& link : route->second) {
      payloads[{link, key.first}].bytes += amount.bytes;
      payloads[{link, key.first}].pending += amount.pending;
    }
  }
  Loads loads;
  const auto slot_s = static_cast<double>(layout_.slot_s);
  for (const Octets& row : polled) {
    const auto it = std::ranges::find(layout_.circuits, row.circuit, &Circuit::name);
    if (it == layout_.circuits.end() || row.seconds <= 0) continue;
    const Link link{it->name, row.from_site, row.from_site == it->a ? it->b : it->a};
    const double once = std::min(1.0, slot_s / row.seconds);  // if several have polled the switch
    const Amount& own = payloads[{link, row.t}];
    loads[link][step_of(row.t, step_s)].add(
        {once * row.seconds, once * row.octets,
         it->bits_per_second > 0 ? it->bits_per_second : row.bits_per_second, own.bytes,
         payloads[{link.reversed(), row.t}].bytes, own.pending});
  }
  return loads;
}

}  // namespace graylink::wan
