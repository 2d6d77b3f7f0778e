#pragma once

#include <string>
#include <string_view>

#include "base/fd.hpp"

namespace graylink {

// A file written without buffering, so that what was written survives the death of the process.
// It is opened at once, to fail early, but its old content stays until the first write.
class OutputFile {
 public:
  explicit OutputFile(std::string path);

  void write(std::string_view bytes);

 private:
  std::string path_;
  Fd fd_;
  bool started_ = false;
};

}  // namespace graylink
