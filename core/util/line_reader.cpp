#include "core/util/line_reader.hpp"

#include <algorithm>
#include <cerrno>
#include <memory>
#include <utility>

#include <iconv.h>

#include "core/util/error.hpp"

namespace graylink {
namespace {

constexpr size_t kChunkBytes = size_t{64} * 1024;
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

std::string_view trimmed(std::string_view line) {
  constexpr std::string_view kBlanks = " \t\f\v\x1A";  // the last is DOS's end-of-file mark
  const size_t first = line.find_first_not_of(kBlanks);
  if (first == std::string_view::npos) return {};
  return line.substr(first, line.find_last_not_of(kBlanks) - first + 1);
}

// By memchr, a piece at a time, so that text with only one of the two endings is not searched to
// its end for each line.
size_t line_length(std::string_view text) {
  constexpr size_t kPieceBytes = 256;
  for (size_t start = 0; start < text.size(); start += kPieceBytes) {
    const std::string_view piece = text.substr(start, kPieceBytes);
    const size_t feed = piece.find('\n');
    const size_t end = std::min(feed, piece.substr(0, feed).find('\r'));
    if (end != std::string_view::npos) return start + end;
  }
  return text.size();
}

}  // namespace

LineReader::LineReader(std::streambuf& input, std::string name)
    : input_(input), name_(std::move(name)) {}

std::optional<std::string_view> LineReader::next() {
  const auto line = next_with_blanks();
  return line ? std::optional(trimmed(*line)) : std::nullopt;
}

std::optional<std::string_view> LineReader::next_with_blanks() {
  if (after_carriage_return_ && (start_ < text_.size() || fill()) && text_[start_] == '\n') {
    ++start_;
  }
  size_t length = 0;
  do {
    const std::string_view rest = std::string_view(text_).substr(start_ + length);
    length += line_length(rest);
    if (length > kMaxLineBytes) {
      throw Error("{}:{}: the line is longer than {} MiB; check that this is the right file", name_,
                  line_number_ + 1, kMaxLineBytes >> 20);
    }
    unterminated_ = start_ + length == text_.size();
  } while (unterminated_ && fill());
  if (unterminated_ && length == 0) return std::nullopt;

  std::string_view line = std::string_view(text_).substr(start_, length);
  after_carriage_return_ = !unterminated_ && text_[start_ + length] == '\r';
  start_ += length + (unterminated_ ? 0 : 1);
  ++line_number_;
  // On any line, because files that were joined keep their marks.
  while (line.starts_with(kByteOrderMark)) line.remove_prefix(kByteOrderMark.size());
  return line;
}

bool LineReader::fill() {
  text_.erase(0, std::exchange(start_, 0));
  std::string chunk(kChunkBytes, '\0');
  chunk.resize(input_.sgetn(chunk.data(), kChunkBytes));
  if (encoding_ == Encoding::undetected) {
    encoding_ = Encoding::utf8;
    if (chunk.starts_with("\xFF\xFE")) encoding_ = Encoding::utf16_little;
    if (chunk.starts_with("\xFE\xFF")) encoding_ = Encoding::utf16_big;
  }
  const size_t before = text_.size();
  if (encoding_ == Encoding::utf8) {
    text_ += chunk;
  } else {
    append_utf16(chunk);
  }
  return text_.size() > before;
}

void LineReader::append_utf16(std::string_view bytes) {
  iconv_t opened = iconv_open("UTF-8", encoding_ == Encoding::utf16_big ? "UTF-16BE" : "UTF-16LE");
  if (reinterpret_cast<intptr_t>(opened) == -1)
    throw Error("{}: this system's iconv cannot read UTF-16; save the file as UTF-8", name_);
  const std::unique_ptr<void, int (*)(iconv_t)> decoder(opened, iconv_close);
  undecoded_ += bytes;
  std::string decoded(2 * undecoded_.size(), '\0');
  char* in = undecoded_.data();
  char* out = decoded.data();
  size_t left = undecoded_.size();
  size_t room = decoded.size();
  while (iconv(opened, &in, &left, &out, &room) == SIZE_MAX && errno == EILSEQ) {
    in[0] = in[1] = '\xFF';  // half of a surrogate pair becomes U+FFFD
    in[encoding_ == Encoding::utf16_big ? 1 : 0] = '\xFD';
  }
  text_.append(decoded.data(), out);
  undecoded_.erase(0, undecoded_.size() - left);
}

bool is_paste_trailer(std::string_view line) {
  if (line == "```") return true;
  return !line.empty() && std::string_view("$#%>").find(line.back()) != std::string_view::npos &&
         line.find_first_of("{\"") == std::string_view::npos;
}

}  // namespace graylink
