#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/fd.hpp"

namespace graylink {

// Whether two paths lead to one regular file or folder.
bool is_same_file(const std::string& a, const std::string& b);

// A file written without buffering, so that what was written survives the death of the process.
// It is opened at once, to fail early, but its old content stays until the first write.
class OutputFile {
 public:
  explicit OutputFile(std::string path);

  void write(std::string_view bytes);
  int fd() const { return fd_.get(); }

 private:
  std::string path_;
  Fd fd_;
  bool started_ = false;
};

// A file that is replaced atomically, by renaming a temporary file in the same directory. The
// constructor checks that it can be written, to fail early. A pipe or a device is written directly.
class AtomicFile {
 public:
  explicit AtomicFile(std::string path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::string_view bytes);
  void commit();

 private:
  std::string path_;
  std::string target_;  // the path without its links; empty if it is written directly
  std::string draft_;
  std::optional<OutputFile> file_;
};

}  // namespace graylink
