#include "core/records/observation.hpp"

#include "core/util/json_fields.hpp"
#include "core/util/json_reader.hpp"
#include "core/util/json_writer.hpp"
#include "core/util/text.hpp"

namespace graylink {
namespace {

constexpr uint64_t kMaxPackets = uint64_t{1} << 40;  // a line; sums stay exact in a double
constexpr double kMaxMicroseconds = 1e9;

Hop read_hop(const JsonValue& hop) {
  if (hop.is_null()) return {};
  if (!hop.is_object()) return {.name = hop.name()};
  return {.name = hop.name_at("switch"), .port = hop.name_at("port")};
}

// A list of samples, or one. They may be negative, as differences of software stamps can be.
std::vector<double> times_at(const JsonValue& json, std::string_view key) {
  const auto value = json.find(key);
  std::vector<double> times;
  if (!value) return times;
  for (const JsonValue& item : one_or_more(*value)) {
    if (!item.is_null()) times.push_back(item.number(-kMaxMicroseconds, kMaxMicroseconds));
  }
  return times;
}

Observation::Clock clock_at(const JsonValue& json) {
  const std::string clock = json.name_at("clock");
  if (equal_ignoring_case(clock, "software")) return Observation::Clock::software;
  if (equal_ignoring_case(clock, "hardware")) return Observation::Clock::hardware;
  return Observation::Clock::unstated;
}

Observation read_observation(const JsonValue& json, Observation::Kind kind) {
  Observation o{.kind = kind,
                .t = json.number_at("t", 0, kMaxSeconds),
                .interval_s = json.number_at("interval_s", 0, kMaxSeconds),
                .src = json.at("src").name(),
                .dst = json.at("dst").name(),
                .sport = json.whole_at<uint16_t>("sport"),
                .return_sport = json.whole_at<uint16_t>("return_sport"),
                .flow_label = json.whole_at<uint32_t>("flow_label", 0xFFFFF),
                .size = json.whole_at<uint32_t>("size"),
                .tclass = json.whole_at<uint8_t>("tclass"),
                .lost = json.whole_at("lost", kMaxPackets).value_or(0),
                .lost_forward = json.whole_at("lost_forward", kMaxPackets),
                .lost_return = json.whole_at("lost_return", kMaxPackets),
                .lost_in_runs = json.whole_at("lost_in_runs", kMaxPackets).value_or(0),
                .rtt_us = times_at(json, "rtt_us"),
                .responder_us = times_at(json, "responder_us"),
                .prober_us = times_at(json, "prober_us"),
                .train_us = times_at(json, "train_us"),
                .return_train_us = times_at(json, "return_train_us"),
                .clock = clock_at(json),
                .path = path_at(json, "path"),
                .return_path = path_at(json, "return_path")};
  const auto sent = json.whole_at("sent", kMaxPackets);
  o.sent = sent.value_or(0);
  if (o.lost > o.sent) {
    json.at("lost").refuse(sent ? fmt::format("it cannot be more than \"sent\", {}", o.sent)
                                : "add \"sent\", the count that it is a part of");
  }
  if (o.lost_forward.value_or(0) + o.lost_return.value_or(0) > o.lost) {
    throw Error(R"("lost_forward" and "lost_return" add up to more than "lost"; correct them)");
  }
  if (o.lost_in_runs > o.lost)
    json.at("lost_in_runs").refuse(fmt::format("it cannot be more than \"lost\", {}", o.lost));
  return o;
}

}  // namespace

bool read_kind(std::string_view kind, const JsonValue& json, Observation& o) {
  if (!kind.empty() && kind != "flow" && kind != "probe") return false;
  o = read_observation(json, kind == "probe" ? Observation::Kind::probe : Observation::Kind::flow);
  return true;
}

Json to_json(const Observation& o) {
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
  set_known(json, "train_us", o.train_us);
  set_known(json, "return_train_us", o.return_train_us);
  set_path(json, "path", o.path);
  set_path(json, "return_path", o.return_path);
  return json;
}

std::optional<Path> path_at(const JsonValue& json, std::string_view key) {
  const auto list = json.find(key);
  if (!list) return std::nullopt;
  Path path;
  for (const JsonValue& hop : list->items()) {
    if (path.size() == kMaxPathHops)
      list->refuse(fmt::format("give at most {} hops", kMaxPathHops));
    path.push_back(read_hop(hop));
  }
  return path;
}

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

}  // namespace graylink
