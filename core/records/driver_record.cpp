#include "core/records/driver_record.hpp"

#include <array>

#include "core/util/json_fields.hpp"
#include "core/util/json_writer.hpp"
#include "core/util/text.hpp"

namespace graylink {
namespace {

using Event = DriverRecord::Event;

constexpr std::array<std::string_view, 5> kEvents{"error", "mismatch", "hang", "state",
                                                  "suppressed"};
constexpr std::array<std::string_view, 5> kBlames{"unknown", "application", "configuration",
                                                  "network", "driver"};
constexpr size_t kMaxTextBytes = 1024;
constexpr size_t kMaxListItems = 64;

// A mismatch has its own kind in the field where every other record has the kind of record.
constexpr std::string_view kRecordKind = "trace";

template <class Enum, size_t Size>
std::optional<Enum> named(const std::array<std::string_view, Size>& names, std::string_view name) {
  for (size_t i = 0; i < Size; ++i) {
    if (equal_ignoring_case(name, names.at(i))) return static_cast<Enum>(i);
  }
  return std::nullopt;
}

// Calls visit(key, member) for the fields that are a plain number or text, in their order.
void each_field(auto& it, auto visit) {
  visit("t", it.t);
  visit("verb", it.verb);
  visit("arguments", it.arguments);
  visit("errno", it.error);
  visit("function", it.function);
  visit("seconds", it.seconds);
  visit("object", it.object);
  visit("qpn", it.qpn);
  visit("peer", it.peer);
  visit("peer_qpn", it.peer_qpn);
  visit("handle", it.handle);
  visit("application", it.application);
  visit("kernel", it.kernel);
  visit("parted", it.parted);
  visit("parted_within_s", it.parted_within_s);
  visit("signal", it.signal);
  visit("count", it.count);
  visit("pid", it.pid);
  visit("tid", it.tid);
  visit("program", it.program);
  visit("user", it.user);
  visit("slurm_job", it.slurm_job);
  visit("pod", it.pod);
  visit("host", it.host);
  visit("device", it.device);
  visit("ip", it.ip);
  visit("cause", it.cause);
  visit("next_step", it.next_step);
}

std::string bounded_text(const JsonValue& value) {
  if (value.text().size() > kMaxTextBytes)
    value.refuse(fmt::format("shorten it to {} bytes", kMaxTextBytes));
  return std::string(value.text());
}

struct FieldReader {
  const JsonValue& json;

  void operator()(const char* key, std::string& text) const {
    if (const auto value = json.find(key)) text = bounded_text(*value);
  }
  void operator()(const char* key, std::optional<double>& number) const {
    number = json.number_at(key, 0, kMaxSeconds);
  }
  template <class Whole>
  void operator()(const char* key, std::optional<Whole>& number) const {
    number = json.whole_at<Whole>(key);
  }
};

// Vendors list their syndromes in hexadecimal.
uint32_t read_syndrome(const JsonValue& value) {
  const std::string text = value.name();
  char* end = nullptr;
  const uint64_t number = std::strtoull(text.c_str(), &end, 0);
  if (*end != '\0' || number > UINT32_MAX) value.refuse("give a number such as \"0x65b500\"");
  return static_cast<uint32_t>(number);
}

}  // namespace

std::string_view name_of(Event event) {
  return kEvents.at(static_cast<size_t>(event));
}

std::string_view name_of(DriverRecord::Blame blame) {
  return kBlames.at(static_cast<size_t>(blame));
}

std::string DriverRecord::who() const {
  if (!pid) return program.empty() ? "a process" : program;
  return fmt::format("{} (pid {}{}{})", program.empty() ? "a process" : program, *pid,
                     slurm_job.empty() ? "" : ", Slurm job " + slurm_job,
                     pod.empty() ? "" : ", pod " + pod);
}

std::string DriverRecord::what() const {
  const std::string place = function.empty() ? "" : " in " + function;
  std::string subject = object.empty() ? "an object" : object;
  if (qpn && object == "QP") {
    subject += fmt::format(" {}", *qpn);
  } else if (handle) {
    subject += fmt::format(" handle {}", *handle);
  }
  switch (event == Event::mismatch && !error.empty() ? Event::error : event) {
    case Event::error:
      return fmt::format(
          "{} failed with {}{}{}", verb, error, place,
          firmware ? fmt::format(", firmware syndrome {:#x}", firmware->syndrome) : "");
    case Event::hang:
      return fmt::format("{} has waited{} for {:.0f} s", verb, place, seconds.value_or(0));
    case Event::suppressed:
      return count_of(count.value_or(0), "more event") + " came too fast to be shown";
    default:
      return fmt::format("{}{}: {} to the application, {} to the kernel",
                         kind.empty() ? "" : kind + ", ", subject, application, kernel);
  }
}

bool read_kind(std::string_view kind, const JsonValue& json, DriverRecord& record) {
  const auto word = json.find("event");
  if (!word || word->is_array() || word->is_object()) return false;
  const bool is_ours = kind == kRecordKind || json.find("application");
  const auto event = is_ours ? named<Event>(kEvents, word->name()) : std::nullopt;
  if (!event) return false;

  record.event = *event;
  each_field(record, FieldReader{json});
  if (kind != kRecordKind && record.application.empty()) return false;
  record.blame = named<DriverRecord::Blame>(kBlames, json.name_at("blame")).value_or(record.blame);
  if (kind != kRecordKind) record.kind = kind;
  record.informational = flag_at(json, "informational");
  record.needs_peer = flag_at(json, "needs_peer");
  if (const auto firmware = json.find("firmware")) {
    record.firmware = {firmware->whole_at<uint32_t>("opcode").value_or(0),
                       firmware->whole_at<uint32_t>("status").value_or(0),
                       read_syndrome(firmware->at("syndrome"))};
  }
  for_each_at(json, "stack", kMaxListItems,
              [&](const JsonValue& it) { record.stack.push_back(bounded_text(it)); });
  for_each_at(json, "recent", kMaxListItems, [&](const JsonValue& it) {
    DriverRecord::EarlierCall& call = record.recent.emplace_back();
    call.verb = it.at("verb").name();
    call.error = it.name_at("errno");
    call.ago_us = it.number_at("ago_us", 0, kMaxSeconds).value_or(0);
    call.took_us = it.number_at("took_us", 0, kMaxSeconds).value_or(0);
  });
  return true;
}

Json to_json(const DriverRecord& record) {
  Json json = {{"event", name_of(record.event)},
               {"kind", record.kind.empty() ? kRecordKind : record.kind}};
  each_field(record, [&](const char* key, const auto& value) { set_known(json, key, value); });
  json["blame"] = name_of(record.blame);
  if (record.informational) json["informational"] = true;
  if (record.needs_peer) json["needs_peer"] = true;
  if (const auto& firmware = record.firmware) {
    json["firmware"] = {{"opcode", firmware->opcode},
                        {"status", firmware->status},
                        {"syndrome", fmt::format("{:#x}", firmware->syndrome)}};
  }
  set_known(json, "stack", record.stack);
  for (const DriverRecord::EarlierCall& call : record.recent) {
    Json& it = json["recent"].emplace_back(
        Json{{"verb", call.verb}, {"ago_us", call.ago_us}, {"took_us", call.took_us}});
    set_known(it, "errno", call.error);
  }
  return json;
}

}  // namespace graylink
