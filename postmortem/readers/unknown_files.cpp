#include <array>

#include "postmortem/readers/logs.hpp"
#include "postmortem/readers/pattern.hpp"

namespace graylink::postmortem {

std::string seems_to_be(std::string_view start) {
  constexpr std::string_view kPacked = "an archive, which should be unpacked first";
  static const auto kKinds = std::to_array<std::pair<Pattern, std::string_view>>({
      {Pattern(R"(^(?:PK\x03\x04|BZh\d|\xFD7zXZ|\x28\xB5\x2F\xFD|(?s:.{257})ustar))"), kPacked},
      {Pattern(R"(^\x7FELF)"), "a program or a core dump"},
      {Pattern(R"(^(?:\x89PNG|\xFF\xD8\xFF|%PDF))"), "a picture or a PDF, whose text is needed"},
      {Pattern(R"(^\x80[\x02-\x05])"), "a pickle, but not Flight Recorder's"},
      {Pattern(R"(^[^\xFF\xFE](?s:.*)\x00)"), "binary data"},
      {Pattern(R"(NVIDIA-SMI|NVSMI LOG)"), "the output of nvidia-smi"},
      {Pattern(R"(LnkCap:|LnkSta:)"), "the output of lspci"},
      {Pattern(R"(^#!)"), "a script"},
      {Pattern(R"(<html|<\?xml)"), "a web page or XML"},
      {Pattern(R"((?m)^\[~\d+\.\d+\] | kernel: )"), "a kernel log with no event of an RDMA NIC"},
      {Pattern(R"(Traceback \(most recent)"), "a Python traceback that names no rank"},
      {Pattern(R"(\b(?:loss|epoch|step|iter|iteration)[\s:=]+\d)"),
       "a job's output that tells of no failure"},
      {Pattern(R"(^\s*[{\[])"), "JSON of another program"},
  });
  for (const auto& [pattern, kind] : kKinds) {
    if (pattern.find(start.substr(0, size_t{16} << 10))) return std::string(kind);
  }
  return "text with no line that graylink knows";
}

}  // namespace graylink::postmortem
