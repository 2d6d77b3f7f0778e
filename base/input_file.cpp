#include "base/input_file.hpp"

#include <cstring>

#include <fcntl.h>
#include <unistd.h>
#include <zlib.h>

#include "base/os_error.hpp"

namespace graylink {

void InputFile::Close::operator()(gzFile_s* file) const {
  gzclose(file);
}

InputFile::InputFile(const std::string& path)
    : name_(path == "-" ? "standard input" : path), buffer_(kBufferBytes) {
  const int fd = path == "-" ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                             : open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (fd < 0) {
    const int code = errno;
    throw OsError(code, "open " + name_, "check the path and its permissions");
  }
  file_.reset(gzdopen(fd, "rb"));
  if (!file_) {
    close(fd);
    throw std::bad_alloc();
  }
  // zlib reads straight into a caller's buffer that is at least twice the size of its own.
  gzbuffer(file_.get(), kBufferBytes / 4);
  setg(buffer_.data(), buffer_.data(), buffer_.data());
}

std::string_view InputFile::peek(size_t count) {
  size_t held = egptr() - gptr();
  if (held < count) {
    std::memmove(buffer_.data(), gptr(), held);
    const int got =
        gzread(file_.get(), buffer_.data() + held, static_cast<unsigned>(kBufferBytes - held));
    const int code = errno;
    int status = Z_OK;
    gzerror(file_.get(), &status);
    if (status == Z_ERRNO) throw OsError(code, "read " + name_, "name a readable file");
    if (got < 0) {
      throw std::runtime_error(fmt::format(
          "{}: the gzip data is corrupt after {} bytes; copy the file again", name_, bytes_read_));
    }
    truncated_ = truncated_ || status == Z_BUF_ERROR;
    held += got;
    bytes_read_ += got;
    setg(buffer_.data(), buffer_.data(), buffer_.data() + held);
  }
  return {gptr(), held};
}

InputFile::int_type InputFile::underflow() {
  const std::string_view next = peek(1);
  return next.empty() ? traits_type::eof() : traits_type::to_int_type(next.front());
}

}  // namespace graylink
