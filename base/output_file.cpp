#include "base/output_file.hpp"

#include <filesystem>

#include <fcntl.h>
#include <sys/stat.h>

#include "base/entropy.hpp"
#include "base/os_error.hpp"

namespace graylink {

bool is_same_file(const std::string& a, const std::string& b) {
  std::error_code missing;
  return std::filesystem::equivalent(a, b, missing);
}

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
  // Pipes and devices return EINVAL, and have nothing to truncate.
  if (!std::exchange(started_, true) && ftruncate(fd_.get(), 0) != 0 && errno != EINVAL) {
    fail(errno);
  }
  while (!bytes.empty()) {
    const ssize_t written = ::write(fd_.get(), bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) fail(errno);
    if (written > 0) bytes.remove_prefix(written);
  }
}

AtomicFile::AtomicFile(std::string path) : path_(std::move(path)) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  const fs::path target = fs::weakly_canonical(fs::absolute(path_, ignored), ignored);
  const fs::file_status status = fs::symlink_status(target, ignored);
  const bool is_replaceable =
      !fs::exists(status) || (fs::is_regular_file(status) && access(target.c_str(), W_OK) == 0);
  // /dev/stdout may lead to a file that the shell has open.
  if (is_replaceable && !path_.starts_with("/dev/std") && !path_.starts_with("/dev/fd/") &&
      !path_.starts_with("/proc/") && access(target.parent_path().c_str(), W_OK | X_OK) == 0) {
    target_ = target;
  } else {
    file_.emplace(path_);
  }
}

AtomicFile::~AtomicFile() {
  if (!draft_.empty()) unlink(draft_.c_str());
}

void AtomicFile::write(std::string_view bytes) {
  if (!file_) {
    draft_ =
        std::filesystem::path(target_).replace_filename(fmt::format(".graylink-{:x}", entropy()));
    file_.emplace(draft_);
    if (struct stat old{}; stat(target_.c_str(), &old) == 0)
      fchmod(file_->fd(), old.st_mode & 0777);
  }
  try {
    file_->write(bytes);
  } catch (const OsError& error) {
    throw OsError(error.code(), "write " + path_, "free some space or name another file");
  }
}

void AtomicFile::commit() {
  write("");
  if (!file_ || draft_.empty()) return;
  if (fsync(file_->fd()) != 0 || rename(draft_.c_str(), target_.c_str()) != 0) {
    throw OsError(errno, "write " + path_, "free some space or name another file");
  }
  draft_.clear();
}

}  // namespace graylink
