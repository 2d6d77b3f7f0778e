#include "core/records/nccl_log.hpp"

#include <charconv>
#include <set>
#include <sstream>

#include "core/util/error.hpp"
#include "core/util/text.hpp"

namespace graylink {
namespace {

constexpr size_t kNowhere = std::string_view::npos;
constexpr std::string_view kCompletion = "Got completion from peer ";
constexpr std::string_view kHardSpace = "\xC2\xA0";

// The word after a label, with or without a space between them.
std::string_view word_after(std::string_view text, std::string_view label) {
  const size_t at = text.find(label);
  if (at == kNowhere) return {};
  text.remove_prefix(std::min(text.find_first_not_of(' ', at + label.size()), text.size()));
  return text.substr(0, text.find_first_of(" \t,;<\"\x1b"));
}

std::optional<uint32_t> number_in(std::string_view text) {
  uint32_t number = 0;
  const auto result = std::from_chars(text.data(), text.data() + text.size(), number);
  return result.ec == std::errc() ? std::optional(number) : std::nullopt;
}

// A link-local GID is made from a GUID or a MAC address, and no topology lists it.
std::string address_in(std::string_view word) {
  const std::string ip = canonical_ip(word.substr(0, word.find('%'))).value_or("");
  return ip.starts_with("fe80:") || ip == "::" ? "" : ip;
}

// "error 12", "status=12" or "status=IBV_WC_RETRY_EXC_ERR(12)", by NCCL's age.
std::optional<uint32_t> status_in(std::string_view message) {
  std::string_view word = word_after(message, " with status=");
  if (word.empty()) word = word_after(message, " with error ");
  return number_in(word.substr(word.find('(') + 1));
}

struct Origin {
  std::string host;
  uint32_t pid = 0;
};

// The last HOST:PID:TID before " [GPU]". Launchers put times and labels of their own before it.
std::optional<Origin> origin_in(std::string_view prefix) {
  for (size_t end = prefix.rfind(" ["); end != kNowhere && end > 0;
       end = prefix.rfind(" [", end - 1)) {
    const size_t thread = prefix.rfind(':', end);
    const size_t process =
        thread == kNowhere || thread == 0 ? kNowhere : prefix.rfind(':', thread - 1);
    if (process == kNowhere || process == 0) return std::nullopt;
    const auto pid = number_in(prefix.substr(process + 1));
    if (!pid || prefix.find_first_not_of("0123456789", thread + 1) != end) continue;
    const size_t start = prefix.find_last_of(" \t:]>|\"", process - 1) + 1;
    if (start < process && process - start <= kMaxNameBytes / 2)
      return Origin{std::string(prefix.substr(start, process - start)), *pid};
  }
  return std::nullopt;
}

// A log that was pasted from a web page may have no-break spaces.
std::string with_plain_spaces(std::string_view line) {
  std::string plain;
  for (size_t at = line.find(kHardSpace); at != kNowhere; at = line.find(kHardSpace)) {
    plain.append(line.substr(0, at)).push_back(' ');
    line.remove_prefix(at + kHardSpace.size());
  }
  return plain.append(line);
}

size_t level_in(std::string_view line) {
  return std::min(line.find("NCCL WARN"), line.find("NCCL INFO"));
}

}  // namespace

bool looks_like_nccl_log(std::string_view start) {
  std::stringbuf bytes{std::string(start)};
  LineReader lines(bytes, "");
  while (const auto line = lines.next()) {
    if (line->starts_with('{') && line->find(R"("src")") != kNowhere) return false;
    if (line->starts_with(R"({"kind")")) return false;
    if (level_in(*line) != kNowhere || line->starts_with("NCCL version ")) return true;
  }
  return false;
}

bool NcclLogs::read_line(std::string_view line) {
  const size_t level = level_in(line);
  const auto origin = level != kNowhere ? origin_in(line.substr(0, level)) : std::nullopt;
  if (!origin) return false;
  const std::string_view message = line.substr(level);
  // "Bootstrap: Using eth0:10.0.0.1<0>", and the same after "OOB".
  for (const std::string_view label : {"Bootstrap: Using", "Bootstrap : Using", "; OOB"}) {
    const std::string_view place = word_after(message, label);
    const std::string ip = address_in(place.substr(place.find(':') + 1));
    if (!ip.empty() && hosts_.size() < kMaxFailures) hosts_[ip] = origin->host;
  }
  const auto status = message.find(kCompletion) != kNowhere ? status_in(message) : std::nullopt;
  if (!status || *status == 0) return false;
  std::string_view remote = word_after(message, " remoteGids");
  if (remote.empty()) remote = word_after(message, " remoteGid");
  ++failures_[{origin->host, origin->pid, std::string(word_after(message, " hca ").substr(0, 64)),
               address_in(word_after(message, " localGid")), address_in(remote),
               address_in(word_after(message, kCompletion)), *status}];
  return true;
}

size_t NcclLogs::read(LineReader& lines) {
  size_t found = 0;
  while (const auto line = lines.next()) {
    if (level_in(*line) == kNowhere && line->find(kHardSpace) == kNowhere) continue;
    if (read_line(with_plain_spaces(*line))) ++found;
    if (failures_.size() > kMaxFailures) {
      throw Error("{}:{}: more than {} connections fail; give the logs of one run", lines.name(),
                  lines.line_number(), format_count(kMaxFailures));
    }
  }
  return found;
}

std::vector<Record> NcclLogs::records() const {
  std::vector<Record> records;
  std::set<std::string> introduced;
  for (const auto& [failure, count] : failures_) {
    QpReport qp{.device = failure.device, .src = failure.local_ip, .dst = failure.remote_ip};
    if (qp.src.empty() && failure.device.empty()) qp.src = failure.host;
    if (qp.src.empty()) {
      const NicIdentity nic{failure.host, failure.device};
      qp.src = nic.default_name();
      if (introduced.insert(qp.src).second) records.emplace_back(NicRecord{qp.src, nic});
    }
    if (qp.dst.empty()) {
      const auto host = hosts_.find(failure.socket_ip);
      qp.dst = host != hosts_.end() ? host->second : failure.socket_ip;
    }
    // The log gives no QP's number, and the core needs one to tell connections apart.
    qp.qpn = static_cast<uint32_t>(records.size());
    qp.errors[status_name(failure.status)] = count;
    JobRecord record{.process = {.host = failure.host, .pid = failure.pid, .program = "NCCL"}};
    record.report = std::move(qp);
    records.push_back(boxed(std::move(record)));
  }
  return records;
}

}  // namespace graylink
