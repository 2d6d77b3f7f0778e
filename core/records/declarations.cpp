#include "core/records/declarations.hpp"

#include "core/topology/names.hpp"
#include "core/topology/topology_json.hpp"
#include "core/util/json_reader.hpp"
#include "core/util/json_writer.hpp"
#include "core/util/text.hpp"

namespace graylink {

bool read_kind(std::string_view kind, const JsonValue& json, NicRecord& nic) {
  if (kind != "nic") return false;
  nic = {json.at("name").name(),
         {.host = json.name_at("host"),
          .device = json.name_at("device"),
          .ip = name_key(json.name_at("ip")),
          .guid = name_key(json.name_at("guid"))}};
  return true;
}

Json to_json(const NicRecord& nic) {
  Json json = {{"kind", "nic"}, {"name", nic.name}};
  set_known(json, "host", nic.identity.host);
  set_known(json, "device", nic.identity.device);
  set_known(json, "ip", nic.identity.ip);
  set_known(json, "guid", nic.identity.guid);
  return json;
}

bool read_kind(std::string_view kind, const JsonValue& json, AbsenceRecord& absence) {
  if (kind != "absent") return false;
  const auto reason = json.find("reason");
  absence = {json.at("name").name(), std::string(reason ? reason->text() : "")};
  return true;
}

Json to_json(const AbsenceRecord& absence) {
  return {{"kind", "absent"}, {"name", absence.name}, {"reason", absence.reason}};
}

bool read_kind(std::string_view kind, const JsonValue& json, RecordingHeader& header) {
  if (kind != "recording") return false;
  const JsonValue version = json.at("version");
  header.version = version.whole(UINT32_MAX);
  if (header.version > RecordingHeader::kVersion) {
    version.refuse(
        fmt::format("this release reads recordings up to version {}, so upgrade graylink",
                    RecordingHeader::kVersion));
  }
  header.is_of_check = json.name_at("command") == "check";
  header.is_of_collect = json.name_at("command") == "collect";
  return true;
}

Json to_json(const RecordingHeader& header) {
  Json json = {{"kind", "recording"}, {"version", header.version}};
  if (header.is_of_check) json["command"] = "check";
  if (header.is_of_collect) json["command"] = "collect";
  return json;
}

bool read_kind(std::string_view kind, const JsonValue& json, TopologyRecord& record) {
  if (kind != "topology") return false;
  read_topology(json, record.topology);
  return true;
}

Json to_json(const TopologyRecord& record) {
  Json json = {{"kind", "topology"}};
  json.update(to_json(record.topology));
  return json;
}

bool read_kind(std::string_view kind, const JsonValue& /*json*/, UnknownRecord& unknown) {
  unknown.kind = kind;
  return true;
}

Json to_json(const UnknownRecord& unknown) {
  return {{"kind", unknown.kind}};
}

}  // namespace graylink
