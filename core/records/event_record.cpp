#include "core/records/event_record.hpp"

#include <algorithm>
#include <array>

#include "core/util/json_reader.hpp"
#include "core/util/json_writer.hpp"
#include "core/util/text.hpp"

namespace graylink {
namespace {

constexpr std::array kHostEventNames{"logged",         "link_down",   "port_lost",   "flapping",
                                     "no_light",       "bad_signal",  "overheating", "bad_module",
                                     "pcie_corrected", "pcie_failed", "fatal_error"};

}  // namespace

bool read_kind(std::string_view kind, const JsonValue& json, EventRecord& record) {
  if (kind != "host_event") return false;
  const auto* what = std::ranges::find(kHostEventNames, name_key(json.at("what").name()));
  if (what == kHostEventNames.end()) return false;  // of a later release
  const auto text = json.find("text");
  record = {.t = json.number_at("t", 0, 1e11),
            .what = static_cast<EventRecord::What>(what - kHostEventNames.begin()),
            .host = json.name_at("host"),
            .device = json.name_at("device"),
            .text = std::string(text ? text->text().substr(0, EventRecord::kMaxTextBytes) : ""),
            .count = json.whole_at<uint32_t>("count").value_or(1)};
  return true;
}

Json to_json(const EventRecord& record) {
  Json json = {{"kind", "host_event"},
               {"what", kHostEventNames.at(static_cast<size_t>(record.what))}};
  set_known(json, "t", record.t);
  set_known(json, "host", record.host);
  set_known(json, "device", record.device);
  set_known(json, "text", record.text);
  if (record.count != 1) json["count"] = record.count;
  return json;
}

}  // namespace graylink
