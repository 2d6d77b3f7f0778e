#pragma once

#include <cstdint>
#include <optional>
#include <streambuf>
#include <string>
#include <string_view>

namespace graylink {

// Splits text into lines however it was saved: UTF-8 with or without a byte-order mark, or UTF-16
// with one, and lines that end in LF, CRLF or CR.
class LineReader {
 public:
  static constexpr size_t kMaxLineBytes = size_t{64} << 20;

  LineReader(std::streambuf& input, std::string name);

  // The next line without the white space around it. It is valid until the next call.
  std::optional<std::string_view> next();

  // Likewise, but with that white space, for formats in which it has a meaning.
  std::optional<std::string_view> next_with_blanks();

  const std::string& name() const { return name_; }
  uint64_t line_number() const { return line_number_; }

  // Whether the last line ran into the end of the file, as one that was cut off does.
  bool unterminated() const { return unterminated_; }

 private:
  enum class Encoding { undetected, utf8, utf16_little, utf16_big };

  bool fill();
  void append_utf16(std::string_view bytes);

  std::streambuf& input_;
  std::string name_;
  Encoding encoding_ = Encoding::undetected;
  std::string undecoded_;  // the start of a character that the next chunk ends
  std::string text_;
  size_t start_ = 0;
  uint64_t line_number_ = 0;
  bool after_carriage_return_ = false;
  bool unterminated_ = false;
};

// Whether a line is what a paste leaves below the data: a shell's bare prompt, or a closing fence.
bool is_paste_trailer(std::string_view line);

}  // namespace graylink
