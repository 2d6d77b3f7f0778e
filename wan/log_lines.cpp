#include "wan/log_lines.hpp"

#include <algorithm>
#include <cmath>
#include <regex>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>

#include "core/util/csv.hpp"
#include "core/util/document.hpp"
#include "core/util/json_reader.hpp"
#include "core/util/text.hpp"
#include "core/util/time_text.hpp"

namespace graylink::wan {
namespace {

constexpr size_t kMaxLabelBytes = 4096;
constexpr size_t kMaxRemembered = 100'000;

// A name with dots may be a path into nested objects.
// NOLINTNEXTLINE(misc-no-recursion): no deeper than the parser allows
std::string text_in(const JsonValue& object, std::string_view name) {
  if (const std::optional<JsonValue> value = object.find(name)) {
    try {
      return std::string(trim(value->text()));
    } catch (const Error&) {
      return fmt::format("{}", value->number(0, 1e19));
    }
  }
  const std::optional<JsonValue> inner = object.find(take_until(name, "."));
  return inner && inner->is_object() ? text_in(*inner, name) : "";
}

std::optional<double> number_in(std::string_view text, double most) {
  double number = 0;
  const bool fits = absl::SimpleAtod(std::string(text), &number) && number >= 0 && number <= most;
  return fits ? std::optional(number) : std::nullopt;
}

// "1,400" and "1 400" are whole numbers. "1.400" may be one too, and "1.4" is in some other unit.
std::optional<double> bytes_in(std::string_view text) {
  static const std::regex kGrouped("\\d{1,3}((,|'| |\xC2\xA0|\xE2\x80\xAF)\\d{3})+");
  static const std::regex kInDoubt(R"([1-9]\d{0,2}\.\d{3})");
  std::string digits(text.substr(0, 64));
  if (!std::ranges::all_of(digits, absl::ascii_isdigit)) {
    if (std::regex_match(digits, kInDoubt)) return std::nullopt;
    if (std::regex_match(digits, kGrouped)) std::erase_if(digits, std::not_fn(absl::ascii_isdigit));
  }
  const std::optional<double> number = number_in(digits, 9e15);
  return number && *number == std::floor(*number) ? number : std::nullopt;
}

}  // namespace

// Duplicate lines have the same time, so they are never far apart.
int64_t LogLines::occurrence_of(const Transfer& transfer) {
  auto& [latest, before] = seen_;
  if (latest.size() == kMaxRemembered) before = std::exchange(latest, {});
  const int64_t key = fingerprint(transfer);
  const auto earlier = before.find(key);
  return ++latest.try_emplace(key, earlier == before.end() ? 0 : earlier->second).first->second;
}

std::string LogLines::column(const std::string& ours) const {
  const auto mapped = service_->columns.find(ours);
  return mapped == service_->columns.end() ? ours : mapped->second;
}

// A header is a line that has the name of the column of bytes, and of one other.
bool LogLines::take_header(std::string_view line) {
  for (const char delimiter : {',', ';', '\t'}) {
    std::string_view rest = line;
    CsvRow cells = take_row(rest, delimiter).value_or(CsvRow{});
    for (std::string& cell : cells) cell = lower(cell);
    const auto has = [&](const char* ours) {
      return std::ranges::count(cells, lower(column(ours))) > 0;
    };
    if (!has("bytes") || !(has("start") || has("end"))) continue;
    header_ = std::move(cells);
    delimiter_ = delimiter;
    return true;
  }
  return false;
}

LogLines::Values LogLines::csv_values(std::string_view line) const {
  if (header_.empty()) {
    throw Error("this is neither JSON nor under a header with {} and {}; check `columns`",
                quote(column("bytes")), quote(column("end")));
  }
  const std::optional<CsvRow> row = take_row(line, delimiter_);
  if (!row) throw Error("a quotation mark is never closed; close it or remove it");
  const CsvRow& cells = *row;
  if (cells.size() > header_.size() && !cells[header_.size()].empty()) {
    throw Error("it has more cells than the header; put text that holds a delimiter in quotes");
  }
  Values values;
  for (const char* ours : kColumns) {
    const size_t at = std::ranges::find(header_, lower(column(ours))) - header_.begin();
    if (at < std::min(header_.size(), cells.size())) values[ours] = cells[at];
  }
  return values;
}

LogLines::Values LogLines::json_values(std::string_view line) const {
  thread_local JsonParser parser;
  const JsonValue object = parser.parse(line);
  Values values;
  for (const char* ours : kColumns) values[ours] = text_in(object, column(ours));
  return values;
}

std::optional<Transfer> LogLines::transfer_of(Values values) const {
  for (const auto& [ours, value] : service_->fixed) {
    if (values[ours].empty()) values[ours] = value;
  }
  const auto need = [&](const char* ours, std::optional<double> value, std::string_view wanted) {
    if (value) return *value;
    throw Error("{} is {}; give {}, or correct `columns`", quote(column(ours)),
                values[ours].empty() ? "missing" : quote(values[ours]), wanted);
  };
  const auto time = [&](const char* ours) {
    return need(ours, parse_time(values[ours]), "Unix seconds or a time like 2025-01-31T09:00:00Z");
  };
  const auto site = [&](const char* ours) {
    std::string name = sites_->site_called(values[ours]);
    if (name.empty() && !Address::parse(values[ours]))
      need(ours, {}, "an address or a site's name");
    return name;
  };
  const auto label = [&](const char* ours) { return values[ours].substr(0, kMaxLabelBytes); };

  Transfer transfer;
  transfer.bytes =
      std::llround(need("bytes", bytes_in(values["bytes"]), "a whole number in plain digits"));
  const double seconds =
      values["seconds"].empty()
          ? 0
          : need("seconds", number_in(values["seconds"], kLongestTransferS), "a plain number");
  const bool has_start = !values["start"].empty();
  transfer.ended = values["end"].empty() && has_start ? time("start") + seconds : time("end");
  transfer.began = has_start ? time("start") : std::max(0.0, transfer.ended - seconds);
  if (transfer.began > transfer.ended || transfer.ended - transfer.began > kLongestTransferS) {
    throw Error("it ends before it starts, or over a week later; check the columns of time");
  }
  if (transfer.ended > kYear2100) {
    throw Error("it ends after the year 2100; check how {} is written",
                quote(column(values["end"].empty() ? "start" : "end")));
  }
  transfer.t = slot_of(transfer.ended, sites_->layout.slot_s);
  Labels& labels = transfer.labels;
  labels.from_site = site("from");
  labels.to_site = site("to");
  if (labels.from_site.empty() || labels.to_site.empty() || labels.from_site == labels.to_site) {
    return std::nullopt;
  }
  labels.user = label("user");
  labels.program = values["program"].empty() ? service_->name : label("program");
  labels.workflow = label("workflow");
  labels.via = service_->name;
  labels.server = label("server");
  labels.file = label("file");
  if (!values["id"].empty()) {
    transfer.id = id_of(
        fmt::format("{}\n{}\n{}\n{}", service_->name, values["id"], labels.file, transfer.bytes));
  }
  return transfer;
}

std::optional<Transfer> LogLines::read(std::string_view line, uint64_t offset) {
  if (line.starts_with("\xEF\xBB\xBF")) line.remove_prefix(3);
  const std::string_view content = trim(line);
  // A row of data may begin like a comment, or end like a prompt.
  const bool may_be_row =
      std::ranges::count(line, delimiter_) + 1 >= std::max<ptrdiff_t>(2, std::ssize(header_));
  if (content.find_first_not_of(",;\t\" ") == std::string_view::npos ||
      (!may_be_row && (content.starts_with('#') || is_paste_trailer(content)))) {
    return std::nullopt;
  }
  const bool is_json = content.starts_with('{');
  if (!is_json && take_header(line)) return std::nullopt;
  std::optional<Transfer> transfer = transfer_of(is_json ? json_values(content) : csv_values(line));
  if (transfer && transfer->id == 0) {
    // A repeat may have moved to where the first of its kind once was.
    transfer->occurrence = occurrence_of(*transfer);
    const std::string repeat =
        transfer->occurrence > 1 ? fmt::format("\n{}", transfer->occurrence) : "";
    transfer->id = id_of(fmt::format("{}\n{}\n{}{}", service_->name, offset, content, repeat));
  }
  return transfer;
}

}  // namespace graylink::wan
