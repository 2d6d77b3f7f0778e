#include "core/records/circuit_record.hpp"
#include "core/records/drift_record.hpp"
#include "core/records/driver_record.hpp"
#include "core/records/job_record.hpp"
#include "core/records/path_json.hpp"
#include "core/records/record_json.hpp"
#include "core/topology/topology_json.hpp"
#include "core/util/json_writer.hpp"

namespace graylink {

void set_path(Json& json, const char* key, const std::optional<Path>& path) {
  if (!path) return;
  Json& hops = json[key] = Json::array();
  for (const Hop& hop : *path) {
    if (hop.name.empty()) {
      hops.push_back(nullptr);
    } else if (hop.port.empty()) {
      hops.push_back(hop.name);
    } else {
      hops.push_back({{"switch", hop.name}, {"port", hop.port}});
    }
  }
}

namespace {

Json json_of(const Observation& o) {
  Json json;
  if (o.kind == Observation::Kind::probe) json["kind"] = "probe";
  set_known(json, "t", o.t);
  set_known(json, "interval_s", o.interval_s);
  json["src"] = o.src;
  json["dst"] = o.dst;
  set_known(json, "sport", o.sport);
  set_known(json, "return_sport", o.return_sport);
  set_known(json, "flow_label", o.flow_label);
  set_known(json, "size", o.size);
  set_known(json, "tclass", o.tclass);
  if (o.sent > 0) {
    json["sent"] = o.sent;
    json["lost"] = o.lost;
  }
  set_known(json, "lost_forward", o.lost_forward);
  set_known(json, "lost_return", o.lost_return);
  if (o.lost_in_runs > 0) json["lost_in_runs"] = o.lost_in_runs;
  if (o.clock != Observation::Clock::unstated) {
    json["clock"] = o.clock == Observation::Clock::hardware ? "hardware" : "software";
  }
  set_known(json, "rtt_us", o.rtt_us);
  set_known(json, "responder_us", o.responder_us);
  set_known(json, "prober_us", o.prober_us);
  set_path(json, "path", o.path);
  set_path(json, "return_path", o.return_path);
  return json;
}

Json json_of(const PortRecord& port) {
  return to_json(port);
}

Json json_of(const NicRecord& nic) {
  Json json = {{"kind", "nic"}, {"name", nic.name}};
  set_known(json, "host", nic.identity.host);
  set_known(json, "device", nic.identity.device);
  set_known(json, "ip", nic.identity.ip);
  set_known(json, "guid", nic.identity.guid);
  return json;
}

Json json_of(const AbsenceRecord& absence) {
  return {{"kind", "absent"}, {"name", absence.name}, {"reason", absence.reason}};
}

Json json_of(const RecordingHeader& header) {
  return {{"kind", "recording"}, {"version", header.version}};
}

Json json_of(const TopologyRecord& record) {
  Json json = {{"kind", "topology"}};
  json.update(to_json(record.topology));
  return json;
}

template <class T>
Json json_of(const Boxed<T>& boxed) {
  return subject_json(*boxed);
}

Json json_of(const UnknownRecord& unknown) {
  return {{"kind", unknown.kind}};
}

}  // namespace

Json to_json(const Record& record) {
  return std::visit([](const auto& content) { return json_of(content); }, record);
}

std::string to_line(const Record& record) {
  return dump(to_json(record)) + '\n';
}

}  // namespace graylink
