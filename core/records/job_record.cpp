#include "core/records/job_record.hpp"

#include <cmath>

#include "core/records/observation.hpp"
#include "core/util/json_fields.hpp"
#include "core/util/json_writer.hpp"
#include "core/util/text.hpp"

namespace graylink {
namespace {

constexpr uint32_t kMaxQpn = 0xFFFFFF;
constexpr size_t kMaxStatuses = 32;
constexpr double kMaxJobMicroseconds = 1e15;

double microseconds_at(const JsonValue& json, std::string_view key) {
  return json.number_at(key, 0, kMaxJobMicroseconds).value_or(0);
}

// A list of numbers, or one.
std::vector<double> numbers_at(const JsonValue& json, std::string_view key, double most) {
  const auto value = json.find(key);
  std::vector<double> numbers;
  if (!value) return numbers;
  for (const JsonValue& item : one_or_more(*value)) numbers.push_back(item.number(0, most));
  return numbers;
}

// Fills one member of each row from a list with a value for each, or one for all.
template <class Row, class T>
void read_column(const JsonValue& json, std::string_view key, double most, std::vector<Row>& rows,
                 T Row::* member) {
  const std::vector<double> column = numbers_at(json, key, most);
  if (column.empty()) return;
  if (column.size() != 1 && column.size() != rows.size())
    json.at(key).refuse(fmt::format("give one value, or one for each of {} samples", rows.size()));
  for (size_t i = 0; i < rows.size(); ++i)
    rows[i].*member = static_cast<T>(column[i % column.size()]);
}

// Columns of zeros are left out, unless `always`.
template <class Row, class T>
void write_column(Json& json, const char* key, const std::vector<Row>& rows, T Row::* member,
                  bool always = false) {
  if (std::ranges::none_of(rows, [&](const Row& row) { return always || row.*member != T{}; }))
    return;
  Json& column = json[key];
  for (const Row& row : rows) column.push_back(+(row.*member));
}

QpReport read_qp(const JsonValue& json) {
  QpReport qp{.device = json.name_at("device"),
              .qpn = json.whole_at("qpn", kMaxQpn).value_or(0),
              .remote_qpn = json.whole_at("remote_qpn", kMaxQpn).value_or(0),
              .src = json.name_at("src"),
              .dst = json.name_at("dst"),
              .lid = json.whole_at<uint16_t>("lid"),
              .sport = json.whole_at<uint16_t>("sport"),
              .tclass = json.whole_at<uint8_t>("tclass"),
              .path = path_at(json, "path"),
              .uncovered = json.name_at("uncovered"),
              .unlisted = flag_at(json, "unlisted"),
              .ended = flag_at(json, "ended"),
              .bytes = json.whole_at<uint64_t>("bytes").value_or(0),
              .requests = json.whole_at<uint64_t>("requests").value_or(0),
              .rnr_us = numbers_at(json, "rnr_us", kMaxJobMicroseconds)};
  if (const auto errors = json.find("errors")) {
    for (const auto& [status, count] : errors->fields()) {
      if (qp.errors.size() == kMaxStatuses || status.size() > kMaxNameBytes)
        errors->refuse(fmt::format("give at most {} statuses, by their names", kMaxStatuses));
      qp.errors[name_key(status)] = count.whole(UINT32_MAX);
    }
  }
  for (const double us : numbers_at(json, "completion_us", 1e9)) qp.completions.push_back({us});
  read_column(json, "size", UINT32_MAX, qp.completions, &Completion::bytes);
  read_column(json, "depth", UINT16_MAX, qp.completions, &Completion::depth);
  read_column(json, "unattended_us", 1e9, qp.completions, &Completion::unattended_us);
  read_column(json, "read", 1, qp.completions, &Completion::is_read);
  return qp;
}

RankReport read_rank(const JsonValue& json) {
  return {.bytes = json.whole_at<uint64_t>("posted_bytes").value_or(0),
          .turns = json.whole_at<uint64_t>("turns").value_or(0),
          .turn_us = microseconds_at(json, "turn_us"),
          .held_s = json.number_at("held_s", 0, kMaxSeconds).value_or(0)};
}

NcclReport read_nccl(const JsonValue& json) {
  using Operation = NcclReport::Operation;
  NcclReport nccl{.communicator = json.name_at("communicator"),
                  .collective = json.name_at("collective"),
                  .rank = json.whole_at<uint32_t>("rank").value_or(0),
                  .peer = json.whole_at<uint32_t>("peer").value_or(0),
                  .channel = json.whole_at<uint32_t>("channel").value_or(0),
                  .operations = json.whole_at<uint64_t>("operations").value_or(0),
                  .bytes = json.whole_at<uint64_t>("bytes").value_or(0),
                  .network_us = microseconds_at(json, "network_us"),
                  .peer_wait_us = microseconds_at(json, "peer_wait_us"),
                  .gpu_wait_us = microseconds_at(json, "gpu_wait_us")};
  for (const double us : numbers_at(json, "operation_us", 1e9))
    nccl.latest.push_back({.network_us = us});
  read_column(json, "sequence", UINT32_MAX, nccl.latest, &Operation::sequence);
  read_column(json, "size", UINT32_MAX, nccl.latest, &Operation::bytes);
  return nccl;
}

void write(const QpReport& qp, Json& json) {
  json["kind"] = "verbs";
  set_known(json, "device", qp.device);
  json["qpn"] = qp.qpn;
  if (qp.remote_qpn != 0) json["remote_qpn"] = qp.remote_qpn;
  set_known(json, "src", qp.src);
  set_known(json, "dst", qp.dst);
  set_known(json, "lid", qp.lid);
  set_known(json, "sport", qp.sport);
  set_known(json, "tclass", qp.tclass);
  set_path(json, "path", qp.path);
  set_known(json, "uncovered", qp.uncovered);
  if (qp.unlisted) json["unlisted"] = true;
  if (qp.ended) json["ended"] = true;
  json["bytes"] = qp.bytes;
  json["requests"] = qp.requests;
  set_known(json, "errors", qp.errors);
  json["completion_us"] = Json::array();
  write_column(json, "completion_us", qp.completions, &Completion::us, true);
  write_column(json, "size", qp.completions, &Completion::bytes);
  write_column(json, "depth", qp.completions, &Completion::depth);
  write_column(json, "unattended_us", qp.completions, &Completion::unattended_us);
  write_column(json, "read", qp.completions, &Completion::is_read);
  set_known(json, "rnr_us", qp.rnr_us);
}

void write(const RankReport& rank, Json& json) {
  json["kind"] = "rank";
  json["posted_bytes"] = rank.bytes;
  json["turns"] = rank.turns;
  json["turn_us"] = rank.turn_us;
  json["held_s"] = rank.held_s;
}

void write(const NcclReport& nccl, Json& json) {
  using Operation = NcclReport::Operation;
  json["kind"] = "nccl";
  set_known(json, "communicator", nccl.communicator);
  set_known(json, "collective", nccl.collective);
  json["rank"] = nccl.rank;
  json["peer"] = nccl.peer;
  json["channel"] = nccl.channel;
  json["operations"] = nccl.operations;
  json["bytes"] = nccl.bytes;
  json["network_us"] = nccl.network_us;
  json["peer_wait_us"] = nccl.peer_wait_us;
  json["gpu_wait_us"] = nccl.gpu_wait_us;
  write_column(json, "sequence", nccl.latest, &Operation::sequence, true);
  write_column(json, "size", nccl.latest, &Operation::bytes);
  write_column(json, "operation_us", nccl.latest, &Operation::network_us, true);
}

}  // namespace

std::string status_name(uint32_t status) {
  constexpr std::array kNames{
      "success",          "loc_len_err",       "loc_qp_op_err",     "loc_eec_op_err",
      "loc_prot_err",     "wr_flush_err",      "mw_bind_err",       "bad_resp_err",
      "loc_access_err",   "rem_inv_req_err",   "rem_access_err",    "rem_op_err",
      "retry_exc_err",    "rnr_retry_exc_err", "loc_rdd_viol_err",  "rem_inv_rd_req_err",
      "rem_abort_err",    "inv_eecn_err",      "inv_eec_state_err", "fatal_err",
      "resp_timeout_err", "general_err"};
  return status < kNames.size() ? kNames.at(status) : "other";
}

std::string lid_name(uint16_t lid) {
  return fmt::format("lid:{}", lid);
}

bool read_kind(std::string_view kind, const JsonValue& json, JobRecord& record) {
  if (kind != "verbs" && kind != "rank" && kind != "nccl") return false;
  record.t = json.number_at("t", 0, kMaxSeconds);
  record.interval_s = json.number_at("interval_s", 0, kMaxSeconds);
  record.process.host = json.name_at("host");
  record.process.pid = json.whole_at<uint32_t>("pid").value_or(0);
  record.process.slurm_job = json.name_at("slurm_job");
  record.process.slurm_alias = json.name_at("slurm_alias");
  record.process.rank = json.whole_at<uint32_t>("job_rank");
  record.process.pod = json.name_at("pod");
  record.process.workflow = json.name_at("workflow");
  record.process.user = json.name_at("user");
  record.process.program = json.name_at("program");
  if (kind == "verbs") record.report = read_qp(json);
  if (kind == "rank") record.report = read_rank(json);
  if (kind == "nccl") record.report = read_nccl(json);
  return true;
}

Json to_json(const JobRecord& record) {
  const JobProcess& process = record.process;
  Json json = {{"kind", nullptr}};
  set_known(json, "t", record.t);
  set_known(json, "interval_s", record.interval_s);
  set_known(json, "host", process.host);
  json["pid"] = process.pid;
  set_known(json, "slurm_job", process.slurm_job);
  set_known(json, "slurm_alias", process.slurm_alias);
  set_known(json, "job_rank", process.rank);
  set_known(json, "pod", process.pod);
  set_known(json, "workflow", process.workflow);
  set_known(json, "user", process.user);
  set_known(json, "program", process.program);
  std::visit([&](const auto& report) { write(report, json); }, record.report);
  return json;
}

}  // namespace graylink
