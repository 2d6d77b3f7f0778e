#include "wan/rows.hpp"

#include <chrono>
#include <cmath>

#include <absl/hash/hash.h>

#include "core/util/json_reader.hpp"
#include "core/util/json_writer.hpp"
#include "core/util/random.hpp"
#include "wan/log_lines.hpp"

namespace graylink::wan {
namespace {

constexpr uint64_t kLargestWhole = (uint64_t{1} << 53) - 1;
constexpr size_t kMaxTextBytes = 16'384;

void read(const JsonValue& json, int64_t& value) {
  value = static_cast<int64_t>(json.whole(kLargestWhole));
}

void read(const JsonValue& json, double& value) {
  value = json.number(0, 1e36);
}

void read(const JsonValue& json, std::string& value) {
  if (json.text().size() > kMaxTextBytes) json.refuse("give at most 16,384 bytes");
  value = json.text();
}

}  // namespace

int64_t id_of(std::string_view text) {
  uint64_t hash = 0xCBF29CE484222325;  // FNV-1a
  for (const char c : text) hash = (hash ^ static_cast<uint8_t>(c)) * 0x100000001B3;
  return static_cast<int64_t>(mix(hash) % kLargestWhole + 1);
}

int64_t fingerprint(const Transfer& transfer) {
  const Labels& it = transfer.labels;
  return static_cast<int64_t>(absl::HashOf(transfer.began, transfer.ended, transfer.bytes, it.user,
                                           it.program, it.workflow, it.from_site, it.to_site,
                                           it.via, it.server, it.file));
}

int64_t slot_of(double unix_seconds, int64_t slot_s) {
  return static_cast<int64_t>(std::floor(unix_seconds / static_cast<double>(slot_s))) * slot_s;
}

double unix_now() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

std::string to_json_text(const Batch& batch) {
  Json json{
      {"version", Batch::kVersion}, {"id", batch.id}, {"t", batch.t}, {"slot_s", batch.slot_s}};
  Batch::each_list(batch, [&]<class Row>(const char* list, const std::vector<Row>& rows) {
    for (const Row& row : rows) {
      Json& object = json[list].emplace_back(Json::object());
      Row::each(row, [&]<class T>(const char* name, const T& value) {
        if (value != T()) object[name] = value;
      });
      if constexpr (std::same_as<Row, Transfer>) {
        if (row.occurrence != 0) object["occurrence"] = row.occurrence;
      }
    }
  });
  return dump(json);
}

Batch read_batch(std::string_view json) {
  JsonParser parser;
  const JsonValue root = parser.parse(json);
  const JsonValue version = root.at("version");
  if (version.whole(kLargestWhole) != Batch::kVersion) {
    version.refuse("this release reads version 1, so upgrade the hub");
  }
  Batch batch;
  read(root.at("id"), batch.id);
  read(root.at("t"), batch.t);
  batch.slot_s = std::llround(root.at("slot_s").number(1, 3600));
  Batch::each_list(batch, [&]<class Row>(const char* list, std::vector<Row>& rows) {
    const std::optional<JsonValue> items = root.find(list);
    if (!items) return;
    for (const JsonValue& item : items->items()) {
      Row::each(rows.emplace_back(Row{.t = batch.t}), [&](const char* name, auto& value) {
        if (const auto field = item.find(name)) read(*field, value);
      });
      if constexpr (std::same_as<Row, Transfer>) {
        if (const auto field = item.find("occurrence")) read(*field, rows.back().occurrence);
      }
    }
  });
  for (const Transfer& transfer : batch.transfers) {
    const double seconds = transfer.ended - transfer.began;
    if (seconds < 0 || seconds > LogLines::kLongestTransferS || transfer.ended > 1e11 ||
        transfer.t != slot_of(transfer.ended, batch.slot_s)) {
      throw Error("transfer {} has impossible times; it must end in its slot, within a week",
                  transfer.id);
    }
  }
  return batch;
}

}  // namespace graylink::wan
