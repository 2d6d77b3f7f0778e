#include "sim/files.hpp"

#include <cerrno>

#include <sys/stat.h>

#include "base/input_file.hpp"
#include "base/log.hpp"
#include "base/os_error.hpp"
#include "base/output_file.hpp"
#include "core/records/record_json.hpp"
#include "core/topology/topology_json.hpp"
#include "core/util/json_reader.hpp"
#include "core/util/json_writer.hpp"
#include "core/util/text.hpp"

namespace graylink::sim {
namespace {

constexpr size_t kWriteBytes = size_t{1} << 20;
constexpr size_t kMaxDocumentBytes = size_t{64} << 20;
constexpr size_t kMaxItems = 4096;  // faults in a truth, or findings in a verdict
constexpr size_t kMaxPlaces = 64;
constexpr double kHuge = 1e15;

void make_folder(const std::string& path) {
  for (size_t end = 0; end != std::string::npos;) {
    end = path.find('/', end + 1);
    if (::mkdir(path.substr(0, end).c_str(), 0777) != 0 && errno != EEXIST) {
      throw OsError(errno, "make the folder " + path, "give a folder that you may write to");
    }
  }
}

Json place_json(const Suspect& place) {
  Json json = {{"kind", name_of(place.kind)}};
  set_known(json, "name", place.name);
  set_known(json, "from", place.from);
  set_known(json, "to", place.to);
  set_known(json, "from_port", place.from_port);
  set_known(json, "to_port", place.to_port);
  return json;
}

const char* size_key(FaultKind kind) {
  return std::array{"size", "size_us", "share", "rate_gbps"}.at(static_cast<size_t>(unit_of(kind)));
}

// The value up to `last` that has this name.
template <class Enum>
std::optional<Enum> named(const JsonValue& name, Enum last) {
  for (int i = 0; i <= static_cast<int>(last); ++i) {
    const auto value = static_cast<Enum>(i);
    if (equal_ignoring_case(name_of(value), name.name())) return value;
  }
  return std::nullopt;
}

std::vector<JsonValue> items_of(const JsonValue& list, size_t most) {
  std::vector<JsonValue> items = list.items();
  if (items.size() > most) list.refuse(fmt::format("give at most {}", format_count(most)));
  return items;
}

Suspect read_place(const JsonValue& json) {
  const JsonValue kind = json.at("kind");
  const auto known = named(kind, Suspect::Kind::host);
  if (!known) kind.refuse("give link, switch, nic or host");
  if (*known != Suspect::Kind::link) return {.kind = *known, .name = json.at("name").name()};
  return {.from = json.at("from").name(),
          .to = json.at("to").name(),
          .from_port = json.name_at("from_port"),
          .to_port = json.name_at("to_port")};
}

TrueFault read_fault(const JsonValue& json) {
  const JsonValue name = json.at("fault");
  const std::optional<FaultKind> kind = fault_named(name.name());
  if (!kind) name.refuse("give a fault that `graylink simulate --help` lists");
  TrueFault fault{.kind = *kind,
                  .size = json.number_at(size_key(*kind), 0, kHuge).value_or(0),
                  .begin_s = json.number_at("begin_s", 0, kHuge).value_or(0),
                  .end_s = json.number_at("end_s", 0, kHuge),
                  .expected_losses = json.number_at("expected_losses", 0, kHuge).value_or(0),
                  .above_floor = json.at("above_floor").boolean()};
  const JsonValue places = json.at("places");
  for (const JsonValue& place : items_of(places, kMaxPlaces)) {
    fault.places.push_back(read_place(place));
  }
  if (fault.places.empty()) places.refuse("give at least one place");
  return fault;
}

Finding read_finding(const JsonValue& json) {
  Finding finding{.suspect = read_place(json),
                  .confidence = json.number_at("confidence", 0, 1).value_or(1),
                  .added_delay_us = json.number_at("added_delay_us", -kHuge, kHuge),
                  .loss_rate = json.number_at("loss_rate", 0, 1)};
  if (const auto symptom = json.find("symptom")) {
    finding.symptom = named(*symptom, Symptom::absent).value_or(finding.symptom);
  }
  if (const auto cause = json.find("cause")) {
    finding.cause = named(*cause, Cause::undetermined).value_or(finding.cause);
  }
  if (const auto others = json.find("alternatives")) {
    for (const JsonValue& other : others->items())
      finding.alternatives.push_back(read_place(other));
  }
  return finding;
}

// Reads a file that holds one JSON object, perhaps under a title or above a prompt.
template <class Read>
auto read_document(const std::string& path, std::string_view remedy, Read read) {
  InputFile file(path);
  LineReader lines(file, file.name());
  std::string text;
  bool begun = false;
  while (const auto line = lines.next()) {
    begun = begun || line->starts_with('{');
    text.append(begun && !is_paste_trailer(*line) ? *line : "").push_back('\n');
    if (text.size() > kMaxDocumentBytes) throw Error("{} is over 64 MiB; {}", file.name(), remedy);
  }
  if (!begun) throw Error("{} holds no JSON object; {}", file.name(), remedy);
  try {
    JsonParser parser;
    return read(parser.parse(text));
  } catch (const JsonSyntaxError& error) {
    throw Error("{}:{}: {}; {}", file.name(), error.line, error.what(), remedy);
  } catch (const Error& error) {
    throw Error("{}: {}", file.name(), error.what());
  }
}

Json accuracy_json(const Accuracy& accuracy) {
  return {{"precision", accuracy.precision.value()},
          {"recall", accuracy.recall.value()},
          {"found", accuracy.recall.hits},
          {"wrong", accuracy.precision.total - accuracy.precision.hits}};
}

}  // namespace

uint64_t write_run(Simulation& simulation, const std::string& folder) {
  make_folder(folder);
  AtomicFile topology(folder + "/topology.json");
  AtomicFile observations(folder + "/observations.jsonl");
  AtomicFile truth(folder + "/truth.json");
  topology.write(dump(to_json(simulation.fabric().topology)) + '\n');

  uint64_t records = 0;
  std::string pending;
  simulation.run([&](const Record& record, size_t /*flow*/) {
    ++records;
    pending += to_line(record);
    if (pending.size() < kWriteBytes) return;
    observations.write(pending);
    pending.clear();
    log::progress(fmt::format("simulating: {} records", format_count(records)));
  });
  log::end_progress();
  observations.write(pending);
  truth.write(to_json_text(simulation.truth()) + '\n');
  for (AtomicFile* file : {&topology, &observations, &truth}) file->commit();
  return records;
}

Truth read_truth(const std::string& path) {
  constexpr std::string_view kRemedy = "give the truth.json that `graylink simulate` wrote";
  return read_document(path, kRemedy, [&](const JsonValue& json) {
    const auto faults = json.find("faults");
    if (!faults) throw Error("there is no \"faults\"; {}", kRemedy);
    if (json.at("version").whole(UINT32_MAX) > kTruthVersion) {
      json.at("version").refuse("score it with the newer graylink that wrote it");
    }
    Truth truth;
    for (const JsonValue& fault : items_of(*faults, kMaxItems)) truth.push_back(read_fault(fault));
    return truth;
  });
}

std::vector<Finding> read_findings(const std::string& path) {
  constexpr std::string_view kRemedy = "give what `graylink diagnose --json` prints";
  return read_document(path, kRemedy, [&](const JsonValue& json) {
    const auto list = json.find("findings");
    if (!list) throw Error("there is no \"findings\"; {}", kRemedy);
    std::vector<Finding> findings;
    for (const JsonValue& one : items_of(*list, kMaxItems)) findings.push_back(read_finding(one));
    return findings;
  });
}

std::string to_json_text(const Truth& truth) {
  Json faults = Json::array();
  for (const TrueFault& fault : truth) {
    Json json = {{"fault", name_of(fault.kind)}, {"places", Json::array()}};
    for (const Suspect& place : fault.places) json["places"].push_back(place_json(place));
    if (const auto cause = cause_of(fault.kind)) json["cause"] = name_of(*cause);
    if (unit_of(fault.kind) != Unit::none) json[size_key(fault.kind)] = fault.size;
    json["begin_s"] = fault.begin_s;
    set_known(json, "end_s", fault.end_s);
    json["expected_losses"] = fault.expected_losses;
    json["above_floor"] = fault.above_floor;
    faults.push_back(std::move(json));
  }
  return dump({{"version", kTruthVersion}, {"faults", std::move(faults)}}, 2);
}

std::string to_json_text(const Score& score, const std::vector<std::string>& complaints) {
  return dump({{"required", score.exact.recall.total},
               {"exact", accuracy_json(score.exact)},
               {"grouped", accuracy_json(score.grouped)},
               {"blames_healthy", score.blames_healthy()},
               {"complaints", complaints}},
              2);
}

}  // namespace graylink::sim
