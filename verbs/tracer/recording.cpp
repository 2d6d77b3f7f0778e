#include "verbs/tracer/recording.hpp"

#include <cmath>
#include <set>

#include "core/records/record_json.hpp"
#include "core/util/json_reader.hpp"
#include "core/util/json_writer.hpp"
#include "core/util/text.hpp"
#include "verbs/tracer/names.hpp"

namespace graylink::tracer {
namespace {

constexpr std::string_view kStartKind = "trace_recording";
constexpr std::string_view kCallKind = "trace_call";
constexpr std::string_view kEndKind = "trace_end";
constexpr uint64_t kMaxTitleLines = 1000;

std::string arguments_of(const CallEvent& event) {
  const Object& it = event.request;
  std::string text;
  const auto add = [&](bool is_known, std::string_view name, const std::string& value) {
    if (is_known) text += fmt::format("{}{}={}", text.empty() ? "" : " ", name, value);
  };
  add(event.call.verb == kCreateQp, "type", qp_type_name(it.qp_type));
  add(it.state != kNoState, "state", state_name(it.state));
  add(it.mask != 0, "mask", fmt::format("{:#x}", it.mask));
  add(it.has_gid != 0, "gid_index", std::to_string(it.gid_index));
  add(it.length != 0, "bytes", std::to_string(it.length));
  add(it.type == kCq && it.number != 0, "entries", std::to_string(it.number));
  return text;
}

std::string text_at(const JsonValue& json, std::string_view key) {
  const auto value = json.find(key);
  return value ? std::string(value->text()) : "";
}

RecordedCall read_call(const JsonValue& json) {
  RecordedCall call{.t = json.at("t").number(0, kMaxSeconds),
                    .took_us = json.at("took_us").number(0, kMaxSeconds),
                    .pid = static_cast<uint32_t>(json.at("pid").whole(UINT32_MAX)),
                    .tid = static_cast<uint32_t>(json.at("tid").whole(UINT32_MAX))};
  call.program = json.name_at("program");
  call.device = json.name_at("device");
  call.verb = json.at("verb").name();
  call.arguments = json.name_at("arguments");
  call.handle = json.whole_at<uint32_t>("handle");
  call.error = json.name_at("errno");
  call.function = json.name_at("function");
  call.syndrome = json.name_at("syndrome");
  call.qpn = json.whole_at<uint32_t>("qpn");
  call.peer_qpn = json.whole_at<uint32_t>("peer_qpn");
  call.peer = json.name_at("peer");
  return call;
}

RecordingStart read_start(const JsonValue& json) {
  const JsonValue version = json.at("version");
  if (version.whole(UINT32_MAX) > RecordingStart::kVersion) {
    version.refuse(fmt::format("this release reads up to version {}, so upgrade graylink",
                               RecordingStart::kVersion));
  }
  RecordingStart start;
  start.host = json.name_at("host");
  start.kernel = json.name_at("kernel");
  start.firmware = text_at(json, "firmware");
  return start;
}

double to_microsecond(double seconds) {
  return std::round(seconds * 1e6) / 1e6;
}

}  // namespace

std::string RecordedCall::text() const {
  return fmt::format("{}({}) = {}{}{}", verb, arguments, error.empty() ? "0" : error,
                     function.empty() ? "" : " in " + function,
                     syndrome.empty() ? "" : ", syndrome " + syndrome);
}

RecordedCall recorded_call(const CallEvent& event, Epoch epoch) {
  RecordedCall call{.t = to_microsecond(epoch.at(event.call.began_ns)),
                    .took_us = static_cast<double>(event.call.took_ns) / 1e3,
                    .pid = event.pid,
                    .tid = event.tid};
  call.program = text_of(event.program);
  call.verb = verb_name(event.call.verb);
  call.arguments = arguments_of(event);
  call.error = errno_name(event.call.error);
  if (event.request.has_handle != 0) call.handle = event.request.handle;
  if (event.call.verb == kCreateQp && event.call.error == 0) call.qpn = event.request.number;
  if (event.request.peer_qpn != 0) call.peer_qpn = event.request.peer_qpn;
  call.peer = peer_name(event.request);
  if (event.inner_failures.opcode != 0)
    call.syndrome = fmt::format("{:#x}", event.inner_failures.syndrome);
  return call;
}

std::string line_of(const RecordingStart& start) {
  return dump({{"kind", kStartKind},
               {"version", RecordingStart::kVersion},
               {"host", start.host},
               {"kernel", start.kernel},
               {"firmware", start.firmware}}) +
         '\n';
}

std::string line_of(const RecordedCall& call) {
  Json json = {{"kind", kCallKind}, {"t", call.t},     {"took_us", call.took_us},
               {"pid", call.pid},   {"tid", call.tid}, {"verb", call.verb}};
  set_known(json, "arguments", call.arguments);
  set_known(json, "handle", call.handle);
  set_known(json, "qpn", call.qpn);
  set_known(json, "peer_qpn", call.peer_qpn);
  set_known(json, "peer", call.peer);
  set_known(json, "errno", call.error);
  set_known(json, "function", call.function);
  set_known(json, "syndrome", call.syndrome);
  set_known(json, "program", call.program);
  set_known(json, "device", call.device);
  return dump(json) + '\n';
}

std::string line_of(const DriverRecord& event) {
  return dump(to_json(event)) + '\n';
}

std::string last_line(uint64_t lost_calls) {
  return dump({{"kind", kEndKind}, {"lost_calls", lost_calls}}) + '\n';
}

RecordingFacts read_recording(LineReader& lines,
                              const std::function<void(const RecordedCall&)>& on_call,
                              const std::function<void(const DriverRecord&)>& on_event) {
  RecordingFacts facts{.name = lines.name()};
  JsonParser parser;
  bool has_started = false;
  while (const auto line = lines.next()) {
    if (!has_started && lines.line_number() > kMaxTitleLines) break;
    if (line->empty() || line->starts_with('#') || is_paste_trailer(*line)) continue;
    if (!has_started && !line->starts_with('{')) continue;
    try {
      const JsonValue json = parser.parse(*line);
      const std::string kind = name_key(json.name_at("kind"));
      if (kind == kStartKind) {
        if (has_started) throw Error("a second recording begins here; give each run its own file");
        facts.start = read_start(json);
        has_started = true;
      } else if (!has_started) {
        break;
      } else if (kind == kCallKind) {
        on_call(read_call(json));
      } else if (kind == kEndKind) {
        facts.lost_calls = json.whole_at<uint64_t>("lost_calls").value_or(0);
        facts.is_whole = true;
      } else if (DriverRecord event; read_kind(kind, json, event)) {
        on_event(event);
      }
    } catch (const JsonSyntaxError& error) {
      if (lines.unterminated()) break;  // the tracer was killed as it wrote
      throw Error("{}:{}:{}: {}; keep one whole JSON object on each line", lines.name(),
                  lines.line_number(), error.column, error.what());
    } catch (const Error& error) {
      throw Error("{}:{}: {}", lines.name(), lines.line_number(), error.what());
    }
  }
  if (!has_started) {
    throw Error(
        "{}: this is not a recording of calls; make one with `graylink trace --record FILE`",
        lines.name());
  }
  return facts;
}

RecordingFacts export_recording(LineReader& lines,
                                const std::function<void(std::string_view)>& write) {
  std::optional<double> origin;  // a double of Unix microseconds has no room for fractions
  std::set<uint32_t> named;
  const auto put = [&](double t, Json event) {
    write(origin ? ",\n" : "{\"traceEvents\":[\n");
    if (!origin) origin = std::floor(t) - 60;  // calls are in the order of their returns
    event["ts"] = std::max(std::round((t - *origin) * 1e6), 0.0);
    write(dump(event));
  };
  const auto on_call = [&](const RecordedCall& call) {
    if (named.insert(call.pid).second) {
      put(call.t, {{"ph", "M"},
                   {"name", "process_name"},
                   {"pid", call.pid},
                   {"args", {{"name", call.program}}}});
    }
    Json arguments = Json::object();
    set_known(arguments, "arguments", call.arguments);
    set_known(arguments, "handle", call.handle);
    set_known(arguments, "device", call.device);
    set_known(arguments, "errno", call.error);
    set_known(arguments, "function", call.function);
    set_known(arguments, "syndrome", call.syndrome);
    put(call.t, {{"ph", "X"},
                 {"name", call.verb},
                 {"cat", call.error.empty() ? "call" : "failed"},
                 {"pid", call.pid},
                 {"tid", call.tid},
                 {"dur", call.took_us},
                 {"args", arguments}});
  };
  const auto on_event = [&](const DriverRecord& event) {
    const uint32_t pid = event.pid.value_or(0);
    put(event.parted.value_or(event.t.value_or(0)),
        {{"ph", "i"},
         {"s", "p"},
         {"name", event.what()},
         {"cat", name_of(event.event)},
         {"pid", pid},
         {"tid", event.tid.value_or(pid)},
         {"args", {{"cause", event.cause}, {"next_step", event.next_step}}}});
  };
  RecordingFacts facts = read_recording(lines, on_call, on_event);
  write(origin ? "\n]" : "{\"traceEvents\":[]");
  const Json about = {{"host", facts.start.host},
                      {"kernel", facts.start.kernel},
                      {"firmware", facts.start.firmware},
                      {"origin", origin.value_or(0)}};
  write(",\"metadata\":" + dump(about) + "}\n");
  return facts;
}

}  // namespace graylink::tracer
