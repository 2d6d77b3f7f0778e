#include "core/records/record_json.hpp"

#include "core/topology/names.hpp"
#include "core/util/error.hpp"
#include "core/util/json_reader.hpp"
#include "core/util/json_writer.hpp"
#include "core/util/text.hpp"

namespace graylink {
namespace {

constexpr uint64_t kMaxTitleLines = 1000;

template <class T>
bool read_kind(std::string_view kind, const JsonValue& json, Boxed<T>& box) {
  T record;
  if (!read_kind(kind, json, record)) return false;
  box = std::make_shared<const T>(std::move(record));
  return true;
}

template <class T>
const T& content_of(const T& record) {
  return record;  // NOLINT(bugprone-return-const-ref-from-parameter): it is held in a variant
}

template <class T>
const T& content_of(const Boxed<T>& box) {
  return *box;
}

template <class... Kinds>
void read_first_fit(std::string_view kind, const JsonValue& json, std::variant<Kinds...>& record) {
  static_cast<void>((read_kind(kind, json, record.template emplace<Kinds>()) || ...));
}

// Whether a line above the first record is a damaged record and not a title.
bool mentions_a_field(std::string_view line) {
  return line.find(R"("src":)") != std::string_view::npos ||
         line.find(R"("dst":)") != std::string_view::npos;
}

}  // namespace

Record read_record(const JsonValue& json) {
  Record record;
  read_first_fit(name_key(json.name_at("kind")), json, record);
  return record;
}

ReadSummary read_records(LineReader& lines, const std::function<void(const Record&)>& visit) {
  ReadSummary summary;
  JsonParser parser;
  bool is_recording = false;
  uint64_t first_title_line = 0;
  while (const auto line = lines.next()) {
    if (summary.records == 0 && !line->starts_with('{') && !mentions_a_field(*line)) {
      if (first_title_line == 0 && !line->empty()) first_title_line = lines.line_number();
      if (lines.line_number() > kMaxTitleLines && first_title_line > 0) break;
      continue;
    }
    if (line->empty() || line->starts_with('#') || is_paste_trailer(*line)) continue;
    try {
      const Record record = read_record(parser.parse(*line));
      is_recording = is_recording || std::holds_alternative<RecordingHeader>(record);
      visit(record);
      ++summary.records;
    } catch (const JsonSyntaxError& error) {
      summary.cut_off = is_recording && lines.unterminated();
      if (summary.cut_off) break;
      throw Error("{}:{}:{}: {}; write one whole JSON object on each line (`jq -c` does)",
                  lines.name(), lines.line_number(), error.column, error.what());
    } catch (const Error& error) {
      throw Error("{}:{}: {}", lines.name(), lines.line_number(), error.what());
    }
  }
  if (summary.records == 0 && first_title_line > 0) {
    throw Error(
        "{}:{}: this is not a file of observations; give one JSON object a line, as "
        "`graylink check --record` writes",
        lines.name(), first_title_line);
  }
  return summary;
}

Json to_json(const Record& record) {
  return std::visit([](const auto& held) { return to_json(content_of(held)); }, record);
}

std::string to_line(const Record& record) {
  return dump(to_json(record)) + '\n';
}

}  // namespace graylink
