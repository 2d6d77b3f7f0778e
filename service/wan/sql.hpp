#pragma once

#include <set>
#include <string>
#include <vector>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "service/wan/ledger.hpp"

// The ledger's rows to and from its tables.
namespace graylink::wan {

using service::Tables;

template <class T>
Tables::Row row_of(const T& item) {
  Tables::Row row;
  T::each(item, [&](const char*, const auto& value) { row.emplace_back(value); });
  return row;
}

// Reads rows of a table, summing the columns in `summed` over those that are `left_out`.
template <class T>
std::vector<T> read(Tables& tables, const std::string& table, const std::string& condition,
                    const std::set<std::string_view>& summed = {},
                    const std::set<std::string_view>& left_out = {}) {
  std::vector<std::string> columns;
  std::vector<std::string> groups;
  const T blank;
  T::each(blank, [&](const char* name, const auto&) {
    const bool is_group = !summed.contains(name) && !left_out.contains(name);
    const char* form = summed.contains(name) ? "sum(`{}`)" : "min(`{}`)";
    columns.push_back(fmt::format(fmt::runtime(is_group ? "`{}`" : form), name));
    if (is_group) groups.push_back(columns.back());
  });
  std::string sql =
      fmt::format("{} FROM {} WHERE {}", fmt::join(columns, ", "), tables.name(table), condition);
  if (!summed.empty()) sql += fmt::format(" GROUP BY {}", fmt::join(groups, ", "));
  std::vector<T> items;
  tables.select(sql, row_of(blank), [&](Tables::Row& row) {
    auto cell = row.begin();
    T::each(items.emplace_back(),
            [&]<class V>(const char*, V& value) { value = std::move(std::get<V>(*cell++)); });
  });
  return items;
}

inline std::string within(Range range) {
  return fmt::format("t >= {} AND t < {}", range.since, range.until);
}

}  // namespace graylink::wan
