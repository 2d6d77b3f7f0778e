#pragma once

#include <cstdint>
#include <memory>
#include <streambuf>
#include <string>
#include <string_view>
#include <vector>

struct gzFile_s;  // NOLINT(readability-identifier-naming): zlib's name

namespace graylink {

// A file to stream, gunzipped if its content is gzip. The path "-" is standard input.
// Reading throws std::runtime_error on an I/O error or corrupt gzip data.
class InputFile : public std::streambuf {
 public:
  static constexpr size_t kBufferBytes = size_t{256} * 1024;

  explicit InputFile(const std::string& path);

  // The name to use in messages.
  const std::string& name() const { return name_; }

  // The next bytes, left unread: at least min(count, kBufferBytes) unless the file ends first.
  std::string_view peek(size_t count);

  // Whether the end was reached in the middle of a gzip stream.
  bool truncated() const { return truncated_; }

 protected:
  int_type underflow() override;

 private:
  struct Close {
    void operator()(gzFile_s* file) const;
  };

  std::string name_;
  std::unique_ptr<gzFile_s, Close> file_;
  std::vector<char> buffer_;
  uint64_t bytes_read_ = 0;
  bool truncated_ = false;
};

}  // namespace graylink
