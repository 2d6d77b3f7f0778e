// The files that `diagnose` and `trace` read, and the verdict on them.
#include <cstring>
#include <list>

#include "cli/inputs/evidence_files.hpp"
#include "core/diagnose.hpp"
#include "core/records/record_json.hpp"
#include "core/util/json_reader.hpp"
#include "postmortem/causes/postmortem.hpp"
#include "postmortem/readers/flight_recorder.hpp"
#include "postmortem/readers/logs.hpp"
#include "service/http/gzip.hpp"
#include "service/hub/batch.hpp"
#include "service/jobs/sample_file.hpp"
#include "tests/fuzz/target.hpp"
#include "verbs/tracer/comparison.hpp"

namespace graylink::fuzz {
namespace {

void require_sound(const Verdict& verdict) {
  const std::string text = to_json_text(verdict);
  require((verdict.status == Status::degraded) != verdict.findings.empty(),
          "a verdict is degraded just when it has findings", text);
  for (const Finding& finding : verdict.findings) {
    const double loss_rate = finding.loss_rate.value_or(0);
    require(finding.confidence >= 0 && finding.confidence <= 1 && loss_rate >= 0 && loss_rate <= 1,
            "confidence and loss are fractions", text);
  }
}

void require_usable(const std::vector<Record>& records) {
  for (const Record& record : records) require_round_trip(record);
  require_verdict(records);
}

bool run_records(std::string_view input) {
  std::vector<Record> records;
  const auto keep = [&](const Record& record) { records.push_back(record); };
  if (!is_read([&] { read_records(Lines(input).reader(), keep); })) return false;
  require_usable(records);
  return true;
}

bool run_hub_batch(std::string_view input) {
  std::vector<Record> records;
  if (!is_read([&] { records = service::read_batch(input); }, "")) return false;
  require(
      service::is_gzip(input) || service::read_batch(service::gzip(input)).size() == records.size(),
      "gzip changes nothing");
  return true;
}

Inputs hub_batch_seeds() {
  const std::string lines = "# a comment\n{\"src\": \"a\", \"dst\": \"b\", \"sent\": 9}\n";
  return {lines, service::gzip(lines)};
}

void require_postmortem(postmortem::Account account) {
  postmortem::Postmortem postmortem(std::move(account));
  require_verdict(postmortem.records());
  Verdict verdict;
  postmortem.complete(verdict, std::nullopt);
  require(verdict.findings.empty() == (verdict.status == Status::unknown), "a log shows no health");
  to_json_text(verdict);
}

bool run_job_log(std::string_view input) {
  postmortem::Account account;
  postmortem::Logs logs(account);
  bool is_understood = false;
  if (!is_read([&] { is_understood = logs.read(Lines(input).reader(), ""); })) return false;
  logs.finish();
  require_postmortem(std::move(account));
  return is_understood;
}

bool run_flight_record(std::string_view input) {
  postmortem::Account account;
  for (const char* name : {"trace_0", "trace_1"}) {
    if (!is_read([&] { postmortem::read_flight_record(input, name, account); }, name)) return false;
  }
  require_postmortem(std::move(account));
  return postmortem::looks_like_flight_record(input);
}

template <class T>
void append_bytes(std::string& bytes, const T& value) {
  bytes.append(reinterpret_cast<const char*>(&value), sizeof(value));
}

Inputs sample_seeds() {
  using namespace sampler;
  Header header{.magic = kMagic, .version = kLayoutVersion, .pid = 7, .slots = 2, .overflowed = 1};
  header.host = {"gpu1"};
  header.environment = {"SLURM_JOB_ID=42"};
  Slot qp{.serial = 1, .kind = SlotKind::qp, .sampled = 1};
  qp.qp = {.device = {"mlx5_0"},
           .gid = {0xfd, 1},
           .remote_gid = {0xfd, 2},
           .qpn = 17,
           .remote_qpn = 18,
           .is_reliable = 1,
           .bytes = {4096},
           .requests = {1},
           .turns = 3,
           .turn_ns = 9000};
  qp.samples[0] = {.first_tag = 1, .bytes = 4096, .time_ns = 9000, .last_tag = 1};
  Slot nccl = qp;
  nccl.kind = SlotKind::nccl;
  nccl.nccl = {.collective = {"AllReduce"}, .peer = 1, .operations = 1, .network_ns = 9000};
  std::string bytes;
  append_bytes(bytes, header);
  append_bytes(bytes, qp);
  append_bytes(bytes, nccl);
  return {bytes};
}

// As a file that was left behind, and then as a live one whose slots were empty a second ago.
bool run_samples(std::string_view input) {
  std::vector<Record> records;
  if (!is_read([&] { records = service::read_sample_file(input, kInputName); })) return false;
  const service::SampleImage image(input, kInputName);
  service::SampleImage before = image;
  before.slots.clear();
  service::SampleReader reader(image.process());
  reader.read(before, {.now = 1, .t = 101}, records);
  reader.read(image, {.now = 2, .t = 102}, records);
  require_usable(records);
  return true;
}

bool run_trace_recording(std::string_view input) {
  std::string exported;
  const auto write = [&](std::string_view text) { exported += text; };
  if (!is_read([&] { tracer::export_recording(Lines(input).reader(), write); })) return false;
  require(JsonParser().parse(exported).is_object(), "the export is JSON");
  const tracer::Run run(Lines(input).reader());
  require(!tracer::first_divergence(run, run), "a run does not part from itself");
  return true;
}

// Any mix of files, each recognised by its content.
bool run_diagnose(std::string_view input) {
  std::list<MemoryFile> files;
  std::vector<std::string> paths;
  for (const std::string_view part : parts_of(input)) {
    if (service::is_gzip(part)) return false;  // base/ has no Error, and throws its base class
    paths.push_back(files.emplace_back(part).path());
  }
  Evidence evidence;
  Topology topology;
  if (!is_read([&] { topology = cli::read_evidence({}, paths, evidence, {}).topology; }))
    return false;
  return is_read([&] { require_sound(diagnose(evidence, topology)); }, "; ");
}

}  // namespace

void require_round_trip(const Record& record) {
  const std::string line = to_line(record);
  try {
    const std::string again = to_line(read_record(JsonParser().parse(line)));
    require(again == line, "a record reads back the same", line + again);
  } catch (const Error& error) {
    require(false, "a record reads back", line + error.what());
  }
}

void require_verdict(const std::vector<Record>& records) {
  // Records can contradict each other, and then no one file is at fault.
  const auto judge = [&] {
    Evidence evidence;
    for (const Record& record : records) evidence.add(record);
    require_sound(diagnose(evidence, {}));
  };
  is_read(judge, "; ");
}

std::vector<Target> evidence_targets() {
  return {{"records", run_records},
          {"hub_batch", run_hub_batch, hub_batch_seeds},
          {"job_log", run_job_log},
          {"flight_record", run_flight_record},
          {"samples", run_samples, sample_seeds},
          {"trace_recording", run_trace_recording},
          {"diagnose", run_diagnose}};
}

}  // namespace graylink::fuzz
