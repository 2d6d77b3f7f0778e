#include "service/store/clickhouse.hpp"

#include <algorithm>

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <fmt/ranges.h>

#include "base/entropy.hpp"
#include "core/util/error.hpp"
#include "core/util/text.hpp"

namespace graylink::service {
namespace {

std::string database_in(const Url& url) {
  std::string name(header_in(parse_query(url.query), "database"));
  if (name.empty() && url.path.size() > 1) name = url.path.substr(1, url.path.find('/', 1) - 1);
  if (name.empty()) return "graylink";
  if (!std::ranges::all_of(name, [](char c) { return absl::ascii_isalnum(c) || c == '_'; })) {
    throw Error("--db names the database {}; use letters, digits and underscores", quote(name));
  }
  return name;
}

std::string reason_in(const Url& url, unsigned status, std::string_view body) {
  if (const size_t code = body.find("Code: "); code != std::string_view::npos)
    body.remove_prefix(code);
  return fmt::format("{} answered {}: {}", url.origin(), status,
                     printable(body.substr(0, std::min<size_t>(300, body.find('\n')))));
}

}  // namespace

ClickHouse::ClickHouse(const std::string& url, const std::string& authority,
                       std::chrono::seconds timeout)
    : url_(parse_url(url, "--db")),
      database_(database_in(url_)),
      client_(url_, {.tls = {.authority = authority}, .timeout = timeout}) {
  for (const auto& [name, value] : parse_query(url_.query)) {
    if (name != "database") target_ += url_escaped(name) + "=" + url_escaped(value) + "&";
  }
}

void ClickHouse::prepare_to_write() {
  // A user who may not create the database can still use one that exists.
  if (!select("name FROM system.databases WHERE name = " + literal(database_)).more()) {
    run(fmt::format("CREATE DATABASE IF NOT EXISTS `{}`", database_));
  }
  // An asynchronous insert is answered late, or by some profiles before it is written. An old
  // server would refuse the setting that turns them off.
  if (header_in(parse_query(url_.query), "async_insert").empty() &&
      select("name FROM system.settings WHERE name = 'async_insert' AND value != '0'").more()) {
    target_ += "async_insert=0&";
  }
  takes_tokens_ =
      select("name FROM system.settings WHERE name = 'insert_deduplication_token'").more();
  for (const auto& [name, value] : {std::pair{"fsync_after_insert", 1},
                                    {"fsync_part_directory", 1},
                                    {"min_rows_to_fsync_after_merge", 1},
                                    {"non_replicated_deduplication_window", 1000}}) {
    if (select("name FROM system.merge_tree_settings WHERE name = " + literal(name)).more()) {
      table_settings_.emplace_back(name, value);
    }
  }
}

void ClickHouse::make_durable(const std::string& name) {
  if (table_settings_.empty()) return;
  const std::string definition =
      select(fmt::format("engine_full FROM system.tables WHERE database = {} AND name = {}",
                         literal(database_), literal(name)))
          .text();
  std::vector<std::string> missing;
  for (const auto& [setting, value] : table_settings_) {
    if (definition.find(setting) == std::string::npos) {
      missing.push_back(fmt::format("{} = {}", setting, value));
    }
  }
  if (missing.empty()) return;
  run(fmt::format("ALTER TABLE {} MODIFY SETTING {}", table(name), fmt::join(missing, ", ")));
}

bool ClickHouse::has_column(const std::string& name, const std::string& column) {
  return select(fmt::format(
                    "name FROM system.columns WHERE database = {} AND table = {} AND name = {}",
                    literal(database_), literal(name), literal(column)))
      .more();
}

std::string ClickHouse::post(const std::string& target, std::string_view body) {
  HttpResponse response;
  try {
    response = client_.post(target, body);
  } catch (const ConnectionError& error) {
    throw StorageDown(
        fmt::format("{}: {}; check that ClickHouse is running, and that this is "
                    "its HTTP port",
                    url_.origin(), error.what()));
  }
  // A server that sends its progress in headers has said 200 by the time that it fails.
  if (response.status == 200 && response.header("X-ClickHouse-Exception-Code").empty()) {
    return std::move(response.body);
  }
  const std::string reason = reason_in(url_, response.status, response.body);
  if (response.status == 401 || response.status == 403) {
    throw Error("{}; give --db a user and a password that may write", reason);
  }
  throw StorageDown(reason + "; read the server's log");
}

// Without waiting for the end, a failure could come in the middle of an answer that began well.
std::string ClickHouse::run(const std::string& sql) {
  return post(target_ + "wait_end_of_query=1", sql);
}

RowReader ClickHouse::select(const std::string& rest) {
  return RowReader(run("SELECT " + rest + " FORMAT RowBinary"));
}

void ClickHouse::insert_unless_written(const Insert& it) {
  if (!select(fmt::format("1 FROM {} WHERE {} LIMIT 1", table(it.table), it.match)).more()) {
    insert(it);
  }
}

void ClickHouse::insert(std::string_view name, std::string_view rows, const std::string& token) {
  const std::string sql = "INSERT INTO " + table(name) + " FORMAT RowBinary";
  std::string target = target_;
  // With no token of its own, an insert would be taken for an earlier one of the same rows.
  if (takes_tokens_) {
    target += fmt::format("insert_deduplication_token={}&",
                          token.empty() ? std::to_string(entropy()) : url_escaped(token));
  }
  const std::string answer = post(target + "query=" + url_escaped(sql), rows);
  // An insert's answer is empty unless it failed.
  if (!answer.empty()) throw StorageDown(reason_in(url_, 200, answer) + "; read the server's log");
}

std::string ClickHouse::table(std::string_view name) const {
  return fmt::format("`{}`.{}", database_, name);
}

std::string ClickHouse::literal(const std::string& text) {
  return fmt::format("unhex('{}')", absl::BytesToHexString(text));
}

}  // namespace graylink::service
