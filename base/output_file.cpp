#include "base/output_file.hpp"

#include <fcntl.h>

#include "base/os_error.hpp"

namespace graylink {

OutputFile::OutputFile(std::string path)
    : path_(std::move(path)), fd_(open(path_.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666)) {
  if (!fd_) {
    const int code = errno;
    throw OsError(code, "create " + path_, "name a file in a folder that you can write to");
  }
}

void OutputFile::write(std::string_view bytes) {
  const auto fail = [this](int code) {
    throw OsError(code, "write " + path_, "free some space or name another file");
  };
  // Pipes and devices answer EINVAL, and have nothing to discard.
  if (!std::exchange(started_, true) && ftruncate(fd_.get(), 0) != 0 && errno != EINVAL) {
    fail(errno);
  }
  while (!bytes.empty()) {
    const ssize_t written = ::write(fd_.get(), bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) fail(errno);
    if (written > 0) bytes.remove_prefix(written);
  }
}

}  // namespace graylink
