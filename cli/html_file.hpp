#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/output_file.hpp"
#include "cli/command.hpp"
#include "core/verdict.hpp"

namespace graylink::cli {

// The --html option: the hub's page for one verdict, as one file.
class HtmlFile {
 public:
  Option option();

  // Fails before the work is done if the file cannot be written, or is one of the command's others.
  void open(std::initializer_list<std::span<const std::string>> other_files);

  // `source` says where the verdict came from. Does nothing unless a file was opened.
  void write(const Verdict& verdict, std::string_view source);

 private:
  std::string path_;
  std::optional<OutputFile> file_;
};

}  // namespace graylink::cli
