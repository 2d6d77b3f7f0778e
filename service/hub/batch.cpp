#include "service/hub/batch.hpp"

#include <cmath>
#include <sstream>

#include "base/log.hpp"
#include "core/records/record_json.hpp"
#include "core/util/json_reader.hpp"
#include "service/http/body.hpp"
#include "service/http/refusal.hpp"

namespace graylink::service {
namespace {

constexpr size_t kMaxRecords = 500'000;

}  // namespace

std::vector<Record> read_batch(std::string_view body, size_t* text_bytes) {
  std::string text = text_of_body(body);
  if (text_bytes != nullptr) *text_bytes = text.size();
  std::stringbuf input(std::move(text), std::ios::in);
  LineReader lines(input, "the body");
  JsonParser parser;
  BodyBudget budget;
  std::vector<Record> records;
  while (const auto line = lines.next()) {
    if (line->empty() || line->starts_with('#')) continue;
    if (records.size() == kMaxRecords) {
      throw Refusal(413, "the body has more than 500,000 lines; send fewer at a time");
    }
    budget.spend(*line);
    try {
      records.push_back(read_record(parser.parse(*line)));
    } catch (const JsonSyntaxError& error) {
      throw Refusal(400, "line {}, column {}: {}; write one whole JSON object on each line",
                    lines.line_number(), error.column, error.what());
    } catch (const Error& error) {
      throw Refusal(400, "line {}: {}", lines.line_number(), error.what());
    }
  }
  return records;
}

bool lasts(const Record& record) {
  return std::holds_alternative<TopologyRecord>(record) ||
         std::holds_alternative<NicRecord>(record);
}

std::vector<double> read_stored(std::span<const Batch> batches,
                                const std::function<void(Record)>& visit) {
  std::vector<double> damaged;
  for (const Batch& batch : batches) {
    const double arrived = std::round(batch.at.t * 1000) / 1000;
    std::vector<Record> records;
    try {
      records = read_batch(batch.gzipped);
    } catch (const std::runtime_error& error) {
      log::warn("skipping the stored batch of {:.3f}, which is damaged: {}", arrived, error.what());
      damaged.push_back(arrived);
    }
    for (Record& record : records) {
      if (auto* it = std::get_if<Observation>(&record)) it->t = it->t.value_or(arrived);
      if (auto* it = std::get_if<PortRecord>(&record)) it->t = it->t.value_or(arrived);
      visit(std::move(record));
    }
  }
  return damaged;
}

}  // namespace graylink::service
