#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/output_file.hpp"
#include "cli/options/command.hpp"
#include "core/report/verdict.hpp"

namespace graylink::cli {

// The files that a verdict can also be written to: the hub's page, and JUnit XML.
class VerdictFiles {
 public:
  Option html_option();
  Option junit_option();

  // Fails before the work starts if a file cannot be written, or is another of the command's files.
  void open(std::initializer_list<std::span<const std::string>> other_files);

  // Writes those that were opened, and then prints the verdict, since a reader that closes the
  // pipe ends this process. `source` says where the verdict came from. Returns its exit status.
  int publish(const Verdict& verdict, std::string_view source, bool as_json);

 private:
  struct Output {
    const char* flag;
    std::string path;
    std::optional<AtomicFile> file;
  };

  Output html_{"--html"};
  Output junit_{"--junit"};
};

}  // namespace graylink::cli
