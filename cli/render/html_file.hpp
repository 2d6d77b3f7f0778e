#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/output_file.hpp"
#include "cli/options/command.hpp"
#include "core/report/verdict.hpp"

namespace graylink::cli {

// The --html option: the hub's page for one verdict, as one file.
class HtmlFile {
 public:
  Option option();

  // Fails before the work starts if the file cannot be written, or is another of the command's
  // files.
  void open(std::initializer_list<std::span<const std::string>> other_files);

  // Writes the file, if one was opened, and then prints the verdict, since a reader that closes the
  // pipe ends this process. `source` says where the verdict came from. Returns its exit status.
  int publish(const Verdict& verdict, std::string_view source, bool as_json);

 private:
  std::string path_;
  std::optional<AtomicFile> file_;
};

}  // namespace graylink::cli
