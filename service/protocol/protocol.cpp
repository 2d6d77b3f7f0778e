#include "service/protocol/protocol.hpp"

#include "base/log.hpp"
#include "core/records/record_json.hpp"
#include "core/util/text.hpp"

namespace graylink::service {

std::string take_report_lines(std::vector<Record>& records) {
  constexpr size_t kMaxWaiting = 20'000;
  std::string lines;
  auto next = records.begin();
  for (; next != records.end(); ++next) {
    const std::string line = to_line(*next);
    if (line.size() > kMaxReportRecordBytes) {
      log::warn("leaving out a record of over 1 MiB");
      continue;
    }
    if (lines.size() + line.size() > kMaxReportRecordBytes) break;
    lines += line;
  }
  records.erase(records.begin(), next);
  if (records.size() > kMaxWaiting) {
    log::warn("leaving out {}, as reports hold 1 MiB of them a second",
              count_of(records.size() - kMaxWaiting, "record"));
    records.resize(kMaxWaiting);
  }
  return lines;
}

}  // namespace graylink::service
